"""Run and time programs on a corpus, in a temporary HOME."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.corpus.constants import TOKEN_FIELDS, JsonObject
from benchmarks.pseudo_terminal import PseudoTerminal

SESSION_ROW_PATTERN = r"claude \w|codex \w"
MATCH_HIGHLIGHT_PATTERN = "48;2;92;71;24"  # The SGR parameters of a search match's background.

_PEER_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "AGENTSVIEW_TELEMETRY_ENABLED": "0",
    "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
    "AGENTSVIEW_NO_DAEMON": "1",
}


class ResourceUsage(NamedTuple):
    """The wall time of a command, and the peak resident memory of all its processes."""

    seconds: float
    peak_megabytes: float


def measure_seconds(function: Callable[[], object], repetitions: int = 1) -> float:
    """Call `function` `repetitions` times, and return the median wall time."""
    durations = []
    for _ in range(repetitions):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_memory_megabytes(processes: list[psutil.Process]) -> float:
    """Return the total resident memory of `processes`, ignoring those that have exited."""
    total_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            total_bytes += process.memory_info().rss
    return total_bytes / 1e6


def build_peer_command(*command: str) -> list[str]:
    """Return `command` wrapped so that it runs without network access."""
    return ["unshare", "-rn", *command]


class Corpus:
    """A generated history, and the results that its expected.json lists."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.expected: JsonObject = json.loads((directory / "expected.json").read_text("utf-8"))
        self.threads_by_size = sorted(self.expected["threads"], key=lambda thread: thread["bytes"])
        self.biggest_thread: JsonObject = self.threads_by_size[-1]
        self.biggest_file: Path = directory / self.biggest_thread["path"]


class Harness:
    """Runs one unspool `executable` on `corpus`, with its own `home` and `store`."""

    def __init__(
        self, corpus: Corpus, executable: str, home: Path, store: Path | None = None
    ) -> None:
        self.corpus = corpus
        self.executable = os.path.abspath(shutil.which(executable) or executable)
        self.home = home
        self.store = (store or home / "store").resolve()
        self.environment = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "UNSPOOL_HOME": str(self.store),
            **_PEER_ENVIRONMENT,
        }
        home.mkdir()
        for name in (".claude", ".codex"):
            (home / name).symlink_to(corpus.directory / name)

    def build_command(self, *arguments: str) -> list[str]:
        """Return the command that runs this harness's unspool with `arguments`."""
        return [self.executable, *arguments]

    def run_command(self, command: Sequence[str]) -> str:
        """Run `command` and return its standard output. Raise if it fails."""
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        if result.returncode != 0:
            sys.stderr.write(result.stderr)
        result.check_returncode()
        return result.stdout

    def measure_command(self, command: Sequence[str], repetitions: int = 1) -> float:
        """Return the median wall time of `command` in seconds."""
        return measure_seconds(lambda: self.run_command(command), repetitions)

    def measure_resources(self, command: Sequence[str]) -> ResourceUsage:
        """Run `command` once while sampling its memory. Raise if it fails."""
        start_time = time.perf_counter()
        peak_megabytes = 0.0
        process = psutil.Popen(
            command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_megabytes = max(peak_megabytes, measure_memory_megabytes(processes))
                # The sampling interval grows with the elapsed time, so long runs lose little CPU.
                process.wait(min(0.25, 0.01 + (time.perf_counter() - start_time) / 10))
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        return ResourceUsage(time.perf_counter() - start_time, peak_megabytes)

    def open_terminal(self, command: Sequence[str]) -> PseudoTerminal:
        """Start `command` in a pseudo-terminal."""
        return PseudoTerminal(command, self.environment)

    def verify_results(self) -> None:
        """Assert that the store's token totals, session count and search hits match the corpus."""
        expected = self.corpus.expected
        sums = ", ".join(f"sum({name})::BIGINT AS {name}" for name in TOKEN_FIELDS)
        query = f"SELECT agent, count(*) AS responses, {sums} FROM usage_events GROUP BY 1"
        actual_totals = {row.pop("agent"): row for row in self._run_json("sql", query)}
        assert actual_totals == {
            agent: {name: totals[name] for name in ("responses", *TOKEN_FIELDS)}
            for agent, totals in expected["totals"].items()
        }
        assert len(self._run_json("sessions")) == len(expected["lineages"])
        for needle in expected["needles"]:
            hits = self._run_json("search", needle["needle"])
            assert [hit["thread_id"] for hit in hits] == [needle["thread_id"]], needle

    def _run_json(self, *arguments: str) -> Any:
        return json.loads(self.run_command(self.build_command(*arguments, "--json")))
