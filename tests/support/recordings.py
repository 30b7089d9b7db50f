"""Histories that the real clients wrote, which are in the directory `$UNSPOOL_TEST_DATA`."""

PUBLIC_STORES = [
    "d-kimuson+claude-code-viewer",
    "entireio+cli",
    "entireio+git-sync",
    "ingo-eichhorst+Irrlicht",
    "jnarowski+agentcmd",
    "linchen1987+opencode-project-manager",
    "marot+spotter",
]
STORES = [
    *(f"recorded/{agent}" for agent in ("claude", "codex", "opencode")),
    *(f"public/{name}" for name in PUBLIC_STORES),
]


def install_store(install_history, recordings_directory, name):
    """Copy the recording `name`, one of `STORES`, to the agents' default directories."""
    directory = recordings_directory / name
    if name.startswith("recorded/"):
        return install_history(directory.name, directory)
    if (directory / "opencode").exists():
        return install_history("opencode", directory / "opencode")
    for agent, marker in (("claude", "projects"), ("codex", "sessions")):
        if (directory / marker).exists():
            install_history(agent, directory)
    return None
