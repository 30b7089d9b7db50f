"""Masking of a query's result inside DuckDB. Only values that may be secret are fetched."""

from collections.abc import Collection
from itertools import count

lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.secrets.json_lines import mask_json_lines
from unspool.core.secrets.rules import PREFILTER_PATTERN

_table_numbers = count()


def build_masked_query(
    connection: Connection, query: str, column_names: Collection[str] | None = None
) -> str:
    """Return a query for the masked rows of `query`, restricted to `column_names` if provided.

    The returned query reads temporary tables, so it is only valid on `connection`.
    """
    relation = connection.sql(f"FROM ({query})")
    column_types = {
        f'"{name}"': str(column_type)
        for name, column_type in zip(relation.columns, relation.types, strict=True)
        if column_names is None or name in column_names
    }
    text_columns = [
        column
        for column, column_type in column_types.items()
        if "VARCHAR" in column_type or "JSON" in column_type
    ]
    expressions = {column: f"r.{column}" for column in column_types}
    joins = []
    for column, replacements in _find_replacements(connection, query, text_columns).items():
        table = f"masks_{next(_table_numbers)}"
        connection.execute(
            f"CREATE TEMP TABLE {table} AS SELECT unnest($raw) AS _raw, unnest($masked) AS _masked",
            {"raw": list(replacements), "masked": list(replacements.values())},
        )
        column_type = column_types[column]
        masked_value = f"{table}._masked::JSON"
        if column_type == "VARCHAR":
            masked_value += " ->> '$'"  # a cast alone would retain the JSON quotes
        expressions[column] = f"coalesce(({masked_value})::{column_type}, r.{column}) AS {column}"
        joins.append(f"LEFT JOIN temp.{table} ON {table}._raw = to_json(r.{column})")
    return f"SELECT {', '.join(expressions.values())} FROM ({query}) r {' '.join(joins)}"


def _find_replacements(
    connection: Connection, query: str, columns: list[str]
) -> dict[str, dict[str, str]]:
    """For each of `columns` that has secrets, map those values to masked values, both as JSON."""
    if not columns:
        return {}
    # One match on the entire row, because DuckDB compiles the pattern again for each call in SQL.
    condition = f"regexp_matches(concat_ws(chr(10), {', '.join(columns)}), $prefilter)"
    distinct_values = ", ".join(
        f"list(DISTINCT to_json({column})::VARCHAR) FILTER ({column} NOT NULL)"
        for column in columns
    )
    [values_by_column] = connection.execute(
        f"SELECT {distinct_values} FROM ({query}) WHERE {condition}",
        {"prefilter": PREFILTER_PATTERN},
    ).fetchall()
    replacements: dict[str, dict[str, str]] = {}
    for column, values in zip(columns, values_by_column, strict=True):
        for value in values or ():
            masked_value = mask_json_lines(value.encode()).decode()
            if masked_value != value:
                replacements.setdefault(column, {})[value] = masked_value
    return replacements
