"""The resolution of session ids and project names."""

import pytest

from unspool.core.errors import BadInput, NoSuchSession


@pytest.fixture
def sessions(claude, history, home):
    """One synced session in each of the projects `shop` and `shipping`, in that order."""
    (home / "shop").mkdir()
    shop = claude(str(home / "shop")).add_prompt("A").add_answer("Ok").save_transcripts()
    shipping = claude("/srv/shipping").add_prompt("B").add_answer("Ok").save_transcripts()
    history.sync.run_sync()
    return shop, shipping


def test_id_prefix_ignores_case_and_must_not_be_empty(sessions, history):
    shop, _ = sessions
    assert history.sessions.resolve_thread(shop.id[:8].upper()).id == shop.id
    with pytest.raises(NoSuchSession):
        history.sessions.resolve_thread("")


def test_latest_prefers_project_of_current_directory(sessions, history, home, monkeypatch):
    shop, shipping = sessions
    monkeypatch.chdir(home)
    assert history.sessions.resolve_thread("latest").id == shipping.id
    monkeypatch.chdir(home / "shop")
    assert history.sessions.resolve_thread("latest").id == shop.id
    assert [session.id for session in history.search.list_sessions("session:latest")] == [shop.id]
    assert history.sessions.resolve_thread("latest", project="shipping").id == shipping.id


def test_latest_works_in_deleted_directory(sessions, history, home, monkeypatch):
    _, shipping = sessions
    monkeypatch.chdir(home / "shop")
    (home / "shop").rmdir()
    assert history.sessions.resolve_thread("latest").id == shipping.id


def test_project_name_must_match_exactly_one_project(sessions, history):
    assert history.sessions.resolve_project("ship").path == "/srv/shipping"
    with pytest.raises(BadInput, match="'sh' is ambiguous"):
        history.sessions.resolve_project("sh")
    with pytest.raises(BadInput, match=r"unknown project 'srv'.* shipping, shop"):
        history.sessions.resolve_project("srv")
