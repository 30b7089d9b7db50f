"""The tables of the `raw` schema, whose columns are generated from structs, and their load queries.

The .sql files in this package define the public views on these tables. Shared targets have the same
tables, so a change to a table or column name requires a new `TARGET_FORMAT`.
"""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct, inspect
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.extractors.registry import EXTRACTORS
from unspool.core.model.llm import ThreadInsights, ThreadSummary
from unspool.core.model.log import (
    CounterSample,
    ExternalOutput,
    LogEvent,
    ParseProblem,
    RecordClaim,
)
from unspool.core.model.thread import Item, Response, Tag, Thread, Turn
from unspool.core.pricing.rates import Rate
from unspool.core.readers.project.rows import PROJECT_TABLES


class OwnershipRow(Struct):
    """A row of `raw.ownership`. `manifest.Ownership` describes the fields."""

    log: int
    own_from: int
    lost: list[int]


class OutputTokenOverrideRow(Struct):
    """A row of `raw.raised`: a response's output token count that was taken from a copy."""

    log: int
    line: int
    output_tokens: int


class LogRow(Struct):
    """A row of `raw.logs`."""

    log: int
    name: str
    role: str
    thread_id: str | None
    agent: str
    source_id: str | None
    in_window: bool
    part: int  # its index among the thread's logs
    undone_from: int | None  # the first turn ordinal that a later log has undone
    format: str
    created: int | None
    names_producers: bool
    marked_parent: str | None  # the parent id in the log's own records
    versions: int
    size: int
    lines: int
    ignored_lines: int
    completed_items: int
    projected_items: int | None
    continued_in: list[str]


class LocationRow(Struct):
    """A row of `raw.places`: one location of a log."""

    log: int
    source_id: str
    path: str
    mtime: int
    gone: bool


class SourceRow(Struct):
    """A row of `raw.sources`."""

    id: str
    agent: str
    root: str
    host_id: str
    hostname: str
    user: str
    cutoff: int | None
    cache_version: int  # the writer's `TARGET_FORMAT`


# The rows of these tables depend on one log each, so a sync writes only those of changed logs.
PER_LOG_TABLES: dict[str, type[Struct]] = {
    "items": Item,
    "turns": Turn,
    "responses": Response,
    "claims": RecordClaim,
    "counters": CounterSample,
    "events": LogEvent,
    "problems": ParseProblem,
    "blobs": ExternalOutput,
    "findings": EnrichmentRow,
    **{extractor.table: extractor.row_type for extractor in EXTRACTORS},
    **PROJECT_TABLES,
}
# With `log`, the column that identifies the row to replace when a log is parsed incrementally.
REVISION_KEY_COLUMNS = {"items": "seq", "turns": "number", "responses": "line", "findings": "key"}

# The rows of these tables depend on all logs, so they are recomputed for each snapshot.
GLOBAL_TABLES: dict[str, type[Struct]] = {
    "ownership": OwnershipRow,
    "raised": OutputTokenOverrideRow,
    "logs": LogRow,
    "places": LocationRow,
    "sources": SourceRow,
    "threads": Thread,
    "tags": Tag,
    "rates": Rate,
    "summaries": ThreadSummary,
    "insights": ThreadInsights,
}

_SCALAR_SQL_TYPES = {
    inspect.IntType: "BIGINT",
    inspect.FloatType: "DOUBLE",
    inspect.BoolType: "BOOLEAN",
    inspect.StrType: "VARCHAR",
    inspect.EnumType: "VARCHAR",
    inspect.DictType: "JSON",
}
_COMPRESSED_COLUMNS = frozenset({"text", "summary", "gist"})
_VIEW_FILE_NAMES = ("schema.sql", "facts.sql", "project.sql")  # in dependency order
_MIN_JSON_OBJECT_LIMIT_BYTES = 2**22
_ENCODER = msgspec.json.Encoder()


def to_sql_type(field_type: inspect.Type) -> str:
    """Return the DuckDB type for the msgspec type `field_type`."""
    if isinstance(field_type, inspect.UnionType):  # always `X | None`
        return to_sql_type(field_type.types[0])
    if isinstance(field_type, inspect.ListType):
        return f"{to_sql_type(field_type.item_type)}[]"
    if isinstance(field_type, inspect.StructType):
        members = (f'"{field.name}" {to_sql_type(field.type)}' for field in field_type.fields)
        return f"STRUCT({', '.join(members)})"
    return _SCALAR_SQL_TYPES[type(field_type)]


@cache
def _get_fields(table: str) -> tuple[inspect.Field, ...]:
    struct_type = inspect.type_info((PER_LOG_TABLES | GLOBAL_TABLES)[table])
    assert isinstance(struct_type, inspect.StructType)
    return struct_type.fields


def _has_literal_default(field: inspect.Field) -> bool:
    """Return whether the `repr` of the field's default is an SQL literal."""
    return type(field.default) in (int, bool, str)


def build_column_definitions(table: str, with_defaults: bool = False) -> dict[str, str]:
    """Return the SQL definition of each column of `table`, by column name.

    Use `with_defaults` for `ADD COLUMN`, so that existing rows get the field's default.
    """
    definitions = {}
    for field in _get_fields(table):
        definition = f'"{field.name}" {to_sql_type(field.type)}'
        if with_defaults:
            if _has_literal_default(field):
                definition += f" DEFAULT {field.default!r}"
        elif field.name in _COMPRESSED_COLUMNS:
            definition += " USING COMPRESSION zstd"
        definitions[field.name] = definition
    return definitions


def read_view_definitions() -> str:
    """Return the SQL script that creates all views and macros."""
    return "".join(Path(__file__).with_name(name).read_text("utf-8") for name in _VIEW_FILE_NAMES)


def create_tables(connection: Connection) -> None:
    """Create the `raw` schema, its empty tables, and all views."""
    connection.execute("CREATE SCHEMA raw")
    for table in PER_LOG_TABLES | GLOBAL_TABLES:
        columns = ", ".join(build_column_definitions(table).values())
        connection.execute(f"CREATE TABLE raw.{table} ({columns})")
    connection.execute("CREATE TABLE raw.digests (name TEXT, bucket BIGINT, digest BIGINT)")
    connection.execute(read_view_definitions())


def encode_rows(rows: Iterable[Struct]) -> bytes:
    """Encode `rows` as JSON lines, for `build_file_query` or `build_text_query`."""
    return _ENCODER.encode_lines(rows)


def encode_rows_parameter(rows: Iterable[Struct]) -> str:
    """Encode `rows` as the parameter value for `build_struct_query`."""
    return _ENCODER.encode(list(rows)).decode()


def build_struct_query(row_type: type[Struct], parameter_name: str) -> str:
    """Return a query for a small number of `row_type` rows in the parameter `parameter_name`."""
    rows = f"${parameter_name}::JSON::{to_sql_type(inspect.type_info(row_type))}[]"
    return f"SELECT unnest({rows}, max_depth := 2)"


def build_file_query(table: str, max_row_bytes: int) -> str:
    """Return a query for the rows of `table` in the JSON lines file `$path`."""
    types = ", ".join(
        f"'{field.name}': '{to_sql_type(field.type)}'" for field in _get_fields(table)
    )
    object_size_limit = max(max_row_bytes + 1, _MIN_JSON_OBJECT_LIMIT_BYTES)
    return (
        f"SELECT {_build_select_list(table)} FROM read_ndjson($path, columns = {{{types}}}, "
        f"hive_partitioning = false, maximum_object_size = {object_size_limit})"
    )


def build_text_query(table: str) -> str:
    """Return a query for the rows of `table` in the JSON lines text `$rows`.

    Parsing the same rows as one JSON array would take 30 times as much memory.
    """
    column_types = {field.name: to_sql_type(field.type) for field in _get_fields(table)}
    structure = msgspec.json.encode(column_types).decode()
    lines = "SELECT unnest(string_split(rtrim($rows, chr(10)), chr(10))) AS line"
    rows = f"SELECT unnest(from_json(line, '{structure}')) FROM ({lines})"
    return f"SELECT {_build_select_list(table)} FROM ({rows})"


def _build_select_list(table: str) -> str:
    """Return the columns of `table`, restoring the default values that the JSON omits."""
    expressions = []
    for field in _get_fields(table):
        if _has_literal_default(field):
            expressions.append(f'coalesce("{field.name}", {field.default!r})')
        else:
            expressions.append(f'"{field.name}"')
    return ", ".join(expressions)
