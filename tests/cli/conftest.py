"""Histories that the tests of the command line and the servers share."""

from types import SimpleNamespace

import pytest


@pytest.fixture
def threads(claude, codex):
    """Write a `parent` and its `fork` in the project shop, and a later session in `blog`."""
    parent = claude().add_prompt("Fix the [bold]cart[/bold]").add_thinking("Private musing")
    parent.add_shell_call("pytest -q", "first line\n1 failed", 1)
    parent.add_edit_call("cart.py", "old", "new")
    parent.add_answer("Fixed in `cart.py`").add_title("Cart")
    fork = parent.create_fork().add_prompt("No, use Decimal")
    fork.add_shell_call("ruff check", "ok").add_answer("Done")
    blog = codex("/home/dev/blog").add_prompt("Write a post").add_answer("Written")
    for session in (parent, fork, blog):
        session.save_transcripts()
    return SimpleNamespace(parent=parent, fork=fork, blog=blog)


@pytest.fixture
def project_sessions(claude, codex, shop):
    """Write a session in the `current` directory's project, and a later one in an `other`."""
    current = claude(str(shop)).add_prompt("Fix the importer")
    current.add_shell_call("pytest", "1 failed in 1s", 1)
    current.add_edit_call("load.py", "a", "b").add_answer("Fixed.")
    current.add_prompt("No, that's wrong.").add_commit_call("Fix it")
    current.add_shell_call("gh pr create", "https://github.com/dev/shop/pull/41")
    other = codex("/work/api").add_prompt("Fix the exporter").add_answer("Fixed.")
    return SimpleNamespace(current=current.save_transcripts(), other=other.save_transcripts())
