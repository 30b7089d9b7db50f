"""Measure the metrics that have a goal, for unspool, an optional baseline and the peer tools.

Each scenario yields samples of one or more metrics. The table shows the median of each metric's
samples over all repetitions and rounds.
"""

import json
import os
import shutil
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.harness import (
    MATCH_HIGHLIGHT_PATTERN,
    SESSION_ROW_PATTERN,
    Corpus,
    Harness,
    build_peer_command,
    measure_memory_megabytes,
)
from benchmarks.pseudo_terminal import PseudoTerminal
from benchmarks.table import format_quantity, print_header, print_row

# Every prefix of a phrase must have hits, because a key's time ends when a hit is highlighted.
_PHRASES = ("raise valueerror", "git commit", "connection timeout", "return self", "pytest tests")
_ESCAPE = "\x1b"
_BACKSPACE = "\x7f"
_PAGE_DOWN = "\x1b[6~"
_TRANSCRIPT_KEYS = (
    ["j"] * 30 + [_PAGE_DOWN] * 20 + ["]"] * 20 + ["e", "\r", "\r"] * 8 + ["G", "g", "v", "v", "v"]
)
_CURSOR_PATTERN = "▌"
# Each of these periods contains one of the explorer's periodic syncs.
_REST_SECONDS = 70
_IDLE_SECONDS = 60
_EMPTY_APP_SOURCE = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self): yield Static('ready')
Empty().run()
"""


class Metric(Enum):
    """A row of the table: its label and its unit. Metrics in ms are key latencies."""

    FIRST_SCREEN = "First run: sessions on screen", "s"
    LAST_WEEK_SEARCHABLE = "First run: the last week is searchable", "s"
    KEY_DURING_SYNC = "A key in the list during that sync", "ms"
    FULL_SYNC = "Full first sync", "s"
    FULL_SYNC_MEMORY = "Memory of that sync, all processes", "MB"
    DISK = "Disk, with the archive", "MB"
    UNCHANGED_SYNC = "Sync with no change", "s"
    SEARCH_COMMAND = "`unspool search`", "s"
    REPORT_COMMAND = "`unspool report cost-by-month`", "s"
    LAUNCH = "Launch until the list is drawn", "s"
    SEARCH_KEY = "A letter of a search, until its hits are drawn", "ms"
    OPEN_SESSION = "Open the largest session", "s"
    TRANSCRIPT_KEY = "A key in the largest session", "ms"
    APPEND_TO_SCREEN = "A line appended to it, until searchable and on screen", "s"
    ACTIVE_MEMORY = "Memory of the explorer and its worker", "MB"
    IDLE_MEMORY = "The same, when idle", "MB"
    IDLE_CPU = "CPU when idle", "% of a core"
    APPEND_TO_SEARCH = "A line appended to it, until `unspool search` finds it", "s"

    def __init__(self, label: str, unit: str) -> None:
        self.label = label
        self.unit = unit


type Samples = Iterator[tuple[Metric, float]]
type Scenario = Callable[[Harness], Samples]
type SamplesByMetric = defaultdict[Metric, list[float]]


class _ManifestThread(msgspec.Struct):
    id: str
    pending: bool = False


class _Manifest(msgspec.Struct):
    """The part of the manifest that is polled. It is declared here so that any version is read."""

    threads: list[_ManifestThread] = []


def measure_goals(
    harness: Harness, baseline: Harness | None, round_count: int, with_peers: bool
) -> None:
    """Run every scenario `round_count` times, starting from empty stores, and print the table.

    `harness` and `baseline` alternate, and swap their order each time, so that a drift in the
    machine's speed affects both equally.
    """
    harnesses = [harness, baseline] if baseline else [harness]
    samples: dict[Harness, SamplesByMetric] = {each: defaultdict(list) for each in harnesses}
    for round_index in range(round_count):
        for scenario_index, (scenario, repetitions) in enumerate(_SCENARIOS):
            name = scenario.__name__.removeprefix("_measure_")
            print(f"round {round_index + 1} of {round_count}: {name}", file=sys.stderr)
            for repetition in range(repetitions):
                is_reversed = (round_index + scenario_index + repetition) % 2 == 1
                ordered_harnesses = harnesses[::-1] if is_reversed else harnesses
                for current in ordered_harnesses:
                    for metric, value in scenario(current):
                        samples[current][metric].append(value)

    peer_samples: SamplesByMetric = defaultdict(list)
    peer_names: dict[Metric, str] = {}
    for peer_name, scenario in _list_peer_scenarios(with_peers):
        for metric, value in scenario(harness):
            peer_samples[metric].append(value)
            peer_names[metric] = peer_name
    _print_results(
        samples[harness], samples[baseline] if baseline else None, peer_samples, peer_names
    )
    last_week_bytes = sum(_get_last_week_sizes(harness.corpus).values())
    print(f"\nThe last week has {last_week_bytes / 1e6:.0f} MB.")


def _print_results(
    samples: SamplesByMetric,
    baseline_samples: SamplesByMetric | None,
    peer_samples: SamplesByMetric,
    peer_names: dict[Metric, str],
) -> None:
    baseline_titles = ["Baseline", "Change"] if baseline_samples else []
    print_header("What", "unspool", *baseline_titles, "Peer", "Ratio")
    for metric in Metric:
        median = statistics.median(samples[metric])
        cells = [metric.label, _format_samples(samples[metric], metric.unit)]
        if baseline_samples:
            baseline_median = statistics.median(baseline_samples[metric])
            cells.append(_format_samples(baseline_samples[metric], metric.unit))
            cells.append(f"{median / baseline_median - 1:+.0%}" if baseline_median else "")
        if metric in peer_names:
            peer_median = statistics.median(peer_samples[metric])
            cells.append(f"{peer_names[metric]} {format_quantity(peer_median, metric.unit)}")
            cells.append(f"{peer_median / median:.2g}")
        else:
            cells += ["", ""]
        print_row(*cells)


def _format_samples(values: list[float], unit: str) -> str:
    """Format the median of `values`, and for key latencies also the 95th percentile and maximum."""
    text = format_quantity(statistics.median(values), unit)
    if unit == "ms":
        p95 = statistics.quantiles(values, n=20, method="inclusive")[18]
        text += f" (p95 {p95:.0f}, max {max(values):.0f})"
    return text


def _measure_first_run(harness: Harness) -> Samples:
    shutil.rmtree(harness.store, ignore_errors=True)
    last_week_ids = _get_last_week_sizes(harness.corpus).keys()
    with harness.open_terminal(harness.build_command()) as terminal:
        yield Metric.FIRST_SCREEN, terminal.wait_for_output(SESSION_ROW_PATTERN)
        while last_week_ids - _read_indexed_thread_ids(harness.store):
            terminal.wait_until_idle(0.05)
        yield Metric.LAST_WEEK_SEARCHABLE, time.perf_counter() - terminal.start_time
        for latency_ms in _press_keys(terminal, ["j", "k"] * 40, idle_seconds=0.1):
            yield Metric.KEY_DURING_SYNC, latency_ms
    time.sleep(1)  # The sync worker exits after the explorer.


def _measure_full_sync(harness: Harness) -> Samples:
    shutil.rmtree(harness.store)
    usage = harness.measure_resources(harness.build_command("sync"))
    yield Metric.FULL_SYNC, usage.seconds
    yield Metric.FULL_SYNC_MEMORY, usage.peak_megabytes
    yield Metric.DISK, _measure_disk_megabytes(harness.store)
    harness.verify_results()


def _measure_commands(harness: Harness) -> Samples:
    yield Metric.UNCHANGED_SYNC, harness.measure_command(harness.build_command("sync"))
    for phrase in _PHRASES:
        search_command = harness.build_command("search", phrase)
        yield Metric.SEARCH_COMMAND, harness.measure_command(search_command)
    report_command = harness.build_command("report", "cost-by-month")
    yield Metric.REPORT_COMMAND, harness.measure_command(report_command)


def _measure_launch(harness: Harness) -> Samples:
    with harness.open_terminal(harness.build_command()) as terminal:
        yield Metric.LAUNCH, terminal.wait_for_output(SESSION_ROW_PATTERN)


def _measure_search_box(harness: Harness) -> Samples:
    with harness.open_terminal(harness.build_command()) as terminal:
        terminal.wait_for_output("up to date")
        terminal.wait_until_idle(1)
        wait_for_hits = partial(
            terminal.wait_for_output, MATCH_HIGHLIGHT_PATTERN, timeout_seconds=10
        )
        for phrase in _PHRASES:
            terminal.send_keys("/")
            terminal.wait_until_idle()
            yield from _type_phrase(terminal, phrase, wait_for_hits)
            terminal.send_keys(_ESCAPE)
            terminal.wait_until_idle()
        terminal.send_keys("s")  # Sorts by size, which selects the largest session.
        pattern = _build_turn_counter_pattern(harness.corpus)
        yield Metric.OPEN_SESSION, terminal.wait_for_output(pattern)


def _measure_live_session(harness: Harness) -> Samples:
    # Another harness may have appended to the largest session and truncated it again.
    harness.run_command(harness.build_command("sync"))
    command = harness.build_command(harness.corpus.biggest_thread["id"])
    with harness.open_terminal(command) as terminal, _restore_on_exit(harness.corpus.biggest_file):
        terminal.wait_for_output(_build_turn_counter_pattern(harness.corpus))
        terminal.wait_until_idle(1)
        for latency_ms in _press_keys(terminal, _TRANSCRIPT_KEYS, idle_seconds=0.05):
            yield Metric.TRANSCRIPT_KEY, latency_ms

        terminal.send_keys("f")  # Follows the session.
        terminal.wait_until_idle()
        for _ in range(7):
            word = _append_unique_prompt(harness.corpus)
            terminal.start_time = time.perf_counter()
            yield Metric.APPEND_TO_SCREEN, terminal.wait_for_output(word)
            terminal.wait_until_idle(1)
        yield Metric.ACTIVE_MEMORY, measure_memory_megabytes(terminal.list_processes())

        terminal.discard_output(_REST_SECONDS)
        yield Metric.IDLE_MEMORY, measure_memory_megabytes(terminal.list_processes())
        initial_cpu_seconds = _get_cpu_seconds(terminal)
        terminal.discard_output(_IDLE_SECONDS)
        idle_cpu_seconds = _get_cpu_seconds(terminal) - initial_cpu_seconds
        yield Metric.IDLE_CPU, idle_cpu_seconds / _IDLE_SECONDS * 100

        terminal.kill_process()
        yield from _search_appended_prompts(harness, harness.build_command("search", "--json"))


# Each scenario with its repetitions in one round. Each uses the store that the previous one left.
_SCENARIOS: list[tuple[Scenario, int]] = [
    (_measure_first_run, 1),
    (_measure_full_sync, 1),
    (_measure_commands, 9),
    (_measure_launch, 9),
    (_measure_search_box, 1),
    (_measure_live_session, 1),
]


def _list_peer_scenarios(with_peers: bool) -> list[tuple[str, Scenario]]:
    """Return the name and scenario of the empty app and, if `with_peers`, each installed peer."""
    scenarios: list[tuple[str, Scenario]] = [("an empty Textual app", _measure_empty_app)]
    scenario_by_executable = {
        "fr": _measure_fast_resume,
        "agentsview": _measure_agentsview,
        "ccusage": _measure_ccusage,
    }
    for executable, scenario in scenario_by_executable.items():
        if with_peers and shutil.which(executable):
            scenarios.append((executable, scenario))
    return scenarios


def _measure_empty_app(harness: Harness) -> Samples:
    for _ in range(9):
        with harness.open_terminal([sys.executable, "-c", _EMPTY_APP_SOURCE]) as terminal:
            yield Metric.LAUNCH, terminal.wait_for_output("ready")


def _measure_fast_resume(harness: Harness) -> Samples:
    first_run_seconds = harness.measure_command(build_peer_command("fr", "--json", "--limit", "1"))
    yield Metric.FIRST_SCREEN, first_run_seconds
    yield Metric.LAST_WEEK_SEARCHABLE, first_run_seconds
    with harness.open_terminal(build_peer_command("fr", "--no-images")) as terminal:
        terminal.discard_output(3)
        for phrase in _PHRASES:
            # fast-resume does not highlight matches, so a key's time ends with its last output.
            yield from _type_phrase(terminal, phrase, terminal.wait_until_idle)
            terminal.send_keys(_BACKSPACE * len(phrase))
            terminal.wait_until_idle()
    with _restore_on_exit(harness.corpus.biggest_file):
        yield from _search_appended_prompts(harness, build_peer_command("fr", "--json"))


def _measure_agentsview(harness: Harness) -> Samples:
    command = build_peer_command("agentsview", "sync")
    usage = harness.measure_resources(command)
    yield Metric.FULL_SYNC, usage.seconds
    yield Metric.FULL_SYNC_MEMORY, usage.peak_megabytes
    yield Metric.DISK, _measure_disk_megabytes(harness.home / ".agentsview")
    yield Metric.UNCHANGED_SYNC, harness.measure_command(command, repetitions=9)


def _measure_ccusage(harness: Harness) -> Samples:
    command = build_peer_command("ccusage", "monthly", "--offline", "--json")
    yield Metric.REPORT_COMMAND, harness.measure_command(command, repetitions=3)


def _build_turn_counter_pattern(corpus: Corpus) -> str:
    """Return a pattern for a turn counter whose total is about as long as the largest session's."""
    digit_count = min(3, len(str(corpus.biggest_thread["prompts"])))
    return rf"turn \d+/\d{{{digit_count}}}"


def _press_keys(terminal: PseudoTerminal, keys: list[str], idle_seconds: float) -> Iterator[float]:
    """Press each of `keys`, and yield the milliseconds until the cursor is redrawn."""
    for key in keys:
        terminal.send_keys(key)
        yield 1000 * terminal.wait_for_output(_CURSOR_PATTERN, timeout_seconds=10)
        terminal.wait_until_idle(idle_seconds)


def _type_phrase(
    terminal: PseudoTerminal, phrase: str, wait_for_hits: Callable[[], float]
) -> Samples:
    """Type `phrase`, and yield the time that `wait_for_hits` returns for each letter."""
    for index, character in enumerate(phrase):
        terminal.send_keys(character)
        # A word's first letter is too short for a prefix search, and a space changes no hit.
        if index > 0 and " " not in phrase[index - 1 : index + 1]:
            yield Metric.SEARCH_KEY, 1000 * wait_for_hits()
        # The preview is drawn later, and its highlights must not count for the next letter.
        terminal.wait_until_idle(0.5)


def _search_appended_prompts(harness: Harness, search_command: list[str]) -> Samples:
    """Append five prompts, and yield the time that `search_command` takes to find each."""
    for _ in range(5):
        start_time = time.perf_counter()
        word = _append_unique_prompt(harness.corpus)
        output = harness.run_command([*search_command, word])
        yield Metric.APPEND_TO_SEARCH, time.perf_counter() - start_time
        assert harness.corpus.biggest_thread["id"] in output, search_command


def _append_unique_prompt(corpus: Corpus) -> str:
    """Append a prompt of one new word to the largest session, and return the word."""
    word = uuid.uuid4().hex
    if corpus.biggest_thread["agent"] == "claude":
        record = {"type": "user", "uuid": word, "message": {"role": "user", "content": word}}
    else:
        record = {"type": "event_msg", "payload": {"type": "user_message", "message": word}}
    record["timestamp"] = datetime.now(UTC).isoformat()
    with corpus.biggest_file.open("a") as file:
        file.write(json.dumps(record) + "\n")
    return word


@contextmanager
def _restore_on_exit(path: Path) -> Iterator[None]:
    """Restore the size and times of `path` after the block has appended to it."""
    status = path.stat()
    try:
        yield
    finally:
        os.truncate(path, status.st_size)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _get_last_week_sizes(corpus: Corpus) -> dict[str, int]:
    """Map the id of each thread that ended in the last seven days to its size in bytes."""
    cutoff = (datetime.now(UTC) - timedelta(days=7)).isoformat()
    threads = corpus.threads_by_size
    return {thread["id"]: thread["bytes"] for thread in threads if thread["ended"] > cutoff}


def _read_indexed_thread_ids(store: Path) -> set[str]:
    """Return the ids of the threads that the manifest in `store` lists as searchable."""
    path = next(store.glob("cache/v*/manifest"), None)
    if path is None:
        return set()
    content = path.read_bytes()[4:]  # The first four bytes are a checksum.
    manifest = msgspec.msgpack.decode(content, type=_Manifest)
    return {thread.id for thread in manifest.threads if not thread.pending}


def _measure_disk_megabytes(directory: Path) -> float:
    """Return the size of the files in `directory`, counting hard links once."""
    statuses = [path.stat() for path in directory.rglob("*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in statuses}.values()) / 1e6


def _get_cpu_seconds(terminal: PseudoTerminal) -> float:
    cpu_times = [process.cpu_times() for process in terminal.list_processes()]
    return sum(times.user + times.system for times in cpu_times)
