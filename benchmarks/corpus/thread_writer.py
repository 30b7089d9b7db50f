"""The plans of the files to write, and the conversation loop that both agents' writers share."""

import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.corpus.constants import (
    HISTORY_SECONDS,
    HOUR_SECONDS,
    TOKEN_FIELDS,
    JsonObject,
    encode_json,
)
from benchmarks.corpus.content import ContentGenerator, ToolCall
from benchmarks.corpus.projects import get_project
from benchmarks.corpus.rng import COMMENTARY_SIZES, CorpusRandom, format_timestamp

_COMPACTION_THRESHOLD_TOKENS = 190_000
_IMAGE_TOKENS = 1500
_COUNTED_FIELDS = ("prompts", "tool_calls", "commits", "responses", *TOKEN_FIELDS)


@dataclass
class FilePlan:
    """One transcript of about `size` bytes. `needles` maps a location to the word to insert."""

    size: int
    needles: dict[str, str] = field(default_factory=dict)
    subagents: list[FilePlan] = field(default_factory=list)


@dataclass
class LineagePlan:
    """One worker's job. Each plan in `chain` continues or forks the previous one."""

    agent: str
    key: str  # The seed of this lineage's random generator.
    seed: int
    project_index: int
    chain: list[FilePlan]
    output_directory: Path
    end_time: float  # The Unix time that no record exceeds.

    @property
    def size(self) -> int:
        """The planned size of all files, in bytes."""
        return sum(
            plan.size + sum(subagent.size for subagent in plan.subagents) for plan in self.chain
        )


class ThreadWriter(ABC):
    """Generates one conversation and counts its totals. Subclasses write an agent's records.

    `kind` is "session", "continuation", "fork" or "subagent".
    """

    def __init__(
        self,
        lineage: LineagePlan,
        plan: FilePlan,
        rng: CorpusRandom,
        *,
        start_time: float,
        parent: Self | None,
        kind: str,
    ) -> None:
        self.lineage = lineage
        self.plan = plan
        self.rng = rng
        self.parent = parent
        self.kind = kind
        self.start_time = start_time
        self.now = start_time
        # 1 at the start of the history, and 0 at its end.
        self.relative_age = (lineage.end_time - start_time) / HISTORY_SECONDS
        project = get_project(lineage.seed, lineage.project_index)
        self.content = ContentGenerator(rng, project, lineage.agent, start_time)
        self.cwd = project.cwd
        self.id, self.path = self._generate_id_and_path()
        self.lineage_id: str = parent.lineage_id if parent else self.id
        self.lines: list[bytes] = []
        self.size = 0
        self.context_tokens = 0
        self.cached_tokens = 0
        self.totals: Counter[str] = Counter()
        self._pending_needles = dict(plan.needles)
        self._pending_subagents = list(plan.subagents)
        self._subagent_entries: list[JsonObject] = []

    @abstractmethod
    def _generate_id_and_path(self) -> tuple[str, Path]:
        """Return the thread's id and the path of its transcript."""

    @abstractmethod
    def _begin_thread(self) -> None:
        """Initialize the format's state, and write the records before the first turn."""

    @abstractmethod
    def _begin_turn(self, prompt: str) -> None:
        """Write the records that start a turn with `prompt`."""

    @abstractmethod
    def _write_response(self, text: str, calls: list[ToolCall]) -> None:
        """Write a response with commentary `text`, which may be empty, and `calls`."""

    @abstractmethod
    def _write_subagent_call(self, plan: FilePlan) -> None:
        """Write the call that launches a sub-agent, the sub-agent's file and its result."""

    @abstractmethod
    def _end_turn(self, answer: str | None) -> None:
        """Write the final `answer`, or an interruption by the user if it is None."""

    @abstractmethod
    def _write_compaction(self) -> None:
        """Write the records of a context compaction."""

    def generate_conversation(self, task: str = "") -> str:
        """Generate turns until the plan is complete, and return the last answer.

        A sub-agent has a single turn, whose prompt is `task`.
        """
        rng = self.rng
        self._begin_thread()
        is_first_turn = True
        answer = None
        while is_first_turn or self._is_incomplete():
            prompt = task or self.content.generate_prompt(is_first_turn)
            if needle := self._pop_needle("prompt"):
                prompt += f" See ticket {needle} for details."
            self.context_tokens += len(prompt) // 4
            self.totals["prompts"] += 1
            self._begin_turn(prompt)
            remaining_steps = math.inf if task else int(rng.lognormvariate(1.7, 1.1))
            while remaining_steps > 0 and self._is_incomplete():
                self._generate_step()
                remaining_steps -= 1
            answer = self.content.generate_answer() if task or rng.draw_boolean(0.95) else None
            self._end_turn(answer)
            is_first_turn = False
            if not task and self._is_incomplete():
                self._advance_clock(self._draw_pause_seconds())
        return answer or ""

    def save_transcript(self) -> list[JsonObject]:
        """Write the file. Return the expected.json entries of this thread and its sub-agents."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("wb") as file:
            file.writelines(self.lines)
        os.utime(self.path, (self.now, self.now))
        entry = {
            "agent": self.lineage.agent,
            "id": self.id,
            "kind": self.kind,
            "parent_id": self.parent.id if self.parent else None,
            "lineage_id": self.lineage_id,
            "path": self.path.relative_to(self.lineage.output_directory).as_posix(),
            "cwd": self.cwd,
            "started": format_timestamp(self.start_time),
            "ended": self.timestamp,
            "bytes": self.size,
            "records": len(self.lines),
            **{name: self.totals[name] for name in _COUNTED_FIELDS},
            "needles": self.plan.needles,
        }
        return [entry, *self._subagent_entries]

    @property
    def timestamp(self) -> str:
        """The thread's current time in ISO 8601."""
        return format_timestamp(self.now)

    def _append_record(self, record: JsonObject) -> None:
        self._append_line(f"{encode_json(record)}\n".encode())

    def _append_line(self, line: bytes) -> None:
        self.lines.append(line)
        self.size += len(line)

    def _advance_clock(self, seconds: float) -> None:
        """Advance `now` by `seconds`, or by less near `end_time`, which it never reaches."""
        self.now += min(seconds, (self.lineage.end_time - self.now) / 50)

    def _count_response(
        self, input_tokens: int, output_tokens: int, cache_read_tokens: int, cache_write_tokens: int
    ) -> None:
        """Add one response to `totals`, and add its output to the context."""
        self.totals.update(
            responses=1,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
        )
        self.cached_tokens = self.context_tokens
        self.context_tokens += output_tokens

    def _run_subagent(self, plan: FilePlan, task: str) -> tuple[Self, str]:
        """Generate and save a sub-agent's transcript. Return its writer and its answer."""
        child = type(self)(
            self.lineage, plan, self.rng, start_time=self.now + 0.01, parent=self, kind="subagent"
        )
        answer = child.generate_conversation(task)
        self._subagent_entries += child.save_transcript()
        self.now = child.now
        self.totals["tool_calls"] += 1
        return child, answer

    def _draw_pause_seconds(self) -> float:
        is_overnight = self.rng.draw_boolean(0.02)
        if is_overnight:
            return self.rng.uniform(10, 22) * HOUR_SECONDS
        return self.rng.lognormvariate(4.6, 1)

    def _pop_needle(self, location: str) -> str:
        """Return the needle for `location` once half of the file is written, and otherwise ""."""
        return self._pending_needles.pop(location, "") if self.size * 2 > self.plan.size else ""

    def _is_incomplete(self) -> bool:
        return self.size < self.plan.size or bool(self._pending_needles or self._pending_subagents)

    def _is_subagent_due(self) -> bool:
        """Return whether to launch a sub-agent now. Launches are spread evenly over the file."""
        if not self._pending_subagents:
            return False
        pending_fraction = len(self._pending_subagents) / (len(self.plan.subagents) + 1)
        return self.size > self.plan.size * (1 - pending_fraction)

    def _generate_step(self) -> None:
        """Write one response with its tool calls, or one sub-agent call."""
        rng = self.rng
        content = self.content
        if self.context_tokens > _COMPACTION_THRESHOLD_TOKENS:
            self._write_compaction()
            self.context_tokens = rng.randint(20_000, 35_000)
            self.cached_tokens = 0
        if self._is_subagent_due():
            self._write_subagent_call(self._pending_subagents.pop())
            return
        call_count = rng.choice((1, 1, 1, 1, 1, 1, 2, 3))
        calls = [content.generate_tool_call() for _ in range(call_count)]
        for location in ("command", "tool_output"):
            if needle := self._pop_needle(location):
                calls.append(content.generate_needle_call(location, needle))
        text = ""
        if rng.draw_boolean(0.42):
            text = content.generate_prose(rng.draw_size(COMMENTARY_SIZES))
        if needle := self._pop_needle("assistant"):
            text = f"{content.generate_prose(100)} The cause is {needle} in the scheduler."
        self._write_response(text, calls)
        for call in calls:
            self.context_tokens += _IMAGE_TOKENS if call.kind == "image" else len(call.output) // 4
        self.totals["tool_calls"] += len(calls)
        self.totals["commits"] += sum(bool(call.commit_sha) for call in calls)
