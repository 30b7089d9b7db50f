"""Histories in a temporary store, built by a normal sync: the demo, and one standalone file."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unspool.core.common.dates import get_now_ms, to_local_datetime
from unspool.core.common.formatting import format_count
from unspool.core.config.paths import Store
from unspool.core.config.settings import Settings, SourceSetting, load_settings
from unspool.core.history.history import History
from unspool.core.model.thread import Thread
from unspool.core.pricing.lookup import prefetch_rates
from unspool.core.readers.registry import AGENTS
from unspool.core.readers.standalone import NotATranscript, identify_transcript
lazy from unspool.core.demo import write_demo

# Listed here so that their prices are looked up while the demo is still being imported and written.
DEMO_MODELS = (
    "claude-opus-5-6",
    "claude-sonnet-5-6",
    "claude-haiku-5-5",
    "gpt-6.1-sol",
    "gpt-5.5",
    "gpt-5.4",
)


@contextmanager
def open_demo_history() -> Iterator[History]:
    """Generate and sync the demo's transcripts in a directory that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="unspool-demo-") as directory_name:
        directory = Path(directory_name)
        prefetch_rates(Store(directory), DEMO_MODELS)
        write_demo(directory, to_local_datetime(get_now_ms()))
        yield _sync_directory(directory, ["claude", "codex"])


@contextmanager
def open_file_history(file: Path) -> Iterator[tuple[History, Thread]]:
    """Sync a copy of the transcript `file` and its side files, and yield its history and thread."""
    with tempfile.TemporaryDirectory(prefix="unspool-file-") as directory_name:
        directory = Path(directory_name)
        agent, relative_path = identify_transcript(file)
        copy = directory / f".{agent}" / relative_path
        copy.parent.mkdir(parents=True)
        shutil.copyfile(file, copy)
        _copy_side_files(file.with_suffix(""), copy.with_suffix(""), AGENTS[agent].side_directories)
        history = _sync_directory(directory, [agent])
        threads = history.stores.get_catalog().threads.values()
        thread = next((thread for thread in threads if Path(thread.path) == copy.resolve()), None)
        if thread is None:
            raise NotATranscript(file)
        yield history, thread


def describe_skipped_lines(history: History) -> str:
    """Return a warning about the lines that could not be parsed, or "" if there are none.

    A temporary store is deleted on exit, so `unspool check` cannot report them later.
    """
    rows = history.sql.execute_query("SELECT line, reason FROM problems ORDER BY line").rows
    if not rows:
        return ""
    line_number, reason = rows[0]
    line_count = format_count(len(rows), "line")
    return f"{line_count} could not be read, the first being line {line_number}: {reason}"


def _sync_directory(directory: Path, agents: list[str]) -> History:
    """Sync `directory/.AGENT` for each of `agents`, using only the user's keys and prices."""
    user_settings = load_settings()
    settings = Settings(
        sources=[SourceSetting(agent, str(directory / f".{agent}")) for agent in agents],
        default_sources=False,
        keys=user_settings.keys,
        prices=user_settings.prices,
    )
    history = History(directory / "store", settings)
    history.sync.run_sync()
    return history


def _copy_side_files(source: Path, destination: Path, subdirectory_names: Iterable[str]) -> None:
    """Copy the regular files in the named subdirectories of `source` to `destination`.

    Symbolic links are skipped: a transcript from someone else must not expose other local files.
    """
    if source.is_symlink():
        return
    for name in subdirectory_names:
        if (source / name).is_symlink():
            continue
        for parent, _, file_names in (source / name).walk():
            for file_name in file_names:
                file = parent / file_name
                if file.is_file(follow_symlinks=False):
                    copy = destination / file.relative_to(source)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, copy)
