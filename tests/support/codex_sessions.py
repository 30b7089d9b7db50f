"""Rollouts as old versions of Codex write them."""

TURN_EVENTS = ("task_started", "task_complete")


def save_without_turn_ids(session, version="0.98.0"):
    """Save the legacy rollout `session` as written by a client `version` that has no turn ids."""
    session.records[:] = [
        record for record in session.records if record["payload"].get("type") not in TURN_EVENTS
    ]
    for record in session.records:
        record["payload"].pop("turn_id", None)
    session.records[0]["payload"]["cli_version"] = version
    return session.save_transcripts()
