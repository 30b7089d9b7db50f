"""Enrich pull requests with titles and states from gh. No other fact query uses the network."""

import os

import msgspec
from msgspec import Struct

from unspool.core.cache.enrichments import EnrichmentRow
from unspool.core.common.dates import get_now_ms
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.types import PullRequest
from unspool.core.git.process import capture_output

# The minimum time between two requests for the state of one pull request.
REFRESH_INTERVAL_MS = 15 * 60_000

_MAX_LISTED_PULL_REQUESTS = 300
_NON_INTERACTIVE_ENVIRONMENT = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "NO_COLOR": "1",
}
_IS_IDENTIFIED = "repo IS NOT NULL AND number IS NOT NULL"


class _ListedPullRequest(Struct):
    """One element of the output of `gh pr list --json`."""

    number: int
    title: str
    state: str


def fetch_pull_request_details(snapshot: FactSnapshot, condition: str) -> None:
    """Add titles and states to `snapshot` for the pull requests that match the SQL `condition`.

    gh runs once for each repository, and its result also updates the events of other sessions.
    """
    events = snapshot.load_facts(PullRequest, f"{_IS_IDENTIFIED} AND {condition}")
    for repo in dict.fromkeys(event.repo or "" for event in events if _needs_refresh(event)):
        listed_by_number = _list_pull_requests(repo)
        if listed_by_number is None:
            continue
        repo_events = snapshot.load_facts(
            PullRequest, f"{_IS_IDENTIFIED} AND repo = $repo", repo=repo
        )
        enrichments = {}
        for event in filter(_needs_refresh, repo_events):
            # A pull request that is too old to be listed keeps its previous title and state.
            details = {"title": event.title, "state": event.state}
            if listed := listed_by_number.get(event.number or 0):
                details = {"title": listed.title, "state": listed.state.lower()}
            key = f"pr {repo} {event.number}"
            enrichments[event.log, key] = EnrichmentRow(event.log, key, details, get_now_ms())
        snapshot.add_enrichments(list(enrichments.values()))


def _needs_refresh(event: PullRequest) -> bool:
    """Return whether the state of `event` can have changed, and may be requested from gh."""
    if event.state == "merged":
        return False
    # A URL from a transcript must not select the host that gh sends the user's token to.
    if event.url and event.url.split("/")[2] != os.environ.get("GH_HOST", "github.com"):
        return False
    return event.checked_at is None or abs(get_now_ms() - event.checked_at) > REFRESH_INTERVAL_MS


def _list_pull_requests(repo: str) -> dict[int, _ListedPullRequest] | None:
    """Return the latest pull requests of `repo` by number, or None if gh fails."""
    if repo.count("/") != 1 or ":" in repo or "@" in repo:  # other forms can name a host
        return None
    arguments = ["pr", "list", "--repo", repo, "--state", "all"]
    arguments += ["--limit", str(_MAX_LISTED_PULL_REQUESTS), "--json", "number,title,state"]
    environment = {name: value for name, value in os.environ.items() if name != "GH_FORCE_TTY"}
    output = capture_output("gh", arguments, environment | _NON_INTERACTIVE_ENVIRONMENT)
    try:
        pull_requests = msgspec.json.decode(output or "", type=list[_ListedPullRequest])
    except msgspec.DecodeError:
        return None
    return {pull_request.number: pull_request for pull_request in pull_requests}
