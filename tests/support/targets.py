"""Helpers for tests that publish to a target and inspect its file."""

from compression import zstd

import duckdb


def add_turn(session, word):
    """Add a turn with a prompt, a shell call and a commit that contain `word`, and save it."""
    session.add_prompt(f"Do {word}").add_shell_call("ls", f"{word}.py").add_commit_call(word)
    return session.add_answer("Ok.").save_transcripts()


def query_target(target, query):
    """Return the rows of `query` in the DuckDB file `target`."""
    with duckdb.connect(target, read_only=True) as connection:
        return connection.execute(query).fetchall()


def dump_target_bytes(target):
    """Return the raw file `target`, all its rows as text, and its decompressed blobs."""
    blobs = query_target(target, "SELECT data FROM unspool_rows.chunks")
    blobs += query_target(target, "SELECT verdict FROM unspool_rows.verdicts")
    names = query_target(target, "SELECT schema_name || '.' || table_name FROM duckdb_tables()")
    tables = str([query_target(target, f"FROM {name}") for (name,) in names]).encode()
    return b"".join([target.read_bytes(), tables, *(zstd.decompress(blob) for (blob,) in blobs)])
