"""The contract that every agent in the registry must fulfil.

The tests that use `recorded_root` need the agent's recording in `$UNSPOOL_TEST_DATA/recorded`.
"""

import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.support.paths import REPOSITORY_ROOT
from unspool.core.readers.base import Reader
from unspool.core.readers.discovery import LogRole, SourceScan, UpdateMode
from unspool.core.readers.pruning import Pruner
from unspool.core.readers.registry import AGENTS, detect_agents, get_reader_type
from unspool.core.readers.standalone import identify_transcript, read_chunks


@pytest.fixture(params=list(AGENTS))
def agent(request):
    return AGENTS[request.param]


@pytest.fixture
def recorded_root(agent, recordings_directory):
    return recordings_directory / "recorded" / agent.name


def discover_logs(agent, root):
    """Return the logs in `root`, and assert that the scan has no warnings."""
    scan = SourceScan(root=str(root), source_id="source", log_names={}, listings={})
    logs = list(agent.discover_logs(scan))
    assert scan.warnings == []
    return logs


def discover_transcripts(agent, root):
    transcripts = [log for log in discover_logs(agent, root) if log.role is LogRole.TRANSCRIPT]
    assert transcripts
    return transcripts


def read_lines(root, log):
    if log.fetch_rows:
        return list(log.fetch_rows(b""))
    return b"".join(read_chunks(root / log.path)).splitlines(keepends=True)


def parse_items(reader, lines):
    """Return the last state of each item that `reader` parses from `lines`, by sequence number."""
    batches = reader.read_batches(lines)
    return {parsed.item.seq: parsed for batch in batches for parsed in batch.parsed_items}


def test_required_attributes_are_valid(agent):
    assert re.fullmatch(r"[a-z]+", agent.name)
    assert agent.display_name
    assert agent.marker_patterns
    assert agent.watch_patterns
    assert isinstance(agent.create_pruner(), Pruner)
    for suffix in agent.fork_title_suffixes:
        assert not re.search(f"{suffix}$", "Fix the cart")


def test_manual_lists_agent(agent):
    manual = (REPOSITORY_ROOT / "docs/sources.md").read_text("utf-8")
    assert f"| {agent.display_name} " in manual
    assert f"${agent.home_variable}" in manual


def test_default_root_is_in_home_directory(agent, home):
    assert agent.get_default_root().is_relative_to(home)


def test_environment_selects_root(agent, tmp_path, monkeypatch):
    root = tmp_path / "moved" / agent.root_subdirectory
    for name, value in agent.get_environment(str(root)).items():
        monkeypatch.setenv(name, value)
    assert agent.get_default_root() == root


def test_resume_command_contains_thread_id(agent):
    for fork in (False, True):
        assert "thread-1" in " ".join(agent.build_resume_command("thread-1", fork=fork))


def test_missing_root_has_no_logs(agent, tmp_path):
    assert discover_logs(agent, tmp_path / "missing") == []


def test_discovery_imports_no_reader(agent):
    program = f"""if True:
        import sys
        from unspool.core.readers.discovery import SourceScan
        from unspool.core.readers.registry import AGENTS
        agent = AGENTS[{agent.name!r}]
        list(agent.discover_logs(SourceScan(str(agent.get_default_root()), "source", {{}}, {{}})))
        print({{"unspool.core.readers.base", "sqlite3"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_reader_survives_malformed_lines(agent):
    reader = agent.get_reader_type(LogRole.TRANSCRIPT)(log=0, name=f"{agent.name}/thread-1")
    batches = list(reader.read_batches([b"{torn\n", b"[]\n", b"{}\n", b'{"type": 7}\n', b"\xff\n"]))
    assert any(batch.problems for batch in batches)


def test_root_is_detected_as_this_agent_only(agent, recorded_root):
    assert detect_agents(recorded_root) == [agent]


def test_discovered_logs_are_valid(agent, recorded_root):
    for log in discover_logs(agent, recorded_root):
        assert log.name.startswith(f"{agent.name}/")
        assert (log.fetch_rows is None) == (log.update_mode is UpdateMode.FILE)
        pickle.dumps(log)  # A sync sends it to a worker process.
        if log.role is not LogRole.SIDE:
            assert issubclass(get_reader_type(log.name, log.role), Reader)


def test_watch_patterns_match_recording(agent, recorded_root):
    assert any(any(recorded_root.glob(pattern)) for pattern in agent.watch_patterns)


def test_transcript_files_are_in_restore_directories(agent, recorded_root):
    for log in discover_transcripts(agent, recorded_root):
        if log.update_mode is UpdateMode.FILE:
            assert Path(log.path).parts[0] in agent.restore_directories


def test_reader_resumed_from_checkpoint_parses_same_items(agent, recorded_root):
    for log in discover_transcripts(agent, recorded_root):
        reader_type = get_reader_type(log.name, log.role)
        lines = read_lines(recorded_root, log)
        uninterrupted = reader_type(log=0, name=log.name)
        expected_items = parse_items(uninterrupted, lines)
        assert uninterrupted.metadata.thread_id
        if not reader_type.resumable:
            continue
        middle = len(lines) // 2
        reader = reader_type(log=0, name=log.name)
        items = parse_items(reader, lines[:middle])
        resumed = msgspec.json.decode(msgspec.json.encode(reader), type=reader_type)
        assert items | parse_items(resumed, lines[middle:]) == expected_items
        assert resumed.metadata == uninterrupted.metadata


def test_checkpoint_with_unknown_field_is_rejected(agent):
    checkpoint = msgspec.json.encode({"log": 0, "name": f"{agent.name}/x", "renamed_field": 1})
    with pytest.raises(msgspec.DecodeError, match="renamed_field"):
        msgspec.json.decode(checkpoint, type=agent.get_reader_type(LogRole.TRANSCRIPT))


def test_standalone_transcript_is_identified_and_discovered(agent, recorded_root, tmp_path):
    if not agent.supports_standalone_files:
        pytest.skip(f"{agent.display_name} has no standalone transcripts")
    for index, log in enumerate(discover_transcripts(agent, recorded_root)):
        agent_name, path = identify_transcript(recorded_root / log.path)
        assert agent_name == agent.name
        root = tmp_path / str(index)
        (root / path).parent.mkdir(parents=True)
        shutil.copyfile(recorded_root / log.path, root / path)
        assert [copy.path for copy in discover_transcripts(agent, root)] == [path]
