"""Build a `Transcript` from the rows in the cache, or directly from a reader."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct
lazy from duckdb import DuckDBPyConnection as Connection

from unspool.core.archive.directory import Archive
from unspool.core.archive.frames import FrameFile
from unspool.core.archive.log import LogVersion
from unspool.core.cache.manifest import CachedLog, get_undone_ordinals
from unspool.core.cache.row_batch import build_log_condition
from unspool.core.model.thread import Item, Status, Thread, Turn
from unspool.core.readers.registry import get_reader_type
from unspool.core.sessions.catalog import Catalog
from unspool.core.sessions.transcript import Transcript, TranscriptTurn, get_transcript_version
lazy from unspool.core.readers.base import Reader

# The turn number, whether the response is not inherited, its output tokens, its context tokens.
type _ResponseUsage = tuple[int, bool, int, int]

_FETCH_BATCH_ROWS = 500
_UNLIMITED_ORDINAL = 2**62


class _LogRows(Struct):
    """The rows of one log."""

    items: dict[int, Item] = {}  # by seq
    turns: list[Turn] = []
    responses: list[_ResponseUsage] = []


def load_transcript(
    connection: Connection, catalog: Catalog, thread: Thread, previous: Transcript | None = None
) -> Transcript:
    """Load the transcript of `thread`. Items of `previous` that cannot have changed are reused."""
    own_logs = [log for log in catalog.get_logs(thread) if log.version]
    base_logs = _list_base_logs(catalog, own_logs[0]) if own_logs else []
    transcript = Transcript(
        thread=thread,
        logs={log.key: log for log in own_logs} | {log.key: log for log, _ in base_logs},
        version=get_transcript_version(thread, catalog),
        price_table=catalog.manifest.price_table,
    )
    rows_by_log = {log_key: _LogRows() for log_key in transcript.logs}
    if previous:
        for log in own_logs:
            rows_by_log[log.key].items = _get_reusable_items(previous, log)
    _fetch_missing_rows(connection, rows_by_log)

    for log, end_ordinal in base_logs:
        for turn in _build_turns(log, rows_by_log[log.key]):
            if (turn.turn.ordinal or 0) < end_ordinal:
                turn.inherited = True
                transcript.turns.append(turn)
    first_undone_ordinals = get_undone_ordinals(own_logs) if own_logs else {}
    for log in own_logs:
        rows = rows_by_log[log.key]
        for turn in _build_turns(log, rows):
            if log.name in first_undone_ordinals:
                turn.undone |= (turn.turn.ordinal or 0) >= first_undone_ordinals[log.name]
            transcript.turns.append(turn)
        transcript.context_sizes += _list_context_sizes(rows)
    _assign_turn_numbers(transcript)

    for member in catalog.get_session(thread).threads:
        if member.call_id:
            transcript.subagents[member.call_id] = member
        if member.parent_id == thread.id and not member.subagent and not member.pending:
            turn_number = _find_fork_point(connection, catalog, transcript, member)
            transcript.forks.setdefault(turn_number, []).append(member)
    return transcript


def load_item_texts(connection: Connection, transcript: Transcript) -> None:
    """Set `text` on messages and shell commands. This is faster than reading each item's body."""
    condition = _build_items_condition(connection, transcript.logs)
    rows = connection.execute(f"SELECT log, seq, text FROM raw.items WHERE {condition}").fetchall()
    text_by_key = {(log_key, seq): text for log_key, seq, text in rows}
    for item in transcript.iter_items():
        item.text = text_by_key.get((item.log, item.seq))


def read_older_version(
    archive: Archive, thread: Thread, current: CachedLog, version: int
) -> Transcript:
    """Parse `version` of the log `current` from the archive. The cache has only the latest."""
    file = FrameFile(archive.get_version_path(current.stem, version))
    header = LogVersion(version, file).get_header()
    role = header.role if header else current.role
    log = CachedLog(current.name, role, current.stem, version=version, size=file.size)
    reader = get_reader_type(log.name, log.role)(log=log.key, name=log.name)
    items = [
        parsed_item.item
        for batch in reader.read_batches(file.iter_chunks())
        for parsed_item in batch.parsed_items
    ]
    transcript = build_transcript_from_reader(thread, log, reader, items)
    transcript.older_version = version
    return transcript


def build_transcript_from_reader(
    thread: Thread, log: CachedLog, reader: Reader, items: list[Item]
) -> Transcript:
    """Build a transcript from a `reader` that has parsed all of `log`, and the `items` it gave."""
    rows = _LogRows(
        items={item.seq: item for item in items},
        turns=reader.turns,
        responses=[
            (response.turn, not response.copied, response.output_tokens, response.context_tokens)
            for response in reader.responses.values()
        ],
    )
    transcript = Transcript(
        thread=thread,
        logs={log.key: log},
        turns=_build_turns(log, rows),
        context_sizes=_list_context_sizes(rows),
    )
    _assign_turn_numbers(transcript)
    return transcript


def _list_base_logs(catalog: Catalog, log: CachedLog) -> list[tuple[CachedLog, int]]:
    """Return the logs that `log` continues by reference, oldest first.

    Each comes with the ordinal of its first turn that is not inherited.
    """
    chain: dict[str, tuple[CachedLog, int]] = {}
    end_ordinal = _UNLIMITED_ORDINAL
    while base := log.metadata.base:
        if base.log not in catalog.manifest.logs or base.log in chain:  # missing, or a cycle
            break
        log = catalog.manifest.logs[base.log]
        end_ordinal = min(end_ordinal, base.ordinal)
        chain[log.name] = (log, end_ordinal)
    return list(reversed(chain.values()))


def _get_reusable_items(previous: Transcript, log: CachedLog) -> dict[int, Item]:
    """Return the items of `log` in `previous` by seq, unless it was reparsed or changed owner."""
    previous_log = previous.logs.get(log.key)
    if previous_log is None:
        return {}
    if previous_log.parse_id != log.parse_id or previous_log.ownership != log.ownership:
        return {}
    turns = (turn for turn in previous.turns if turn.turn.log == log.key)
    return {item.seq: item for turn in turns for item in turn.items}


def _build_items_condition(connection: Connection, log_keys: Iterable[int]) -> str:
    """Return the SQL condition for the items of `log_keys`.

    It includes a range of row ids. With the keys alone, DuckDB opens every row group.
    """
    log_condition = build_log_condition(log_keys)
    query = f"SELECT min(rowid), max(rowid) FROM raw.items WHERE {log_condition}"
    first_row_id, last_row_id = connection.execute(query).fetchall()[0]
    if first_row_id is None:
        return "false"
    return f"rowid BETWEEN {first_row_id} AND {last_row_id} AND {log_condition}"


def _fetch_structs[Row: (Item, Turn)](
    connection: Connection, row_type: type[Row], from_clause: str
) -> list[Row]:
    """Fetch rows as JSON, which decodes to structs several times faster than tuples convert."""
    columns = ", ".join(f'"{name}"' for name in row_type.__struct_encode_fields__ if name != "text")
    cursor = connection.execute(f"SELECT to_json(r) FROM (SELECT {columns} FROM {from_clause}) r")
    decoder: Any = msgspec.json.Decoder(row_type)
    rows: list[Row] = []
    while batch := cursor.fetchmany(_FETCH_BATCH_ROWS):
        rows += [decoder.decode(text) for (text,) in batch]
    return rows


def _fetch_missing_rows(connection: Connection, rows_by_log: dict[int, _LogRows]) -> None:
    """Fill `rows_by_log` with four queries, however many logs it has.

    An item that is already present is fetched again only if it is an open tool call.
    """
    log_condition = build_log_condition(rows_by_log)
    items_condition = _build_items_condition(connection, rows_by_log)
    for log_key, rows in rows_by_log.items():
        if rows.items:
            open_seqs = [seq for seq, item in rows.items.items() if item.status is Status.OPEN]
            is_new_or_open = (
                f"seq >= {len(rows.items)} OR list_contains({open_seqs}::BIGINT[], seq)"
            )
            items_condition += f" AND (log <> {log_key} OR {is_new_or_open})"
    for item in _fetch_structs(connection, Item, f"raw.items WHERE {items_condition}"):
        rows_by_log[item.log].items[item.seq] = item
    turns_clause = f"raw.turns WHERE {log_condition} ORDER BY number"
    for turn in _fetch_structs(connection, Turn, turns_clause):
        rows_by_log[turn.log].turns.append(turn)
    responses_query = f"""
        SELECT log, turn, own, output_tokens, input_tokens + cache_read_tokens + cache_write_tokens
        FROM raw.judged_responses WHERE {log_condition} ORDER BY line
    """
    for row in connection.execute(responses_query).fetchall():
        rows_by_log[row[0]].responses.append(row[1:])


def _build_turns(log: CachedLog, rows: _LogRows) -> list[TranscriptTurn]:
    """Assign the items and responses in `rows` to their turns, and omit turns without items."""
    first_own_line = log.ownership.own_from
    items_by_turn: dict[int, list[Item]] = defaultdict(list)
    for _, item in sorted(rows.items.items()):
        item.copied |= item.line < first_own_line
        items_by_turn[item.turn or 0].append(item)
    turn_rows = rows.turns
    if items_by_turn and not turn_rows:  # a log without a prompt still needs a turn for its items
        first_item = items_by_turn[0][0]
        placeholder = Turn(
            log=log.key,
            line=first_item.line,
            number=0,
            id=first_item.id,
            ts=first_item.ts,
            ended=first_item.ts,
            status=Status.UNANSWERED,
        )
        turn_rows = [placeholder]
    turns = [
        TranscriptTurn(
            turn=row,
            items=items_by_turn[row.number],
            inherited=row.copied or row.line < first_own_line,
            undone=row.undone,
        )
        for row in turn_rows
    ]
    for turn_number, is_own, output_tokens, context_tokens in rows.responses:
        turn = turns[turn_number]
        turn.tokens += output_tokens + context_tokens
        turn.output_tokens += output_tokens
        turn.context_tokens = context_tokens or turn.context_tokens
        if is_own:  # a fork can continue a turn that it copied
            turn.inherited = False
    return [turn for turn in turns if turn.items]


def _list_context_sizes(rows: _LogRows) -> list[int]:
    return [context_tokens for _, is_own, _, context_tokens in rows.responses if is_own]


def _assign_turn_numbers(transcript: Transcript) -> None:
    for number, turn in enumerate(transcript.turns, start=1):
        turn.number = number


def _find_fork_point(
    connection: Connection, catalog: Catalog, parent: Transcript, fork: Thread
) -> int:
    """Return the number of the last turn of `parent` that `fork` inherited, or 0."""
    log = catalog.get_logs(fork)[0]
    if base := log.metadata.base:  # the fork refers to the parent's log
        shared_turns = [
            turn
            for turn in parent.turns
            if parent.logs[turn.turn.log].name <= base.log
            and (turn.turn.ordinal or 0) < base.ordinal
        ]
    else:  # the fork has copies of the parent's records
        query = f"""
            SELECT log, max(line) FROM raw.claims
            WHERE key IN (
                SELECT key FROM raw.claims WHERE log = {log.key} AND line < {log.ownership.own_from}
            )
            GROUP BY log
        """
        last_copied_line_by_log = dict(connection.execute(query).fetchall())
        shared_turns = [
            turn
            for turn in parent.turns
            if turn.turn.line <= last_copied_line_by_log.get(turn.turn.log, 0)
        ]
    return max((turn.number for turn in shared_turns), default=0)
