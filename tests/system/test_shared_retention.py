"""The effect of one machine's forget, prune and restore on targets and other machines."""

import shutil

import pytest

from tests.support.retention import find_files_containing
from tests.support.secrets import API_KEY
from tests.support.targets import add_turn, dump_target_bytes, query_target

PRUNE_SETTINGS = "[retention]\nmin_history_days = 0\nmin_store_mb = 0\n"


def build_target_settings(target, options=""):
    return f"[[targets]]\nname = 'team'\nduckdb = '{target}'\n{options}\n"


def build_pull_settings(target, options=""):
    return f"{build_target_settings(target)}[[sources]]\ntarget = 'team'\n{options}"


def build_source_settings(transport, source_machine, target):
    """Return settings that read `source_machine` through its archive, or else through `target`."""
    if transport == "archive":
        return f"[[sources]]\narchive = '{source_machine.store}'"
    return build_pull_settings(target)


def write_named_session(machine, name):
    return (
        machine.create_codex_session()
        .add_prompt("Go")
        .add_answer("Ok.")
        .add_title(name)
        .save_transcripts()
    )


def query_titles(target):
    return sorted(title for (title,) in query_target(target, "SELECT title FROM threads"))


@pytest.mark.parametrize("is_configured", [True, False])
def test_forget_publishes_nothing_new(machine_a, target, is_configured):
    shared = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    if is_configured:
        machine_a.configure(build_target_settings(target))
    add_turn(shared, "walrus")
    machine_a("tag", shared.id, "about=walrus")
    before = target.read_bytes()
    unpublished = add_turn(machine_a.create_claude_session(), "beta")
    assert "copy from" not in machine_a("forget", unpublished.id, "--yes").out
    assert target.read_bytes() == before


@pytest.mark.parametrize(
    ("is_configured", "has_new_name", "title"),
    [(True, True, "Kept"), (False, False, "Kept"), (False, True, "Go")],
)
def test_forget_republishes_or_deletes_name_index(
    machine_a, target, is_configured, has_new_name, title
):
    forgotten = write_named_session(machine_a, "walrus")
    write_named_session(machine_a, "Kept")
    machine_a.publish(target)
    if is_configured:
        machine_a.configure(build_target_settings(target))
    if has_new_name:
        write_named_session(machine_a, "private")
    machine_a("forget", forgotten.id, "--yes")
    assert query_titles(target) == [title]
    assert b"walrus" not in dump_target_bytes(target)
    assert is_configured or b"private" not in dump_target_bytes(target)
    assert machine_a("--db", target, "check").status == 0


def test_sync_retries_withdrawal_from_unreachable_target(machine_a, target):
    forgotten = add_turn(machine_a.create_claude_session(), "walrus")
    retained = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    moved_target = target.rename(f"{target}.away")
    assert "tries again" in machine_a("forget", forgotten.id, "--yes").err
    assert machine_a("sync").status == 0
    moved_target.rename(target)
    add_turn(retained, "private")
    machine_a("sync")
    assert query_target(target, "SELECT text FROM prompts") == [("Do alpha",)]
    assert b"walrus" not in dump_target_bytes(target)


def test_forget_removes_own_tag_on_remote_session(machine_a, machine_b, target):
    session = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    machine_b.configure(build_pull_settings(target))
    machine_b("sync")
    machine_b("tag", session.id, "about=walrus")
    machine_b("sync")
    assert b"walrus" in target.read_bytes()
    machine_b("forget", session.id, "--yes")
    assert b"walrus" not in dump_target_bytes(target)


def test_host_id_is_recovered_from_archive(machine_a, target, monkeypatch):
    forgotten = add_turn(machine_a.create_claude_session(), "walrus")
    cli = machine_a.activate()
    monkeypatch.delenv("UNSPOOL_HOST_ID")
    machine_a.configure(build_target_settings(target))
    cli("sync")
    (machine_a.store / "host-id").unlink()
    shutil.rmtree(machine_a.store / "cache")
    cli("forget", forgotten.id, "--yes")
    assert b"walrus" not in dump_target_bytes(target)


@pytest.mark.parametrize("transport", ["archive", "blobs = true", "blobs = false"])
def test_forgotten_name_is_not_pulled_from_other_machine(machine_a, machine_b, target, transport):
    forgotten = write_named_session(machine_a, "walrus")
    machine_a.configure("" if transport == "archive" else build_target_settings(target, transport))
    machine_a("sync")
    machine_b.configure(build_source_settings(transport, machine_a, target))
    machine_b("sync")
    machine_b("forget", forgotten.id, "--yes")
    for name in ("First", "Second"):
        write_named_session(machine_a, name)
        machine_a("sync")
        machine_b("sync")
        assert find_files_containing(machine_b.store, "walrus") == []
    assert sorted(session["title"] for session in machine_b.run_json("sessions")) == [
        "First",
        "Second",
    ]


def test_mirror_removes_name_of_withdrawn_session(machine_a, machine_b, target):
    forgotten = write_named_session(machine_a, "walrus")
    write_named_session(machine_a, "Kept")
    machine_a.publish(target)
    machine_b.configure(build_pull_settings(target, "mirror = true"))
    machine_b("sync")
    machine_a("forget", forgotten.id, "--yes")
    machine_b("sync")
    assert find_files_containing(machine_b.store, "walrus") == []
    assert [session["title"] for session in machine_b.run_json("sessions")] == ["Kept"]


def write_large_session(machine):
    session = (
        machine.create_claude_session()
        .add_prompt("Go")
        .add_read_call("a.py", "walrus\n" * 500)
        .add_answer("Ok.")
        .save_transcripts()
    )
    return session, session.path.read_bytes()


@pytest.mark.parametrize("transport", ["archive", "target"])
def test_prune_does_not_affect_other_copies(machine_a, machine_b, target, transport):
    session, content = write_large_session(machine_a)
    machine_a.configure(PRUNE_SETTINGS + build_target_settings(target))
    machine_a("sync")
    machine_b.configure(build_source_settings(transport, machine_a, target))
    machine_b("sync")
    session.path.unlink()
    assert machine_a.run_json("prune", "--yes")["files"] == 1
    machine_a("sync")
    machine_b("sync")
    assert machine_b.run_json("search", "walrus")
    assert machine_b.run_json("--db", target, "search", "walrus")
    [path] = machine_b.run_json("restore", session.id)["written"]
    assert (machine_b.home / path).read_bytes() == content


@pytest.mark.parametrize("transport", ["archive", "target"])
def test_pruned_remote_session_is_not_restorable(machine_a, machine_b, target, transport):
    session, _ = write_large_session(machine_a)
    machine_a.configure(PRUNE_SETTINGS)
    machine_a("sync")
    session.path.unlink()
    machine_a("prune", "--yes")
    machine_a.publish(target)
    machine_b.configure(build_source_settings(transport, machine_a, target))
    machine_b("sync")
    assert "was pruned" in machine_b("restore", session.id).err


def test_restore_warns_that_pulled_copy_is_masked(machine_a, machine_b, target):
    secret = (
        machine_a.create_claude_session()
        .add_prompt(f"Use {API_KEY}")
        .add_answer("Ok.")
        .save_transcripts()
    )
    plain = add_turn(machine_a.create_claude_session(), "alpha")
    machine_a.publish(target)
    machine_b.configure(build_pull_settings(target))
    machine_b("sync")
    assert "has [masked]" in machine_b("restore", secret.id).err
    assert machine_b("restore", plain.id).err == ""


def test_pruned_session_is_not_replaced_by_its_masked_copy(machine_a, target):
    session = (
        machine_a.create_claude_session()
        .add_prompt(f"Use {API_KEY}")
        .add_read_call("a.py", "walrus\n" * 500)
        .add_answer("Ok.")
        .save_transcripts()
    )
    machine_a.configure(PRUNE_SETTINGS + build_pull_settings(target))
    machine_a("sync")
    session.path.unlink()
    machine_a("prune", "--yes")
    machine_a("sync")
    assert machine_a.run_json("sql", "SELECT text FROM prompts", "--raw") == [
        {"text": f"Use {API_KEY}"}
    ]
    assert query_target(target, "SELECT gone FROM threads") == [(True,)]
    assert machine_a.run_json("--db", target, "search", "walrus")
    assert not machine_a.publish(target)["wrote"]


@pytest.mark.parametrize("copy_kind", ["pruned", "without blobs", "relayed"])
def test_incomplete_copy_does_not_replace_complete_one(
    machine_a, machine_b, machine, target, copy_kind
):
    session, content = write_large_session(machine_a)
    machine_a.configure(PRUNE_SETTINGS + build_target_settings(target))
    machine_a("sync")
    machine_b.configure(build_pull_settings(target))
    machine_b("sync")
    if copy_kind != "without blobs":
        session.path.unlink()
        machine_a("prune", "--yes")
    if copy_kind == "relayed":
        c = machine("c")
        c.configure(f"[[sources]]\narchive = '{machine_a.store}'")
        c("sync")
        machine_b.configure(f"[[sources]]\narchive = '{c.store}'")
    else:
        machine_a.configure(build_target_settings(target, "blobs = false"))
        machine_a("sync")
    if copy_kind == "pruned":
        machine_a.configure(build_target_settings(target))
        machine_a("sync")
    machine_b("sync")
    [path] = machine_b.run_json("restore", session.id)["written"]
    assert (machine_b.home / path).read_bytes() == content


def test_unmasked_log_extended_remotely_is_deleted_from_target(machine_a, machine_b, target):
    session = (
        machine_a.create_claude_session()
        .add_prompt(f"Use {API_KEY}")
        .add_answer("Ok.")
        .save_transcripts()
    )
    machine_a.publish(target, "--raw")
    before = session.path.read_bytes()
    machine_b.copy_from(add_turn(session, "private").path, machine_a)
    session.path.write_bytes(before)
    machine_b("sync")
    machine_a.configure(f"[[sources]]\narchive = '{machine_b.store}'")
    machine_a.publish(target)
    assert API_KEY.encode() not in dump_target_bytes(target)
    assert b"private" not in dump_target_bytes(target)
    assert machine_a.run_json("search", "private")
