"""The directories and time of the demo, and text helpers for its scenarios."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

# A line break inside a paragraph or list item: not before a blank line, an item or a table row.
_SOFT_BREAK_PATTERN = re.compile(r"(?<=\S)\n *(?![-|] |\d\. )(?=\S)")
_PYTEST_DOTS_PER_LINE = 72


@dataclass(frozen=True)
class DemoEnvironment:
    """The `home` directory that scenarios write to, and the time `now` at which the demo ends."""

    home: Path
    now: datetime

    @property
    def claude_root(self) -> Path:
        return self.home / ".claude"

    @property
    def codex_root(self) -> Path:
        return self.home / ".codex"

    def get_time_minutes_ago(self, minutes: int) -> datetime:
        """Return the time `minutes` before `now`."""
        return self.now - timedelta(minutes=minutes)

    def get_time_days_ago(self, days: int, hour: int, minute: int) -> datetime:
        """Return the time `hour`:`minute` on the date that is `days` before `now`."""
        date = self.now - timedelta(days=days)
        return date.replace(hour=hour, minute=minute, second=0, microsecond=0)


def dedent_block(text: str) -> str:
    """Remove the indentation of the closing quotes from each line of the triple-quoted `text`."""
    _, *lines, indentation = text.split("\n")
    return "".join(f"{line.removeprefix(indentation)}\n" for line in lines)


def unwrap_paragraphs(text: str) -> str:
    """Dedent the Markdown `text` and put each paragraph on one line, as models write it."""
    parts = dedent_block(text).rstrip().split("```")
    # The parts at even indexes are outside code fences.
    parts[::2] = [_SOFT_BREAK_PATTERN.sub(" ", part) for part in parts[::2]]
    return "```".join(parts)


def format_pytest_output(count: int, seconds: float) -> str:
    """Return the output of `pytest -q` when `count` tests pass."""
    lines = []
    for start in range(0, count, _PYTEST_DOTS_PER_LINE):
        end = min(start + _PYTEST_DOTS_PER_LINE, count)
        dots = "." * (end - start)
        lines.append(f"{dots:{_PYTEST_DOTS_PER_LINE}} [{end / count:4.0%}]")
    lines.append(f"{count} passed in {seconds:.2f}s")
    return "\n".join(lines)
