"""Skills are extracted from slash commands, tool calls and injected context."""

from tests.support.extraction import extract_rows


def test_skills_are_filtered_by_capture_globs(claude):
    session = claude().add_prompt("Go").add_slash_command("model", "opus")
    session.add_tool_call("Skill", {"skill": "ll:plan", "args": "BUG-1"})
    assert extract_rows(session, "skills", "name arguments via") == [
        ("model", "opus", "slash"),
        ("ll:plan", "BUG-1", "tool"),
    ]
    assert extract_rows(session, "skills", "name", skills=("ll:*",)) == [("ll:plan",)]


def test_codex_skill_loaded_for_prompt_is_a_mention(codex):
    session = codex().add_prompt("$review this")
    content = [{"type": "input_text", "text": "<skill>\n<name>review</name>\nSteps</skill>"}]
    message = {"type": "message", "role": "user", "content": content}
    session.records.append({"type": "response_item", "payload": message})
    assert extract_rows(session, "skills", "name via") == [("review", "mention")]
