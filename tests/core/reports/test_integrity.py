"""The integrity checks, `unspool check`, and the manual's lists of views and checks."""

import json
import re
import shutil

import duckdb
import pytest

from tests.support.paths import DOCS_DIRECTORY
from tests.support.queries import query_rows
from tests.support.recordings import STORES, install_store
from tests.support.store_comparison import assert_items_are_consistent, get_failed_checks
from unspool.core.demo.builder import TokenUsage
from unspool.core.reports.integrity import run_integrity_checks

CORRUPTION_SQL_BY_CHECK = {
    "wrong-schema-version": "UPDATE raw.sources SET cache_version = 0",
    "rows-without-source": "DELETE FROM raw.sources",
    "sources-without-provenance": "UPDATE raw.sources SET hostname = ''",
    "threads-without-lineage": "UPDATE raw.threads SET lineage_id = '' WHERE depth = 1",
    "children-before-parents": "UPDATE raw.threads SET started = 1 WHERE depth = 1",
    "unknown-lines": "INSERT INTO raw.problems SELECT log, 1, 'x' FROM raw.shown_logs LIMIT 1",
    "repeated-responses": "INSERT INTO raw.responses FROM raw.responses WHERE NOT copied LIMIT 1",
    "responses-without-turn": "UPDATE raw.responses SET turn = 99",
    "items-with-missing-turn": "UPDATE raw.items SET turn = 99",
    "turns-without-thread": "DELETE FROM raw.threads WHERE depth = 1",
    "blobs-without-item": "DELETE FROM raw.items WHERE kind = 'tool'",
}


def get_nonzero_counts(history):
    return {check.name: check.value for check in history.reports.run_checks() if check.value != 0}


def list_failed_checks(connection):
    return [check for check in run_integrity_checks(connection) if not check.passed]


@pytest.fixture
def cache_copy(claude, history, tmp_path):
    """Sync a forked session with a large output, and open a writable copy of the cache."""
    session = claude().add_prompt("Go").add_shell_call("make", "x\n" * 20_000)
    session.add_answer("Done").save_transcripts()
    session.create_fork().add_prompt("Again").add_answer("Done").save_transcripts()
    history.sync.run_sync()
    path = shutil.copyfile(history.store.public_database, tmp_path / "copy.duckdb")
    with duckdb.connect(path) as connection:
        yield connection


def test_each_required_check_detects_its_corruption(cache_copy, history):
    checks = history.reports.run_checks()
    assert len(checks) == 24
    assert all(check.passed for check in checks)
    assert {check.name for check in checks if check.must_be_zero} == set(CORRUPTION_SQL_BY_CHECK)
    for name, corruption_sql in CORRUPTION_SQL_BY_CHECK.items():
        cache_copy.execute(f"BEGIN; {corruption_sql}")
        assert [check.name for check in list_failed_checks(cache_copy)] == [name]
        cache_copy.rollback()


def test_check_with_sql_error_fails_without_value(cache_copy):
    cache_copy.execute("DROP TABLE raw.counters")
    checks = list_failed_checks(cache_copy)
    assert [check.name for check in checks] == ["counter-decreases", "usage-differs-from-counter"]
    assert all(check.value is None and "counters" in check.error for check in checks)


def test_informational_checks_count_claude_anomalies(claude, history):
    session = claude().add_prompt("Go").add_shell_call("make").add_answer("Done")
    fork = session.create_fork().add_prompt("Again").add_answer("Done")
    usage = session.usage + fork.usage
    session.add_prompt("More").add_answer("Not in the fork")
    for thread, tokens in (
        (fork, usage.cache_read_tokens + usage.cache_write_tokens),
        (session, 9),
    ):
        counts = {"opus": {"cacheReadInputTokens": tokens}}
        thread.records.append({"type": "cost-state", "modelUsage": counts})
    unrelated = claude().add_prompt("Go").add_shell_call("make")
    unrelated.records[-1:] = [
        {"type": "continued-in", "continuedInSessionId": name} for name in (fork.id, "unseen")
    ]
    for thread in (session, fork, unrelated, claude().add_slash_command("model")):
        thread.save_transcripts()
    history.sync.run_sync()
    assert get_nonzero_counts(history) == {
        "children-before-parents": 1,
        "copied-responses": 2,
        "cost-snapshots-disagree": 2,  # `unrelated` has replaced the fork's parent
        "edges-with-missing-end": 1,
        "empty-threads": 1,
        "lineages-of-several-sessions": 1,
        "sessions-without-marker": 2,
        "several-predecessors": 1,
        "unfinished-tool-calls": 1,
    }
    unrelated.records[-2:] = [{"type": "mode"}]
    unrelated.save_transcripts()
    history.sync.run_sync()
    assert get_nonzero_counts(history)["cost-snapshots-disagree"] == 1


def test_informational_checks_count_codex_anomalies(codex, history, home, cli):
    session = codex(legacy=True).add_prompt("Go").add_shell_call("make").add_answer("Done")
    session.total_usage = TokenUsage()
    session.add_prompt("Again").add_answer("Done").save_transcripts()
    cli("sync", "--source", shutil.copytree(home / ".codex", home / "backup"))
    history.sync.run_sync()
    assert get_nonzero_counts(history) == {
        "counter-decreases": 1,
        "responses-in-several-sources": 3,
        "usage-differs-from-counter": 1,
        "usage-from-counters": 3,
    }


def test_check_command_fails_and_locates_unknown_line(claude, cli):
    assert cli("check").out.endswith("24 checks, none failed.\n")
    session = claude().add_prompt("Go")
    session.records.insert(1, {"type": "telemetry"})
    session.save_transcripts()
    text_result = cli("check")
    json_result = cli("check", "--json")
    assert (text_result.status, json_result.status) == (1, 1)
    assert re.search(r"FAILED +unknown-lines +1 ", text_result.out)
    assert f"file={session.path}  line=2" in text_result.out
    checks = json.loads(json_result.out)
    failed = [(check["name"], check["value"]) for check in checks if not check["passed"]]
    assert failed == [("unknown-lines", 1)]


@pytest.mark.parametrize("store", STORES)
def test_recorded_stores_pass_all_checks(store, recordings_directory, install_history, history):
    install_store(install_history, recordings_directory, store)
    history.sync.run_sync()
    assert get_failed_checks(history) == {}
    assert_items_are_consistent(history)


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_recorded_tasks_rewinds_and_compactions_match_expected_counts(
    agent, recordings_directory, install_history, history
):
    install_history(agent, recordings_directory / "recorded" / agent)
    history.sync.run_sync()
    expected = json.loads(
        (recordings_directory / "recorded" / f"{agent}.expected.json").read_text("utf-8")
    )
    sources_by_key = {
        "delegated_prompts": "items WHERE kind = 'task' AND origin = 'own'",
        "compactions": "events WHERE kind = 'compaction'",
        "rewinds": "events WHERE kind = 'rewind'",
    }
    for name, source in sources_by_key.items():
        if name in expected["threads"][0]:
            expected_counts = {
                thread["id"]: thread[name] for thread in expected["threads"] if thread[name]
            }
            query = f"SELECT thread_id, count(*) FROM {source} GROUP BY 1"
            assert dict(query_rows(history, query)) == expected_counts
    if "prompts" in expected:
        undone_prompts_sql = """
            SELECT p.text FROM prompts p JOIN items i ON i.id = p.item_id
            JOIN turns t ON t.id = i.turn_id AND t.thread_id = p.thread_id WHERE t.undone
        """
        assert set(query_rows(history, undone_prompts_sql)) == {
            (prompt["text"],) for prompt in expected["prompts"] if prompt["undone"]
        }
    assert "projection-differs" not in get_nonzero_counts(history)


def test_manual_lists_every_view_and_column(cli):
    documented = {}
    for section in (DOCS_DIRECTORY / "sql.md").read_text("utf-8").split("\n### ")[1:]:
        view_name = section.split("\n")[0].strip("`")
        documented[view_name] = re.findall(r"(?m)^\| `(\w+)` \| (\S+) \| \S", section)
    assert documented == {
        view["name"]: [(column["name"], column["type"]) for column in view["columns"]]
        for view in cli.run_json("schema")
    }


def test_manual_lists_every_check(cli):
    manual = (DOCS_DIRECTORY / "sources.md").read_text("utf-8")
    names = [check["name"] for check in cli.run_json("check")]
    assert [name for name in names if f"`{name}`" not in manual] == []
