"""Write the files of a project's `.issues` and `.loops` directories."""

import json
import os
from datetime import timedelta

from tests.support.clock import START

DAY = timedelta(days=1)


def write_issue(root, name, body="", modified_at=START, **fields):
    """Write the issue file `name` in the project `root`, with `fields` as its front matter."""
    path = root / ".issues" / "bugs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    front_matter = "".join(f"{key}: {value}\n" for key, value in fields.items())
    path.write_text(f"---\n{front_matter}---\n\n{body}\n" if fields else body, "utf-8")
    os.utime(path, (modified_at.timestamp(), modified_at.timestamp()))
    return path


def format_session_log(*entries):
    """Return an issue's session log for `entries` of (command, time, transcript path)."""
    bullets = (f"- `{command}` - {time} - `{path}`\n" for command, time, path in entries)
    return "\n## Session Log\n" + "".join(bullets)


def write_loop(path_prefix, events, **state):
    """Write a loop run's `state.json` and `events.jsonl`, with names that start as `path_prefix`.

    If the last component of `path_prefix` is `_`, the names have no prefix.
    """
    directory = path_prefix.parent
    directory.mkdir(parents=True, exist_ok=True)
    name_prefix = path_prefix.name.removeprefix("_")
    state = {"loop_name": "fix-types", "started_at": "2026-03-02T09:00:00Z", **state}
    (directory / f"{name_prefix}state.json").write_text(json.dumps(state))
    lines = "".join(json.dumps(event) + "\n" for event in events)
    (directory / f"{name_prefix}events.jsonl").write_text(lines)
