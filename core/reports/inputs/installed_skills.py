"""List the skills and custom commands on this machine that a model is allowed to invoke."""

import re
from pathlib import Path

from msgspec import Struct

from unspool.core.common.front_matter import split_front_matter
from unspool.core.common.stop_words import SKILL_STOP_WORDS
from unspool.core.readers.registry import AGENTS
from unspool.core.reports.context import ReportContext

_SKILL_GLOB = "skills/*/SKILL.md"
_COMMAND_GLOB = "commands/*.md"
_MAX_FRONT_MATTER_CHARACTERS = 8000
_FRONT_MATTER_KEYS = ("name", "description", "disable-model-invocation")
_KEYWORD_PATTERN = re.compile(r"[a-z]{4,}")


class InstalledSkill(Struct):
    """A row of the table `installed_skills`."""

    name: str
    agent: str
    project_path: str | None  # None if it is available in all projects
    path: str
    keywords: list[str]  # from its description


def list_installed_skills(context: ReportContext) -> list[InstalledSkill]:
    """Read the skills in the agent directories and projects of the report's threads."""
    skills = []
    for (agent, directory), project_path in _find_skill_directories(context).items():
        for path in _list_files(directory, _SKILL_GLOB) + _list_files(directory, _COMMAND_GLOB):
            fields = _read_front_matter(path)
            if fields.get("disable-model-invocation", "").lower() in ("true", "yes"):
                continue
            default_name = path.parent.name if path.stem == "SKILL" else path.name
            words = _KEYWORD_PATTERN.findall(fields.get("description", "").lower())
            skill = InstalledSkill(
                name=(fields.get("name") or default_name).removesuffix(".md"),
                agent=agent,
                project_path=project_path,
                path=str(path),
                keywords=sorted(set(words) - SKILL_STOP_WORDS),
            )
            skills.append(skill)
    return skills


def _find_skill_directories(context: ReportContext) -> dict[tuple[str, Path], str | None]:
    """Map each (agent, directory) to the project that its skills apply to, or to None for all."""
    threads = [thread for thread in context.threads if not thread.subagent]
    directories: dict[tuple[str, Path], str | None] = {}
    for agent, project_path in {(thread.agent, thread.project_path) for thread in threads}:
        project_root = Path(project_path)
        if not project_root.is_absolute():
            continue
        directories[agent, project_root / AGENTS[agent].project_directory] = project_path
        # A plugin has its skills in the project root, where `commands` alone could be anything.
        if _list_files(project_root, _SKILL_GLOB):
            directories[agent, project_root] = project_path
    sources = context.catalog.manifest.sources
    for thread in threads:
        directories[thread.agent, Path(sources[thread.source_id].root)] = None
    return directories


def _list_files(directory: Path, pattern: str) -> list[Path]:
    try:
        return [path for path in sorted(directory.glob(pattern)) if path.is_file()]
    except OSError, ValueError:
        return []


def _read_front_matter(path: Path) -> dict[str, str]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_FRONT_MATTER_CHARACTERS)
    except OSError:
        return {}
    fields = split_front_matter(text, _FRONT_MATTER_KEYS)[0]
    return {key: str(value) for key, value in fields.items()}
