"""Write a planned corpus in parallel, with its expected totals."""

import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.corpus.claude import ClaudeWriter
from benchmarks.corpus.codex import CodexWriter
from benchmarks.corpus.constants import (
    AGENTS,
    DAY_SECONDS,
    HISTORY_SECONDS,
    HOUR_SECONDS,
    MEGABYTE,
    TOKEN_FIELDS,
    JsonObject,
)
from benchmarks.corpus.planning import plan_corpus, plan_preset
from benchmarks.corpus.projects import load_source_library
from benchmarks.corpus.rng import CorpusRandom
from benchmarks.corpus.thread_writer import LineagePlan, ThreadWriter

_SUMMED_FIELDS = (
    "responses",
    *TOKEN_FIELDS,
    "prompts",
    "tool_calls",
    "commits",
    "records",
    "bytes",
)


def write_corpus(output_directory: Path, scale: float, seed: int, preset: str | None) -> None:
    """Write the transcripts and expected.json. `scale` is ignored if `preset` is set."""
    end_time = time.time() // DAY_SECONDS * DAY_SECONDS
    if preset:
        lineages = plan_preset(output_directory, preset, seed, end_time)
    else:
        lineages = plan_corpus(output_directory, scale, seed, end_time)
    # Consecutive lineages of one project hit the workers' project and source file caches.
    lineages.sort(key=lambda lineage: (lineage.project_index, -lineage.size))
    load_source_library()  # Cached here, so that the forked workers inherit it.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        threads = [thread for entries in pool.map(_write_lineage, lineages) for thread in entries]
    threads.sort(key=lambda thread: thread["path"])
    expected_json = json.dumps(_build_expected_results(threads), indent=1)
    (output_directory / "expected.json").write_text(expected_json + "\n", "utf-8")


def _write_lineage(lineage: LineagePlan) -> list[JsonObject]:
    """Write every file of `lineage`, and return their entries for expected.json."""
    rng = CorpusRandom(lineage.key)
    is_claude = lineage.agent == "claude"
    writer_type = ClaudeWriter if is_claude else CodexWriter
    child_kind = "continuation" if is_claude else "fork"

    # A larger lineage starts sooner, so that it has time to finish before `end_time`.
    reserved_seconds = min(HISTORY_SECONDS // 2, lineage.size // MEGABYTE * 5 * HOUR_SECONDS)
    last_start_day = (HISTORY_SECONDS - DAY_SECONDS - reserved_seconds) // DAY_SECONDS
    midnight = lineage.end_time - HISTORY_SECONDS + rng.randrange(last_start_day + 1) * DAY_SECONDS
    start_time = midnight + rng.triangular(7, 22, 13) * HOUR_SECONDS

    entries: list[JsonObject] = []
    parent: ThreadWriter | None = None
    for plan in lineage.chain:
        kind = "session" if parent is None else child_kind
        writer = writer_type(lineage, plan, rng, start_time=start_time, parent=parent, kind=kind)
        writer.generate_conversation()
        # The parent is saved after its child, because Claude Code records the continuation in it.
        if parent:
            entries += parent.save_transcript()
        parent = writer
        pause_seconds = min(rng.lognormvariate(8.5, 1.5), (lineage.end_time - writer.now) / 4)
        start_time = writer.now + pause_seconds
    if parent:
        entries += parent.save_transcript()
    return entries


def _build_expected_results(threads: list[JsonObject]) -> JsonObject:
    """Return the content of expected.json. Removes the `needles` key from each of `threads`."""
    totals: JsonObject = {}
    for agent in AGENTS:
        agent_threads = [thread for thread in threads if thread["agent"] == agent]
        totals[agent] = {
            "threads": len(agent_threads),
            "subagents": sum(thread["kind"] == "subagent" for thread in agent_threads),
            "lineages": len({thread["lineage_id"] for thread in agent_threads}),
            **{name: sum(thread[name] for thread in agent_threads) for name in _SUMMED_FIELDS},
        }
    thread_ids_by_lineage: dict[str, list[str]] = {}
    needles = []
    for thread in threads:
        thread_ids_by_lineage.setdefault(thread["lineage_id"], []).append(thread["id"])
        for location, word in thread.pop("needles").items():
            needles.append(
                {
                    "needle": word,
                    "place": location,
                    "thread_id": thread["id"],
                    "agent": thread["agent"],
                    "lineage_id": thread["lineage_id"],
                    "path": thread["path"],
                }
            )
    return {
        "totals": totals,
        "largest_session": max(threads, key=lambda thread: thread["bytes"])["id"],
        "needles": needles,
        "lineages": thread_ids_by_lineage,
        "threads": threads,
    }
