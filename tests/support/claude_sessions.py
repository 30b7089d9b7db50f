"""Forks as each version of Claude Code writes them."""

from copy import deepcopy
from datetime import timedelta


def copy_fork_records(version, parent, child):
    """Start `child` with the copy of `parent` that the client `version` writes. Return `child`.

    The version "branch" is the `/branch` command. An unknown version leaves no marks.
    """
    linked_records = deepcopy([record for record in parent.records if "uuid" in record])
    for index, record in enumerate(linked_records):
        producer_id = record.get("session_id") or record["sessionId"]
        retains_session_id = version == "2.1.50" or (version == "2.0.30" and index == 0)
        if not retains_session_id:
            record["sessionId"] = child.id
        if version == "1.0.100":
            record["timestamp"] = (child.clock + timedelta(milliseconds=index)).isoformat()
            record.pop("toolUseResult", None)
        elif version == "2.1.199" and record["type"] == "assistant":
            record["session_id"] = producer_id
        elif version in ("2.1.358", "branch") and record["type"] == "assistant":
            record.setdefault("requestSessionId", parent.id)
        if version == "branch":
            record["forkedFrom"] = {"sessionId": parent.id, "messageUuid": record["uuid"]}
        child.records.append(record)
    child.leaf_uuid = child.records[-1]["uuid"]
    return child
