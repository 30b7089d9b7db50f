"""Analysis of the tables and columns that a SELECT statement uses, with DuckDB's own parser."""

from typing import Any

import msgspec
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.errors import BadInput

type SyntaxNode = dict[str, Any]

# Nodes that read columns without naming them.
_WILDCARD_NODE_TYPES = ("STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF")


def parse_select(connection: Connection, query: str) -> list[SyntaxNode]:
    """Return all nodes of the syntax tree of `query`. Raise `BadInput` unless it is a SELECT."""
    [(tree_json,)] = connection.execute("SELECT json_serialize_sql($1::TEXT)", [query]).fetchall()
    try:
        tree = msgspec.json.decode(tree_json)
    except RecursionError:
        raise BadInput("cannot parse the query: it is nested too deeply; simplify it") from None
    if not tree["error"]:
        return _flatten_tree(tree)
    if tree["error_type"] == "not implemented":
        raise BadInput("cannot run the statement: unsupported statement type; expected a SELECT")
    raise BadInput(tree["error_message"])


def _flatten_tree(tree: SyntaxNode) -> list[SyntaxNode]:
    nodes = []
    pending: list[Any] = [tree]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            nodes.append(value)
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return nodes


def get_table_names(nodes: list[SyntaxNode]) -> set[str]:
    """Return the lower-case name of every table, view or CTE that `nodes` read, in any schema."""
    return {node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"}


def get_column_names(nodes: list[SyntaxNode]) -> set[str] | None:
    """Return the lower-case names that `nodes` can use as columns.

    Return None if the query can also read columns without naming them, as `SELECT *` does.
    """
    column_names: set[str] = set()
    table_aliases: set[str] = set()
    for node in nodes:
        if node.get("type") in _WILDCARD_NODE_TYPES or node.get("ref_type") == "NATURAL":
            return None
        if node.get("type") == "BASE_TABLE":
            if node["column_name_alias"]:  # renames columns by position
                return None
            table_aliases.add((node["alias"] or node["table_name"]).lower())
        column_names.update(name.lower() for name in node.get("column_names", ()))
        column_names.update(name.lower() for name in node.get("using_columns", ()))
    for node in nodes:
        # A table's name in the position of a column selects the entire row as a struct.
        if node.get("column_names") and node["column_names"][-1].lower() in table_aliases:
            return None
    return column_names
