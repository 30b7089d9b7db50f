"""Repositories are located correctly, and read without running any program that they configure."""

import os
import subprocess
from functools import partial

import pytest

from tests.support.repositories import GIT, Checkout, create_stub_directory, needs_git, write_script
from unspool.core.git import process
from unspool.core.git.repository import (
    Repository,
    RepositoryFinder,
    find_main_checkout,
    find_main_repository,
)

pytestmark = needs_git


@pytest.fixture
def shop(home):
    return Checkout(home / "shop")


def run_all_queries(checkout, sha):
    """Return the results of a query for `sha`, a query for all commits, and a status query."""
    repository = Repository(str(checkout.root))
    return (
        repository.fetch_commits([sha]),
        repository.fetch_commits_between(0, 2**42, include_rewritten=True),
        repository.fetch_status(),
    )


# Each `configure_` function makes `checkout` run `script` under plain git.


def configure_hook(checkout, script):
    write_script(checkout.root / ".git/hooks/post-index-change", str(script))


def configure_setting(key, checkout, script):
    checkout.run_git("config", key, str(script))
    checkout.run_git("config", "filter.x=y.required", str(key.startswith("filter")))


def configure_signature_check(checkout, script):
    headers, _, message = checkout.run_git("cat-file", "commit", "HEAD").partition("\n\n")
    signature = "gpgsig -----BEGIN PGP SIGNATURE-----\n \n x\n -----END PGP SIGNATURE-----"
    signed_commit = f"{headers}\n{signature}\n\n{message}\n"
    sha = checkout.run_git("hash-object", "-w", "-t", "commit", "--stdin", stdin_text=signed_commit)
    checkout.run_git("update-ref", "HEAD", sha)
    checkout.run_git("config", "log.showSignature", "true")
    checkout.run_git("config", "gpg.program", str(script))


def configure_submodule_filter(checkout, script):
    submodule = Checkout(checkout.root / "inner")
    submodule.write_file(".gitattributes", "* filter=inner\n")
    sha = submodule.commit_all("In")
    checkout.run_git("update-index", "--add", "--cacheinfo", f"160000,{sha},inner")
    submodule.run_git("config", "filter.inner.clean", str(script))
    os.utime(submodule.root / ".gitattributes", (1, 1))


def configure_lazy_fetch(checkout, script):
    checkout.run_git("config", "core.repositoryFormatVersion", "1")
    checkout.run_git("config", "extensions.partialClone", "origin")
    checkout.run_git("config", "remote.origin.url", f"ext::{script}")
    checkout.run_git("config", "protocol.ext.allow", "always")
    tree = checkout.run_git("rev-parse", "HEAD^{tree}")
    (checkout.root / ".git/objects" / tree[:2] / tree[2:]).unlink()


@pytest.mark.parametrize(
    ("configure", "trigger_command"),
    [
        pytest.param(configure_hook, "status", id="hook"),
        pytest.param(configure_signature_check, "log", id="signature"),
        pytest.param(configure_submodule_filter, "status", id="submodule"),
        pytest.param(configure_lazy_fetch, "log --name-only", id="lazy fetch"),
        pytest.param(partial(configure_setting, "core.fsmonitor"), "status", id="fsmonitor"),
        pytest.param(partial(configure_setting, "filter.x=y.clean"), "status", id="clean"),
        pytest.param(partial(configure_setting, "filter.x=y.process"), "status", id="process"),
        pytest.param(partial(configure_setting, "diff.x.textconv"), "log -p", id="textconv"),
        pytest.param(partial(configure_setting, "diff.external"), "log -p --ext-diff", id="diff"),
        # Git starts a pager only on a terminal, so no command triggers it.
        pytest.param(partial(configure_setting, "core.pager"), None, id="pager"),
    ],
)
def test_queries_run_no_configured_program(shop, home, configure, trigger_command):
    shop.write_file(".gitattributes", "*.py filter=x=y diff=x\n")
    shop.write_file("a.py")
    shop.commit_all("Start")
    shop.write_file("new.txt")
    marker_file = home / "script-ran"
    configure(shop, write_script(home / "script", f"touch {marker_file}; exit 1"))
    os.utime(shop.root / "a.py", (1, 1))
    sha = shop.run_git("rev-parse", "HEAD")
    index_content = (shop.root / ".git/index").read_bytes()

    commits, all_commits, status = run_all_queries(shop, sha)

    assert not marker_file.exists()
    assert (shop.root / ".git/index").read_bytes() == index_content
    if configure is not configure_lazy_fetch:
        assert [commit.sha for commit in commits] == [sha]
        assert commits[0] in all_commits
        assert status == {"new.txt": "??"}
    if trigger_command:  # the control: plain git does run the script
        command = [GIT, "-C", shop.root, *trigger_command.split()]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        assert marker_file.exists()


def test_status_works_while_index_is_locked(shop):
    shop.write_file("a.py")
    (shop.root / ".git/index.lock").touch()
    assert Repository(str(shop.root)).fetch_status() == {"a.py": "??"}


def test_queries_return_nothing_after_timeout(shop, home, monkeypatch):
    write_script(create_stub_directory(home, monkeypatch) / "git", "exec sleep 30")
    monkeypatch.setattr(process, "TIMEOUT_SECONDS", 0.05)
    assert run_all_queries(shop, "abc1234") == ([], [], None)


def test_program_is_not_looked_up_in_working_directory(home, monkeypatch):
    write_script(home / "gh", "echo output")
    monkeypatch.chdir(home)
    monkeypatch.setenv("PATH", ".")
    assert process.capture_output("gh", [], {}) is None


def test_linked_worktree_is_own_checkout_and_maps_to_main_checkout(shop, home):
    shop.commit_all("Start")
    worktree = home / "feature"
    shop.run_git("worktree", "add", "-q", str(worktree))
    directory = str(worktree / "deleted" / "src")
    assert RepositoryFinder().find_repository(directory) == Repository(str(worktree))
    assert find_main_checkout(directory) == str(shop.root.resolve() / "deleted" / "src")
    assert find_main_repository(directory) == shop.root.resolve()
    assert find_main_checkout(str(shop.root / "src")) is None


def test_submodule_is_own_checkout_inside_main_repository(shop):
    shop.write_file("vendor/.git", "gitdir: ../.git/modules/vendor\n")
    directory = str(shop.root / "vendor")
    assert RepositoryFinder().find_repository(directory) == Repository(directory)
    assert find_main_checkout(directory) is None
    assert find_main_repository(directory) == shop.root


@pytest.mark.parametrize("directory", [None, "", "relative", "/nul\0byte"])
def test_invalid_directory_has_no_repository(shop, monkeypatch, directory):
    monkeypatch.chdir(shop.root)
    assert RepositoryFinder().find_repository(directory) is None
