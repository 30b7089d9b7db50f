"""Sources: the agent directories from which history is read."""

import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
lazy import getpass

from msgspec import Struct
from msgspec.structs import replace

from unspool.core.config.paths import get_data_directory
from unspool.core.config.settings import Settings
from unspool.core.errors import BadInput
from unspool.core.readers.registry import AGENTS, detect_agents

# Separates a remote source's original id from the checksum of `Source.via`.
REMOTE_ID_SEPARATOR = "@"


class Source(Struct, frozen=True):
    """One agent's root directory on one machine. The field names are stored in the archive."""

    id: str
    agent: str
    root: str
    host_id: str
    hostname: str = ""
    user: str = ""
    via: str = ""  # The target or archive directory through which a remote source is read.


def build_source(agent: str, root: Path, host_id: str) -> Source:
    """Return the source for `root`, with an id that is derived from the three arguments."""
    identity = os.fsencode(f"{host_id}\0{root}")
    digest = f"{zlib.crc32(identity):08x}{zlib.crc32(identity[::-1]):08x}"
    return Source(id=f"{agent}-{digest[:12]}", agent=agent, root=str(root), host_id=host_id)


def to_remote_source(source: Source, via: str) -> Source:
    """Return `source` as read through `via`, a target or an archive directory.

    The result has a different id, so that its paths are never treated as local paths.
    """
    original_id = source.id.partition(REMOTE_ID_SEPARATOR)[0]
    remote_id = f"{original_id}{REMOTE_ID_SEPARATOR}{zlib.crc32(os.fsencode(via)):08x}"
    return replace(source, id=re.sub(r"[^\w@-]", "_", remote_id), via=via)


def get_os_user() -> str:
    """Return the login name of the current user, or "unknown"."""
    try:
        return getpass.getuser()
    except OSError:  # A container's user may have no name.
        return "unknown"


def list_source_roots(settings: Settings) -> list[tuple[str, Path]]:
    """Return the agent name and real path of each root to scan, whether or not it exists."""
    roots: list[tuple[str, Path]] = []
    if settings.default_sources:
        roots += [(agent.name, agent.get_default_root()) for agent in AGENTS.values()]
        for agent in AGENTS.values():
            if agent.launcher_name:
                profiles_directory = get_data_directory(agent.launcher_name) / "profiles"
                roots += _iter_profile_roots(agent.name, profiles_directory)
    for setting in settings.sources:
        if setting.path:
            roots.append((setting.agent, Path(setting.path)))
        elif setting.profiles:
            roots += _iter_profile_roots(setting.agent, Path(setting.profiles))
    real_roots = ((agent_name, Path(os.path.realpath(root))) for agent_name, root in roots)
    return list(dict.fromkeys(real_roots))


def _iter_profile_roots(agent_name: str, profiles_directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the agent's root in each subdirectory of `profiles_directory` that is not hidden."""
    if not os.path.isdir(profiles_directory):
        return
    for profile in sorted(profiles_directory.glob("*")):
        if os.path.isdir(profile) and not profile.name.startswith("."):
            yield agent_name, profile / AGENTS[agent_name].profile_subdirectory


def resolve_sources(id_or_path: str, sources: list[Source], host_id: str) -> list[Source]:
    """Return the sources that `id_or_path` selects, or raise `BadInput`.

    These are the `sources` with that root; else a new source on `host_id` for each agent whose
    history is in that directory; else the `sources` whose id starts with `id_or_path`.
    """
    expected = "expected a source id or an agent's directory"
    if not id_or_path.strip():
        raise BadInput(f"--source is empty; {expected}")
    root = Path(os.path.realpath(os.path.expanduser(id_or_path)))
    if root_matches := [source for source in sources if source.root == str(root)]:
        return root_matches
    if agents := detect_agents(root):
        return [build_source(agent.name, root, host_id) for agent in agents]
    if id_matches := [source for source in sources if source.id.startswith(id_or_path)]:
        return id_matches
    raise BadInput(f"unknown source {id_or_path!r}; {expected}")
