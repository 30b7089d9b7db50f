"""The base class of the transcript builders: their steps, clock, seeded ids and token counts."""

import difflib
import json
import os
import posixpath
import uuid
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any, Self

type JsonObject = dict[str, Any]

PROJECT_RULES = "Run the tests before you commit. Keep each commit to one change."
SYSTEM_PROMPT_TOKENS = 14_200
CHARACTERS_PER_TOKEN = 3

_READ_CHARACTERS_PER_SECOND = 25
_TYPING_CHARACTERS_PER_SECOND = 6
_OUTPUT_CHARACTERS_PER_SECOND = 150


@dataclass(frozen=True)
class TokenUsage:
    """Token totals. `input_tokens` excludes cache reads and cache writes."""

    responses: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: TokenUsage) -> TokenUsage:
        sums = {name: count + getattr(other, name) for name, count in vars(self).items()}
        return TokenUsage(**sums)


def encode_json_lines(records: list[JsonObject]) -> str:
    """Return `records` as compact JSON Lines."""
    return "".join(
        json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n" for record in records
    )


def build_hunk_lines(old: str, new: str) -> list[str]:
    """Return the body of one hunk from `old` to `new`, with every unchanged line as context."""
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=len(old), lineterm="")
    return list(diff)[3:]  # Skips the two file headers and the hunk header.


class SessionBuilder(ABC):
    """Builds one thread step by step. No file is written until `save_transcripts` is called.

    `root` is the agent's directory (`.claude` or `.codex`). File paths in tool calls are relative
    to `cwd`. Ids are derived from the class name, `cwd` and `seed`, or `start` if `seed` is None.
    `branch`, `model` and `clock` may be changed between steps. Each step returns the builder.

    For exact times and token counts, a subclass overrides the methods that draw random values:
    `apply_user_input`, `advance_for_output`, `generate_timestamp`, `count_response` and
    `reset_context`.
    """

    id: str
    path: Path
    records: list[JsonObject]

    def __init__(
        self,
        root: Path,
        cwd: str,
        start: datetime,
        *,
        branch: str,
        model: str,
        seed: int | str | None,
    ) -> None:
        self.root = root
        self.cwd = cwd
        self.clock = start
        self.branch = branch
        self.model = model
        self.usage = TokenUsage()  # Excludes copied responses and those of sub-agents.
        self.subagents: list[Self] = []
        self._rng = Random(f"{type(self).__name__} {cwd} {start if seed is None else seed}")
        self._last_record_time = start
        self._last_answer = ""
        self._cached_tokens = SYSTEM_PROMPT_TOKENS
        self._unsent_tokens = self._rng.randint(3000, 6000)

    @abstractmethod
    def add_prompt(self, text: str) -> Self:
        """Add the user's prompt, which starts a turn."""

    @abstractmethod
    def add_thinking(self, text: str) -> Self:
        """Add the model's reasoning before its next step."""

    @abstractmethod
    def add_commentary(self, text: str) -> Self:
        """Add a message from the model that does not end the turn."""

    @abstractmethod
    def add_answer(self, text: str) -> Self:
        """Add the model's final answer, which ends the turn."""

    @abstractmethod
    def add_shell_call(
        self, command: str, output: str = "", exit_code: int = 0, seconds: float = 1
    ) -> Self:
        """Add a run of `command` that takes `seconds`."""

    @abstractmethod
    def add_read_call(self, path: str, content: str) -> Self:
        """Add a call that reads `content` from the file at `path`."""

    @abstractmethod
    def add_edit_call(self, path: str, old: str, new: str, line: int = 1) -> Self:
        """Add a call that replaces the lines `old`, which start at `line`, with `new`."""

    @abstractmethod
    def add_write_call(self, path: str, content: str) -> Self:
        """Add a call that creates the file at `path`."""

    @abstractmethod
    def add_plan_update(self, steps: list[tuple[str, str]]) -> Self:
        """Set the status of each of `steps` to `pending`, `in_progress` or `completed`."""

    @abstractmethod
    def add_tool_call(
        self, name: str, input: JsonObject, output: str = "", error: bool = False
    ) -> Self:
        """Add a call of any other tool. The `name` of an MCP tool is `mcp__server__tool`."""

    @abstractmethod
    def add_refused_call(self, command: str, reason: str | None = None) -> Self:
        """Add a request to run `command` that the user rejects, optionally with a `reason`."""

    @abstractmethod
    def add_interrupt(self, command: str | None = None) -> Self:
        """Add an interruption of the turn by the user, during `command` if it is not None."""

    @abstractmethod
    def add_compaction(self, summary: str) -> Self:
        """Replace the context with `summary`."""

    @abstractmethod
    def add_title(self, text: str) -> Self:
        """Name the session, as the user would."""

    @abstractmethod
    def rewind_last_turn(self) -> Self:
        """Undo the last turn. Its tokens remain in `usage`."""

    @abstractmethod
    def create_fork(self) -> Self:
        """Return a session that continues this one. It has its own clock and files."""

    @abstractmethod
    def launch_subagent(
        self, description: str, task: str, *, model: str | None = None
    ) -> AbstractContextManager[Self]:
        """Yield a sub-agent's builder. On exit, its last answer becomes the call's result."""

    @abstractmethod
    def _serialize_files(self) -> dict[Path, str]:
        """Map the path of each file of this thread to its text."""

    def add_commit_call(self, subject: str, stat: str = "1 file changed, 1 insertion(+)") -> Self:
        """Add a shell call that commits all changes on the current branch."""
        output = f"[{self.branch} {self._generate_hex(7)}] {subject}\n {stat}"
        return self.add_shell_call(f'git add -A && git commit -m "{subject}"', output)

    def advance_minutes(self, minutes: float) -> Self:
        """Advance `clock` without adding a record."""
        self.clock += timedelta(minutes=minutes)
        return self

    def save_transcripts(self) -> Self:
        """Write the files of this thread and its sub-agents. May be called repeatedly.

        Each file's modification time is that of its thread's last record.
        """
        mtime = self._last_record_time.timestamp()
        for path, text in self._serialize_files().items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
            os.utime(path, (mtime, mtime))
        for subagent in self.subagents:
            subagent.save_transcripts()
        return self

    def advance_seconds(self, seconds: float) -> None:
        """Advance `clock` by `seconds`, rounded to milliseconds."""
        self.clock += timedelta(milliseconds=round(seconds * 1000))

    def _get_elapsed_ms(self, start: datetime) -> int:
        return (self.clock - start) // timedelta(milliseconds=1)

    def apply_user_input(self, text: str) -> None:
        """Count the tokens of `text`, and the time to read the last answer and type `text`."""
        reading_seconds = len(self._last_answer) / _READ_CHARACTERS_PER_SECOND
        typing_seconds = len(text) / _TYPING_CHARACTERS_PER_SECOND
        self.advance_seconds(reading_seconds + typing_seconds + self._rng.uniform(1, 6))
        self._add_input_tokens(text)

    def advance_for_output(self, text: str) -> None:
        """Advance the clock by the time that the model needs to generate `text`."""
        self.advance_seconds(len(text) / _OUTPUT_CHARACTERS_PER_SECOND + self._rng.uniform(1.5, 5))

    def generate_timestamp(self) -> str:
        """Return the timestamp of a new record, which is always later than the previous one."""
        self.advance_seconds(0.002)
        self._last_record_time = self.clock
        timestamp = self.clock.astimezone(UTC).isoformat(timespec="milliseconds")
        return timestamp.removesuffix("+00:00") + "Z"

    def _add_input_tokens(self, text: str) -> None:
        # Synthetic files and outputs are far shorter than real ones, so the count is padded.
        self._unsent_tokens += len(text) // CHARACTERS_PER_TOKEN + self._rng.randint(200, 2400)

    def count_response(self, output: str, *, reports_cache_writes: bool = True) -> TokenUsage:
        """Add one response to `usage` and return its own usage.

        The response reads the cached context, and adds all unsent tokens to the cache.
        """
        cache_write_tokens = self._unsent_tokens if reports_cache_writes else 0
        response_usage = TokenUsage(
            responses=1,
            input_tokens=self._unsent_tokens - cache_write_tokens + self._rng.randint(3, 40),
            output_tokens=len(output) // CHARACTERS_PER_TOKEN + self._rng.randint(60, 520),
            cache_read_tokens=self._cached_tokens,
            cache_write_tokens=cache_write_tokens,
        )
        self._cached_tokens += self._unsent_tokens
        self._unsent_tokens = response_usage.output_tokens
        self.usage += response_usage
        return response_usage

    def reset_context(self, summary: str) -> None:
        """Reduce the context's token count to the system prompt and `summary`."""
        self.advance_seconds(self._rng.uniform(25, 50))
        self._cached_tokens = SYSTEM_PROMPT_TOKENS
        self._unsent_tokens = 0
        self._add_input_tokens(summary)

    def _resolve_path(self, path: str) -> str:
        return posixpath.join(self.cwd, path)

    def _generate_hex(self, digit_count: int) -> str:
        return f"{self._rng.getrandbits(4 * digit_count):0{digit_count}x}"

    def _generate_uuid4(self) -> str:
        return str(uuid.UUID(self._generate_hex(32), version=4))
