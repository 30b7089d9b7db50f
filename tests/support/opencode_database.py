"""A builder of OpenCode databases."""

import json
import sqlite3
from typing import NamedTuple

SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id PRIMARY KEY, parent_id, directory, title, time_created, time_updated);
    CREATE TABLE message (id PRIMARY KEY, session_id, time_updated, data);
    CREATE TABLE part (id PRIMARY KEY, message_id, session_id, time_updated, data);
"""
# The token counts of every response.
TOKENS = {
    "total": 170,
    "input": 10,
    "output": 15,
    "reasoning": 5,
    "cache": {"read": 100, "write": 40},
}


class OpenCodeSession(NamedTuple):
    id: str


class OpenCodeDatabase:
    """A database that stays open like a running agent's, so its rows are in the write-ahead log.

    `timestamps` and `id_numbers` are iterators, which several databases can share.
    """

    def __init__(self, path, timestamps, id_numbers):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.executescript(SCHEMA)
        self._timestamps = timestamps
        self._id_numbers = id_numbers

    def execute(self, query, parameters=()):
        return self.connection.execute(query, parameters)

    def add_session(self, parent=None, session_id=None, directory="/home/dev/shop"):
        """Add a session, which is a sub-agent if it has a `parent`."""
        session_id = session_id or f"ses_{next(self._id_numbers):04}"
        parent_id = parent.id if parent else None
        now = next(self._timestamps)
        row = (session_id, parent_id, directory, "New session - 2026", now, now)
        self.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?)", row)
        return OpenCodeSession(session_id)

    def add_message(self, session, data, *parts):
        """Add a message with `data` and `parts` to `session`, and return its id."""
        message_id = f"msg_{next(self._id_numbers):04}"
        now = next(self._timestamps)
        data = {"time": {"created": now, "completed": now}, **data}
        row = (message_id, session.id, now, json.dumps(data))
        self.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
        for part in parts:
            part_id = f"prt_{next(self._id_numbers):04}"
            row = (part_id, message_id, session.id, now, json.dumps(part))
            self.execute("INSERT INTO part VALUES (?, ?, ?, ?, ?)", row)
        return message_id

    def add_turn(self, session, word, *parts, **data):
        """Add the prompt "Fix `word`" and a response with `parts`. Return both message ids."""
        prompt_part = {"type": "text", "text": f"Fix {word}"}
        prompt_id = self.add_message(session, {"role": "user", **data}, prompt_part)
        response = {"role": "assistant", "tokens": TOKENS, "finish": "stop", **data}
        finish_part = {"type": "step-finish", "tokens": TOKENS}
        return prompt_id, self.add_message(session, response, *parts, finish_part)

    def add_fork(self, parent, **options):
        """Add a session with copies of the messages of `parent`, under new ids."""
        fork = self.add_session(**options)
        query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY id"
        for message_id, data in self.execute(query, [parent.id]).fetchall():
            rows = self.execute("SELECT data FROM part WHERE message_id = ?", [message_id])
            parts = [json.loads(part) for (part,) in rows]
            self.add_message(fork, json.loads(data), *parts)
        return fork

    def export_json_store(self):
        """Write the same sessions as the JSON store of version 1.1."""
        texts_by_path = {}
        sessions = self.execute("SELECT * FROM session")
        for session_id, _, directory, title, created, updated in sessions:
            time = {"created": created, "updated": updated}
            session = {"directory": directory, "title": title, "time": time}
            texts_by_path[f"session/p/{session_id}"] = json.dumps(session)
        for table, owner_column in (("message", "session_id"), ("part", "message_id")):
            rows = self.execute(f"SELECT id, {owner_column}, data FROM {table}")
            for row_id, owner_id, data in rows:
                texts_by_path[f"{table}/{owner_id}/{row_id}"] = data
        for path, text in texts_by_path.items():
            file = self.path.parent / "storage" / f"{path}.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
