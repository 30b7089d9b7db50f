"""The schema and the loader of a project's `.unspool.toml`.

The file comes with a cloned repository and is untrusted, so it only affects reports and patterns.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
lazy import re2

from unspool.core.config.settings import read_toml
from unspool.core.errors import BadInput

PROJECT_SETTINGS_FILE_NAME = ".unspool.toml"

_MAX_FILE_BYTES = 100_000

DigestSection = Literal["files", "issues", "corrections"]
EffortField = Literal["sessions", "days", "turns", "tokens", "cost", "commits", "corrections"]
_DayCount = Annotated[int, Meta(ge=1, le=3650)]
_LineCount = Annotated[int, Meta(ge=0, le=100)]
_Patterns = Annotated[tuple[Annotated[str, Meta(max_length=500)], ...], Meta(max_length=50)]


class DigestSetting(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[digest]` table: the period, sections and size of the project digest."""

    days: _DayCount = 7
    sections: tuple[DigestSection, ...] = ("files", "issues", "corrections")
    files: _LineCount = 10
    issues: _LineCount = 5
    corrections: _LineCount = 5
    max_characters: Annotated[int, Meta(ge=200, le=10_000)] = 1200


class ContextSetting(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[context]` table: the period and content of `unspool context`."""

    days: _DayCount = 30
    lines: _LineCount = 5
    planning_skills: tuple[str, ...] = (
        "plan",
        "confidence-check",
        "format-issue",
        "manage-issue",
        "ready-issue",
        "refine-issue",
    )
    effort_fields: tuple[EffortField, ...] = ("sessions", "days")


class ProjectPatterns(Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """The `[patterns]` table: additional RE2 patterns for corrections and issue ids."""

    corrections: _Patterns = ()
    issues: _Patterns = ()


class ProjectSettings(Struct, forbid_unknown_fields=True, frozen=True):
    """The contents of `.unspool.toml`."""

    digest: DigestSetting = DigestSetting()
    context: ContextSetting = ContextSetting()
    patterns: ProjectPatterns = ProjectPatterns()


def load_project_settings(project_path: str) -> ProjectSettings:
    """Load and validate the settings in `project_path`. A missing file gives the defaults."""
    path = Path(project_path, PROJECT_SETTINGS_FILE_NAME)
    if not os.path.isabs(project_path) or not os.path.isfile(path):
        return ProjectSettings()
    if path.is_symlink() or path.stat().st_size > _MAX_FILE_BYTES:
        raise BadInput(
            f"cannot read {path}: it is a symbolic link or too large; expected a regular file of "
            f"at most {_MAX_FILE_BYTES // 1000} kB"
        )
    settings = read_toml(path, ProjectSettings)
    try:
        compile_project_patterns(settings.patterns.corrections + settings.patterns.issues)
    except BadInput as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    return settings


def compile_project_patterns(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    """Compile `patterns` case-insensitively with RE2, which matches any pattern in linear time."""
    if not patterns:
        return []
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    compiled_patterns = []
    for pattern in patterns:
        try:
            compiled_patterns.append(re2.compile(pattern, options))
        except re2.error as error:
            reason = os.fsdecode(error.args[0])
            raise BadInput(f"the pattern {pattern!r} is not valid in RE2: {reason}") from None
    return compiled_patterns
