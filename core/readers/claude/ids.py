"""Thread ids of Claude Code's sub-agents."""

SUBAGENT_FILE_PREFIX = "agent-"
# Old clients used shorter ids, which recur in other sessions.
MIN_UNIQUE_ID_LENGTH = 16

_SESSION_SEPARATOR = "@"


def get_subagent_id(agent_id: str, session_id: str | None) -> str:
    """Return a sub-agent's thread id: `agent_id`, qualified with `session_id` if it is short."""
    if len(agent_id) >= MIN_UNIQUE_ID_LENGTH:
        return agent_id
    return f"{agent_id}{_SESSION_SEPARATOR}{session_id}"


def split_subagent_id(thread_id: str) -> tuple[str, str]:
    """Return the agent id and the session id in `thread_id`. The session id can be empty."""
    agent_id, _, session_id = thread_id.partition(_SESSION_SEPARATOR)
    return agent_id, session_id
