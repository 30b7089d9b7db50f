"""Tests of agent detection, and of the lists of agents in messages."""

import json

import pytest

from tests.support.clock import START
from tests.support.turns import save_example_turn
from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.readers import registry
from unspool.core.readers.standalone import NotATranscript, identify_transcript


def detect_agent_names(root):
    return {agent.name for agent in registry.detect_agents(root)}


@pytest.mark.parametrize("is_reversed", [False, True])
def test_directory_detection_does_not_depend_on_registry_order(is_reversed, tmp_path, monkeypatch):
    if is_reversed:
        monkeypatch.setattr(registry, "AGENTS", dict(reversed(registry.AGENTS.items())))
    save_example_turn(ClaudeSession(tmp_path, "/p", START))
    (tmp_path / "sessions").mkdir()  # Claude Code also has a directory with this name.
    assert detect_agent_names(tmp_path) == {"claude"}
    save_example_turn(CodexSession(tmp_path, "/p", START))
    assert detect_agent_names(tmp_path) == {"claude", "codex"}


def test_directory_without_sessions_is_detected_only_if_unambiguous(tmp_path):
    assert detect_agent_names(tmp_path) == set()
    (tmp_path / "projects").mkdir()
    assert detect_agent_names(tmp_path) == {"claude"}
    (tmp_path / "sessions").mkdir()
    assert detect_agent_names(tmp_path) == set()


@pytest.mark.parametrize(
    "record",
    [
        {"type": "session", "version": 3, "id": "1"},
        {"type": "session.start", "data": {}},
        {"type": "user", "uuid": "1", "message": {"role": "user", "parts": []}},
        {"type": ["user"]},
    ],
)
def test_record_of_unsupported_agent_is_not_identified(record, tmp_path):
    (tmp_path / "x.jsonl").write_text(json.dumps(record))
    with pytest.raises(NotATranscript, match="not a transcript of Claude Code"):
        identify_transcript(tmp_path / "x.jsonl")


def test_transcript_that_starts_with_unknown_record_type_is_identified(claude):
    session = save_example_turn(claude())
    session.path.write_text('{"type": "future-type"}\n' + session.path.read_text())
    assert identify_transcript(session.path)[0] == "claude"


def test_file_in_two_formats_is_rejected(claude, codex, tmp_path):
    sessions = [save_example_turn(codex()), save_example_turn(claude())]
    (tmp_path / "x.jsonl").write_text("".join(session.path.read_text() for session in sessions))
    with pytest.raises(NotATranscript, match="claude and codex"):
        identify_transcript(tmp_path / "x.jsonl")


def test_display_names_are_joined_with_conjunction():
    agents = [registry.AGENTS[name] for name in ("claude", "codex", "opencode")]
    assert registry.format_display_names(agents) == "Claude Code, Codex and OpenCode"
    assert registry.format_display_names(agents[:1], conjunction="or") == "Claude Code"
