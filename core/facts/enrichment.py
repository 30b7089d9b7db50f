"""Load a session's facts together with the details that only git and gh have."""

from unspool.core.common.dates import get_now_ms
from unspool.core.facts.git_commits import fetch_commit_details, link_writes_to_commits
from unspool.core.facts.github import fetch_pull_request_details
from unspool.core.facts.query import FactSnapshot
from unspool.core.facts.session_facts import SessionFacts, load_session_facts
from unspool.core.facts.types import IS_WRITE, FileEvent
from unspool.core.facts.uncommitted import load_uncommitted_files
from unspool.core.sessions.catalog import Session


def load_enriched_facts(snapshot: FactSnapshot, session: Session, host_id: str) -> SessionFacts:
    """Run git and gh for `session`, then return its facts. `host_id` identifies this machine."""
    condition = snapshot.build_thread_condition(session.threads)
    fetch_commit_details(snapshot, condition)
    writes = snapshot.load_facts(FileEvent, f"{IS_WRITE} AND {condition}")
    link_writes_to_commits(snapshot, writes)
    fetch_pull_request_details(snapshot, condition)
    facts = load_session_facts(snapshot, session)
    facts.uncommitted = load_uncommitted_files(snapshot, session.threads, host_id)
    facts.checked_at = get_now_ms()
    return facts
