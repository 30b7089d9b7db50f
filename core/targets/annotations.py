"""Read and write tags, names and notes in a target.

Each machine writes only its own rows. Of the rows for one key, the latest applies.
"""

from collections.abc import Container, Iterable

import msgspec
from msgspec.structs import replace

from unspool.core.annotations.changes import AnnotationRow
from unspool.core.cache.tables import build_struct_query, encode_rows_parameter
from unspool.core.secrets.json_lines import mask_values
from unspool.core.targets.connection import Target

ALL_ANNOTATIONS_QUERY = "SELECT to_json(list(m)) FROM {tags}.marks m"


def read_annotations(target: Target) -> list[AnnotationRow]:
    """Return the annotation rows of all machines, including superseded rows and removals."""
    return decode_annotations(target.execute(ALL_ANNOTATIONS_QUERY)[0][0])


def decode_annotations(text: str | None) -> list[AnnotationRow]:
    """Decode the result of `ALL_ANNOTATIONS_QUERY`, which is NULL for an empty table."""
    return msgspec.json.decode(text, type=list[AnnotationRow]) if text else []


def merge_annotations(
    target: Target,
    stored_rows: list[AnnotationRow],
    local_rows: Iterable[AnnotationRow],
    host_id: str,
    forgotten_thread_ids: Container[str] = (),
) -> list[AnnotationRow]:
    """Return `stored_rows`, followed by the `local_rows` that are newer than any stored row.

    Stored rows of `host_id` are dropped if they are replaced or belong to `forgotten_thread_ids`.
    Its rows are masked if `target` requires that. Other machines' rows are unchanged.
    """
    latest_ts = {row.primary_key: row.ts for row in sorted(stored_rows, key=lambda row: row.ts)}
    new_rows = [
        replace(row, host=host_id)
        for row in local_rows
        if row.ts > latest_ts.get(row.primary_key, -1)
    ]
    replaced_keys = {row.primary_key for row in new_rows}
    rows = [
        row
        for row in stored_rows
        if row.host != host_id
        or not (row.primary_key in replaced_keys or row.thread_id in forgotten_thread_ids)
    ]
    rows += new_rows
    if not target.setting.mask:
        return rows
    own_rows = [row for row in rows if row.host == host_id]
    masked_rows = dict(zip(own_rows, mask_values(own_rows), strict=True))
    return [masked_rows.get(row, row) for row in rows]


def write_annotations(
    target: Target, stored_rows: list[AnnotationRow], merged_rows: list[AnnotationRow], host_id: str
) -> None:
    """Change the rows of `host_id` so that the table goes from `stored_rows` to `merged_rows`."""
    if merged_rows[: len(stored_rows)] == stored_rows:
        new_rows = merged_rows[len(stored_rows) :]
    else:
        target.execute("DELETE FROM {tags}.marks WHERE host = $host", host=host_id)
        new_rows = [row for row in merged_rows if row.host == host_id]
    if new_rows:
        statement = (
            f"INSERT INTO {{tags}}.marks BY NAME {build_struct_query(AnnotationRow, 'rows')}"
        )
        target.execute(statement, rows=encode_rows_parameter(new_rows))
