"""A session's plain summary, which needs no model."""


def test_short_session_is_included_in_full(claude, cli, shop):
    session = claude().add_prompt("Fix\nthe build").add_shell_call("make", "No rule", 2)
    session.add_edit_call("Makefile", "a", "b").add_answer("Fixed.").save_transcripts()
    assert cli("summary", "latest").out == (
        f"Session {session.id}\n"
        "shop · main · 2026-03-02 09:00 to 2026-03-02 09:00\n"
        "\nConversation:\nUser: Fix the build\nAssistant: Fixed.\n"
        "\nTool calls:\n- Shell make (exit 2)\n- Edit Makefile\n"
        "\nChanged files:\n- Makefile\n"
    )


def test_fork_includes_inherited_messages_but_not_calls(claude, cli):
    parent = claude().add_prompt("Fix the build").add_shell_call("make", "ok")
    parent.add_answer("Fixed.").save_transcripts()
    fork = parent.create_fork().add_prompt("Announce it").add_answer("It builds.")
    fork.save_transcripts()
    assert cli("summary", fork.id).out.endswith(
        f"After 1 turn of {parent.id}\n\nConversation:\n"
        "User: Fix the build\nAssistant: Fixed.\n"
        "User: /branch\nUser: Announce it\nAssistant: It builds.\n"
    )


def test_long_session_fits_any_budget_with_every_section(history, claude):
    session = claude()
    for step in range(60):
        session.add_prompt(f"Step {step}. " + "word " * 400)
        session.add_write_call(f"src/file_{step}.py", "x")
        session.add_answer(f"Did {step}. " + "more " * 300)
    session.save_transcripts()
    history.sync.run_sync()
    thread = history.sessions.resolve_thread(session.id)
    for max_tokens in (100, 101, 150, 333, 500, 2000, 8000):
        text = history.projects.build_summary(thread, max_tokens)
        assert len(text) <= 4 * max_tokens
        for part in ("User: Step 0.", "messages cut]", "Tool calls:", "Changed files:", "- src/f"):
            assert part in text, (max_tokens, part)

    # At the largest budget, only the limits of each section apply.
    assert "Did 59." in text
    assert len(text) > 28_000
    assert (text.count("- Write"), text.count("\n- src/")) == (20, 10)
    assert max(map(len, text.splitlines())) == len("Assistant: ") + 1000


def test_latest_defaults_to_current_project(claude, shop, cli):
    shop_session = claude(str(shop)).add_prompt("Hello").save_transcripts()
    api_session = claude("/work/api").add_prompt("Hello").save_transcripts()
    assert cli.run_json("summary", "latest")["thread_id"] == shop_session.id
    assert cli.run_json("summary", "latest", "--project", "api")["thread_id"] == api_session.id
