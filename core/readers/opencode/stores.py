"""Conversion of OpenCode's database and JSON store to the same rows: session, messages and parts.

Only those three tables are ever read. Other tables in the database contain credentials.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import sqlite_version_info
from typing import Any

import msgspec

from unspool.core.common.jsonl import UnreadableRecord, decode_record, encode_row
from unspool.core.readers.discovery import DatabaseListing, FileSignature, escape_path
from unspool.core.readers.sqlite import connect_read_only

_OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any])

_ROWS_QUERY = """
    SELECT {columns}, CAST(coalesce(data, '') AS BLOB) FROM {table}
    WHERE session_id = ? ORDER BY id
"""
# `octet_length`, from SQLite 3.43 on, returns the size of a value without reading the value.
_DATA_SIZE = (
    "octet_length(data)" if sqlite_version_info >= (3, 43) else "length(CAST(data AS BLOB))"
)
_SIGNATURE_QUERY = f"""
    SELECT
        session_id, total({_DATA_SIZE}), max(CAST(time_updated AS INTEGER)),
        total(time_updated % 1000003 + 1)
    FROM {{table}} GROUP BY 1
"""


def list_sessions(database: str, database_signature: FileSignature) -> DatabaseListing:
    """List the sessions in `database`.

    A session's signature is the size of its rows, their last update time, a checksum of all their
    update times, and a checksum of the session's own row.
    """
    with connect_read_only(database) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if not tables >= {"session", "message", "part"}:
            return DatabaseListing(database_signature, sessions={}, partial=bool(tables))
        query = "SELECT CAST(time_updated AS INTEGER), * FROM session WHERE typeof(id) = 'text'"
        signatures: dict[str, FileSignature] = {
            row["id"]: (0, row[0] or 0, 0, zlib.crc32(_encode_session_row(dict(row))))
            for row in connection.execute(query)
        }
        for table in ("message", "part"):
            aggregates = connection.execute(_SIGNATURE_QUERY.format(table=table))
            for session_id, table_size, table_updated_ms, table_checksum in aggregates:
                if session_id not in signatures:
                    continue
                size, updated_ms, time_checksum, session_checksum = signatures[session_id]
                signatures[session_id] = (
                    size + int(table_size),
                    max(updated_ms, table_updated_ms or 0),
                    time_checksum + int(table_checksum),
                    session_checksum,
                )
        return DatabaseListing(database_signature, signatures, partial="session_v2" in tables)


def fetch_database_rows(database: str, session_id: str) -> Iterator[bytes]:
    """Yield the rows of `session_id` in `database` as JSON lines."""
    with connect_read_only(database) as connection:
        row = connection.execute("SELECT * FROM session WHERE id = ?", [session_id]).fetchone()
        if row is None:
            # Yielding no rows would archive an empty version of the session.
            raise OSError(f"session {session_id} was deleted during the sync")
        yield _encode_session_row(dict(row))
        query = _ROWS_QUERY.format(columns="id", table="message")
        for message_id, data in connection.execute(query, [session_id]):
            yield _encode_data_row("message", message_id, data)
        query = _ROWS_QUERY.format(columns="id, message_id", table="part")
        for part_id, message_id, data in connection.execute(query, [session_id]):
            yield _encode_data_row("part", part_id, data, message_id)


def fetch_file_rows(session_file: str, session_id: str) -> Iterator[bytes]:
    """Yield the rows of `session_id`, whose file in the JSON store is `session_file`."""
    storage_directory = Path(session_file).parents[2]
    yield _encode_data_row("session", session_id, Path(session_file).read_bytes())
    for message_file in sorted((storage_directory / "message" / session_id).glob("*.json")):
        message_id = escape_path(message_file.stem)
        yield _encode_data_row("message", message_id, message_file.read_bytes())
        for part_file in sorted((storage_directory / "part" / message_file.stem).glob("*.json")):
            part_id = escape_path(part_file.stem)
            yield _encode_data_row("part", part_id, part_file.read_bytes(), message_id)


def _encode_session_row(row: dict[str, Any]) -> bytes:
    """Encode a row of the `session` table with the keys that the JSON store uses."""
    session = {
        "parentID": row.get("parent_id"),
        "directory": row.get("directory"),
        "title": row.get("title"),
        "version": row.get("version"),
        "time": {"created": row.get("time_created"), "archived": row.get("time_archived")},
    }
    return encode_row("session", row["id"], data=session)


def _encode_data_row(table: str, row_id: str, data: bytes, message_id: str | None = None) -> bytes:
    """Encode a row whose content is `data`. Data that is not a JSON object is stored as text."""
    try:
        content = decode_record(_OBJECT_DECODER, data)
    except UnreadableRecord:
        return encode_row(table, row_id, message=message_id, damaged=data.decode(errors="replace"))
    return encode_row(table, row_id, message=message_id, data=content)
