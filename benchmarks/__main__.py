"""Time unspool on a generated history, and compare it with the peer tools that are on PATH.

Time an installed copy (`pip install . psutil`), because an editable one may compile at start-up.
The benchmarks modify the corpus and then restore it: they append to the largest session and move
the agents' directories. Peers run under `unshare`, without network access.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.corpus.generate import write_corpus
from benchmarks.corpus.presets import PRESETS
from benchmarks.goals import measure_goals
from benchmarks.harness import Corpus, Harness
from benchmarks.interfaces import SUITES

_SUITE_NAMES = ["goals", *SUITES]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--corpus", type=Path, help="directory of the corpus; it is generated if it does not exist"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="corpus size; 1 is about 2.1 GB")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shape", choices=PRESETS, help="an extreme history; replaces --scale")
    parser.add_argument("--store", type=Path, help="directory of the store, which is not deleted")
    parser.add_argument(
        "--executable",
        default="unspool",
        metavar="PATH",
        help="the unspool executable to time (default: the one on PATH)",
    )
    parser.add_argument(
        "--baseline",
        metavar="PATH",
        help="another unspool executable, timed alternately for a second column of the goals",
    )
    parser.add_argument(
        "--rounds", type=int, default=1, help="repeat the goals, and report the medians"
    )
    parser.add_argument("--no-peers", action="store_true", help="do not run the peer tools")
    parser.add_argument(
        "--time", nargs="+", choices=[*_SUITE_NAMES, "all"], default=["goals"], help="suites to run"
    )
    arguments = parser.parse_args()
    if "all" in arguments.time:
        arguments.time = _SUITE_NAMES
    for executable in (arguments.executable, arguments.baseline):
        if executable and not shutil.which(executable):
            parser.error(f"cannot run {executable!r}: not found; expected an unspool executable")
    if arguments.rounds < 1:
        parser.error(f"invalid --rounds {arguments.rounds}; expected 1 or more")
    if "goals" in arguments.time and arguments.store and arguments.store.exists():
        parser.error(f"cannot time a first run: --store {arguments.store} exists; use a new path")
    return arguments


def main() -> None:
    """Generate or load the corpus, and print the tables of the selected suites."""
    arguments = _parse_arguments()
    with tempfile.TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        corpus_directory = (arguments.corpus or temporary_directory / "corpus").resolve()
        if not corpus_directory.exists():
            write_corpus(corpus_directory, arguments.scale, arguments.seed, preset=arguments.shape)
        corpus = Corpus(corpus_directory)
        harness = Harness(
            corpus, arguments.executable, home=temporary_directory / "home", store=arguments.store
        )
        baseline = None
        if arguments.baseline:
            baseline = Harness(corpus, arguments.baseline, home=temporary_directory / "baseline")
        for name in arguments.time:
            if name == "goals":
                measure_goals(
                    harness, baseline, arguments.rounds, with_peers=not arguments.no_peers
                )
            else:
                SUITES[name](harness)


if __name__ == "__main__":
    main()
