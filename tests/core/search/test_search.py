"""Searches on a synced history: the query language, ranking, snippets and suggestions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.queries import search_hits
from unspool.core.annotations.changes import NOTE_KEY, build_subject, build_text_change
from unspool.core.search.query import parse_query

SHA = "9f31c2e4b7a05d68c1e2f3a4b5c6d7e8f9012345"
PASTED_TEXTS = [
    'TypeError: "NoneType" object is not subscriptable (at cart.py:41)',
    "/usr/lib/python3.11/site-packages/requests/api.py",
    "https://example.com/a/b?x=1&y=[2]#top",
    "file:///home/dev/report.html",
    "--no-verify",
    "foo(bar[0])",
    "find . -name '*.pyc' -delete",
    "rm -rf build",
    "model:default is:unset",
    "kind:Deployment before:install",
    "-rw-r--r-- 1 root",
    "a OR",
]


@pytest.fixture
def shop(claude, history):
    """A synced session with one item of each common kind."""
    session = claude().add_prompt("Why is the Café total wrong?").add_thinking("Perhaps rounding.")
    session.add_shell_call(
        "pytest -q tests/test_cart.py", "\x1b[31mFAILED\x1b[0m test_ro\x1b[1munding", 1
    )
    session.add_read_call(
        "shop/cart.py", "def getUserById(id):\n    return HTTPServer.lookup(id)\n"
    )
    session.add_edit_call("shop/cart.py", "round(total)", "quantize(total)")
    session.add_shell_call("git log", f"commit {SHA}\nrelease v2.1.199\n修复购物车的总价问题")
    session.add_answer("Rounding happened twice.").add_title("Basket arithmetic").save_transcripts()
    history.sync.run_sync()
    return session


@pytest.mark.parametrize(
    ("query", "kinds"),
    [
        ("cafe", ["prompt"]),
        ("CAFÉ TOTAL", ["prompt"]),
        ("cafe\u0301", ["prompt"]),
        ("rounding", ["answer", "output", "thinking"]),
        ("roun", ["answer", "edit", "output", "thinking"]),
        ("roun ", []),
        ("rounding twice", ["answer"]),
        ("rounding -twice", ["output", "thinking"]),
        ("cafe OR twice", ["answer", "prompt"]),
        ('"happened twice"', ["answer"]),
        ('"twice happened"', []),
        ("“happened twice”", ["answer"]),
        ("test_rounding", ["output"]),
        ("ById", ["output"]),
        ("byid", ["output"]),
        ("getuserbyid", ["output"]),
        ("user server", ["output"]),
        (f"{SHA[:7]} release", ["output"]),
        (SHA, ["output"]),
        ("2.1.199", ["output"]),
        ("购物车", ["output"]),
        ("购车", []),
        ("arithmetic", ["title"]),
        ("quantize", ["edit"]),
        (r"re:v\d\.\d+\.199", ["output"]),
        (r"re:quant.ze\(", ["edit"]),
        (r"re:caf\w\stotal", ["prompt"]),
        (r"re:the\s[\w-]{4}\Wtotal", ["prompt"]),
        ('re:"twice|wrong"', ["answer", "prompt"]),
        ("re:rounding kind:thinking", ["thinking"]),
        ("kind:command", ["command", "command"]),
        ("KIND:Commands pytest", ["command"]),
        ("rounding kind:answer kind:thinking", ["answer", "thinking"]),
        ("rounding -kind:output", ["answer", "thinking"]),
        ("is:error", ["command", "output"]),
        ("tool:bash rounding", ["output"]),
        ("tool:shell pytest", ["command"]),
        ("file:cart.py total", ["edit"]),
        ("cafe agent:claude project:shop branch:main model:opus", ["prompt"]),
        ("cafe agent:codex", []),
        ("cafe project:blog", []),
        ("cafe after:2026-03-01 before:2026/3/3", ["prompt"]),
        ("cafe after:2026-03-03", []),
        ("cafe before:yesterday", ["prompt"]),
        ("cafe after:7d", []),
        ("cafe kind:", ["prompt"]),
    ],
)
def test_query_matches_expected_kinds(shop, history, query, kinds):
    assert [kind for _, kind in search_hits(history, query)] == kinds


def test_pasted_text_matches_its_source(claude, history):
    session = claude().add_prompt("Go")
    for pasted_text in PASTED_TEXTS:
        session.add_shell_call("run", f"first line\n{pasted_text}\nlast line")
    session.add_shell_call("other", "find build, a name to delete")
    session.add_answer("Done")
    session.save_transcripts()
    history.sync.run_sync()
    for pasted_text in PASTED_TEXTS:
        results = history.search.run_query(pasted_text)
        snippets = [results.get_snippet(hit).text for hit in results.get_top_hits(1)]
        assert any(pasted_text[-12:] in snippet for snippet in snippets), pasted_text


def test_ranking_prefers_messages_and_recent_items(claude, history):
    for _ in range(2):
        newest = claude().add_prompt("the widget broke")
        newest.add_shell_call("ls", "the widget broke")
        newest.add_answer("Ok")
        newest.save_transcripts()
    history.sync.run_sync()
    hits = history.search.run_query("widget").get_top_hits(4)
    assert [hit.kind for hit in hits] == ["prompt", "prompt", "output", "output"]
    assert hits[0].thread.id == newest.id


def test_prefix_matches_and_counts_every_completion(claude, history):
    for _ in range(3):
        session = claude().add_prompt("Go")
        for number in range(120):
            session.add_shell_call("true", f"zone{session.id[:4]}{number}")
        session.add_answer("Ok").save_transcripts()
    history.sync.run_sync()
    results = history.search.run_query("zone")
    assert [group.count for group in results.groups] == [120, 120, 120]
    last = results.groups[-1]
    assert len({results.get_hit(last, index).seq for index in range(120)}) == 120


def test_copied_items_match_once_globally_and_also_in_fork_transcript(claude, codex, history):
    for create_session in (claude, codex):
        parent = create_session().add_prompt("about zeppelins")
        parent.add_shell_call("ls", "hangar")
        parent.add_answer("Ok")
        fork = parent.create_fork().add_prompt("and balloons").add_answer("Fine")
        parent.save_transcripts()
        fork.save_transcripts()
        history.sync.run_sync()
        assert search_hits(history, f"zeppelins session:{fork.id}") == [(parent.id, "prompt")]
        transcript = history.sessions.load_transcript(history.sessions.resolve_thread(fork.id))
        matches = history.search.find_in_transcript(transcript, "hangar")
        assert list(matches.kinds.values()) == ["output"]


def test_snippet_is_line_with_max_matching_terms(claude, history):
    lines = [f"alpha {n}" for n in range(900)]
    lines[700] = "alpha meets Omega here"
    session = claude().add_prompt("Go")
    session.add_shell_call("cat", "\n".join(lines))
    session.add_answer("Ok")
    session.save_transcripts()
    history.sync.run_sync()
    results = history.search.run_query("omega alpha")
    snippet = results.get_snippet(results.get_top_hits(1)[0])
    assert snippet.line == 700
    assert [snippet.text[start:end] for start, end in snippet.spans][:2] == ["alpha", "Omega"]


def test_filters_without_terms_select_sessions(claude, codex, history):
    api = claude("/home/dev/api").add_prompt("a").add_shell_call("false", "", 1).add_answer("b")
    rapid = codex("/home/dev/rapid").add_prompt("a").add_answer("b")
    api.save_transcripts()
    rapid.save_transcripts()
    history.sync.run_sync()
    history.sessions.tag_thread(history.sessions.resolve_thread(rapid.id), ["owner=Web Team"])
    cases = {
        "project:api": [api],
        "project:ap": [rapid, api],
        "-project:api": [rapid],
        "agent:codex": [rapid],
        "session:latest": [rapid],
        "-session:latest": [api],
        "is:error": [api],
        "tag:owner": [rapid],
        'tag:"owner=web team"': [rapid],
        "tag:owner tag:other": [],
    }
    for query, expected in cases.items():
        session_ids = [session.id for session in history.search.list_sessions(query)]
        assert session_ids == [session.id for session in expected], query


def test_completion_offers_filter_names_and_values(shop, history):
    assert history.search.complete_query("cart pro") == ["cart project:"]
    assert history.search.complete_query("project:s") == ["project:shop"]
    assert history.search.complete_query("kind:th") == ["kind:thinking"]
    assert history.search.complete_query("tool:ba") == ["tool:bash"]


def test_typo_is_replaced_by_indexed_word(shop, history):
    assert history.search.find_spelling_suggestion("ruonding twice") == "rounding twice"
    assert history.search.find_spelling_suggestion("rounding") is None


QUERY_FRAGMENTS = [
    *'"“-:*()[]\\ \t\n',
    "OR ",
    "re:",
    "kind:",
    "after:",
    "file:",
    "tool:",
    "is:error",
    "é",
    "中",
]

QUERIES = st.lists(st.sampled_from(QUERY_FRAGMENTS) | st.text(st.characters(), max_size=6)).map(
    "".join
)


@settings(max_examples=400)
@given(QUERIES)
def test_arbitrary_query_does_not_raise(shop, history, text):
    results = history.search.run_query(text)
    assert len(results.get_top_hits(5)) == min(5, results.total)
    for hit in results.get_top_hits(5):
        results.get_snippet(hit)
    assert parse_query(text).text == text.encode(errors="replace").decode()
    history.search.complete_query(text)


def test_snippet_of_read_call_is_its_path(claude, history):
    claude().add_prompt("Go").add_read_call("shop/cart.py", "total = 0\n").save_transcripts()
    history.sync.run_sync()
    results = history.search.run_query("kind:call cart")
    assert results.get_snippet(results.get_top_hits(1)[0]).text.endswith("shop/cart.py")


def test_project_filter_ignores_accents(history, claude):
    session = claude("/work/Café").add_prompt("Hello").save_transcripts()
    history.sync.run_sync()
    assert search_hits(history, "hello project:cafe") == [(session.id, "prompt")]


def test_note_is_searchable_after_sync(history, claude):
    session = claude("/work/Café").add_prompt("Hello").save_transcripts()
    history.sync.run_sync()
    subject = build_subject(history.sessions.resolve_thread(session.id))
    history.stores.write_annotations([build_text_change(subject, NOTE_KEY, "Ask the walrus")])
    history.sync.run_sync()
    assert search_hits(history, "walrus project:cafe") == [(session.id, "note")]


def test_full_sha_matches_its_abbreviation(claude, history):
    session = claude().add_prompt("Go")
    session.add_shell_call("git commit", "[main 039dfc5] A\n039dfc6")
    session.save_transcripts()
    history.sync.run_sync()
    results = history.search.run_query("039dfc5" + "0" * 33)
    assert results.get_snippet(results.get_top_hits(1)[0]).spans == [(6, 13)]
