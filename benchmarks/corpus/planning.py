"""Decide which files a corpus has: their sizes, lineages, projects and needles."""

import math
from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus.constants import MEGABYTE, NEEDLE_LOCATIONS
from benchmarks.corpus.presets import PRESETS
from benchmarks.corpus.projects import PROJECT_NAMES
from benchmarks.corpus.rng import CorpusRandom
from benchmarks.corpus.thread_writer import FilePlan, LineagePlan

_NORMALISATION_PASSES = 8
# The fraction of sessions that extend another session, and the size at which a chain ends.
_CHAIN_LIMITS_BY_AGENT = {"claude": (0.18, 60 * MEGABYTE), "codex": (0.08, 5 * MEGABYTE)}


def plan_corpus(
    output_directory: Path, scale: float, seed: int, end_time: float
) -> list[LineagePlan]:
    """Plan a realistic history of `scale` times 2.1 GB that ends at the Unix time `end_time`."""
    rng = CorpusRandom(f"{seed}/plan")
    giant = FilePlan(int(110 * MEGABYTE * min(1.0, max(scale, 0.01) * 2.5)))
    plans_by_agent = _plan_files(rng, scale, giant)
    project_indexes = range(max(4, round(len(PROJECT_NAMES) * math.sqrt(scale))))
    lineages: list[LineagePlan] = []
    for agent, (sessions, subagents) in plans_by_agent.items():
        parents = rng.choices(sessions, [plan.size for plan in sessions], k=len(subagents))
        for parent, subagent in zip(parents, subagents, strict=True):
            parent.subagents.append(subagent)
        linked_fraction, max_size = _CHAIN_LIMITS_BY_AGENT[agent]
        chains = list(_group_into_chains(rng, sessions, linked_fraction, max_size))
        _insert_needles(rng, chains, subagents, giant if agent == "claude" else None)
        for chain_index, chain in enumerate(chains):
            lineages.append(
                LineagePlan(
                    agent=agent,
                    key=f"{seed}/{agent}/{chain_index}",
                    seed=seed,
                    project_index=rng.choose_zipf(project_indexes),
                    chain=chain,
                    output_directory=output_directory,
                    end_time=end_time,
                )
            )
    return lineages


def plan_preset(
    output_directory: Path, preset: str, seed: int, end_time: float
) -> list[LineagePlan]:
    """Plan the history that `PRESETS[preset]` describes."""
    rng = CorpusRandom(f"{seed}/plan")
    project_indexes = range(len(PROJECT_NAMES))
    return [
        LineagePlan(
            agent=agent,
            key=f"{seed}/{agent}/{chain_index}",
            seed=seed,
            project_index=rng.choose_zipf(project_indexes),
            chain=chain,
            output_directory=output_directory,
            end_time=end_time,
        )
        for chain_index, (agent, chain) in enumerate(PRESETS[preset]())
    ]


def _plan_files(
    rng: CorpusRandom, scale: float, giant: FilePlan
) -> dict[str, tuple[list[FilePlan], list[FilePlan]]]:
    """Map each agent to its session plans and sub-agent plans. `giant` is a Claude Code session."""

    def get_scaled_count(count: int, minimum: int = 1) -> int:
        return max(minimum, round(count * scale))

    claude_count = get_scaled_count(119, minimum=3) - 1
    claude_sessions = _draw_plans(
        rng,
        count=claude_count,
        mean_size=max(MEGABYTE / 4, (1000 * MEGABYTE * scale - giant.size) / claude_count),
        sigma=1.6,
        max_size=giant.size * 0.6,
    )
    claude_subagents = _draw_plans(
        rng,
        count=get_scaled_count(430),
        mean_size=0.68 * MEGABYTE,
        sigma=0.9,
        max_size=8 * MEGABYTE,
    )
    codex_sessions = _draw_plans(
        rng,
        count=get_scaled_count(191, minimum=3),
        mean_size=4 * MEGABYTE,
        sigma=1.5,
        max_size=max(giant.size * 0.6, 8 * MEGABYTE),
    )
    codex_subagents = _draw_plans(
        rng, count=get_scaled_count(30), mean_size=1.1 * MEGABYTE, sigma=0.8, max_size=8 * MEGABYTE
    )
    return {
        "claude": ([giant, *claude_sessions], claude_subagents),
        "codex": (codex_sessions, codex_subagents),
    }


def _draw_plans(
    rng: CorpusRandom, count: int, mean_size: float, sigma: float, max_size: float
) -> list[FilePlan]:
    """Return `count` plans with log-normal sizes, scaled to `mean_size` and cut to `max_size`."""
    sizes = [rng.lognormvariate(0, sigma) for _ in range(count)]
    # Clamping lowers the mean, so scaling and clamping are repeated.
    for _ in range(_NORMALISATION_PASSES):
        factor = mean_size * count / sum(sizes)
        sizes = [min(size * factor, max_size) for size in sizes]
    return [FilePlan(int(size)) for size in sizes]


def _group_into_chains(
    rng: CorpusRandom, plans: list[FilePlan], linked_fraction: float, max_size: int
) -> Iterator[list[FilePlan]]:
    """Yield chains in which about `linked_fraction` of `plans` copy and extend a smaller plan."""
    remaining = sorted(plans, key=lambda plan: plan.size)
    link_count = max(1, round(len(plans) * linked_fraction))
    while remaining:
        # The first chain starts with the smallest plan, so that even a tiny corpus has a link.
        first_index = 0 if len(remaining) == len(plans) else rng.randrange(len(remaining))
        chain = [remaining.pop(first_index)]
        while (
            link_count and chain[-1].size < max_size and (len(chain) == 1 or rng.draw_boolean(0.3))
        ):
            min_size = chain[-1].size * 1.3
            candidates = [index for index, plan in enumerate(remaining) if plan.size > min_size]
            if not candidates:
                break
            chain.append(remaining.pop(rng.choice(candidates)))
            link_count -= 1
        yield chain


def _insert_needles(
    rng: CorpusRandom,
    chains: list[list[FilePlan]],
    subagents: list[FilePlan],
    giant: FilePlan | None,
) -> None:
    """Assign unique words to locations that no later file copies and no parent quotes."""
    last_plans = [chain[-1] for chain in chains]
    targets = [(rng.sample(last_plans, 1)[0], location) for location in NEEDLE_LOCATIONS * 2]
    targets += [(rng.choice(subagents), location) for location in ("assistant", "tool_output")]
    if giant:
        targets += [(giant, "prompt"), (giant, "tool_output")]
    for plan, location in targets:
        word = "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(5))
        plan.needles[location] = f"zq{word}"
