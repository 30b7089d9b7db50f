"""The schema and the loader of the user's optional settings file.

Field names are the documented TOML keys. msgspec appends the location in the file to the message of
a `ValueError` from `__post_init__`.
"""

import os
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from unspool.core.config.paths import get_settings_path
from unspool.core.errors import BadInput
from unspool.core.readers.registry import AGENTS

# The name of an environment variable. The pattern rejects most secrets that are pasted by mistake.
VariableName = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w{0,63}$")]
Dollars = Annotated[float, Meta(ge=0, le=1_000_000)]
PositiveInt = Annotated[int, Meta(ge=1, le=10**9)]


def _validate_path(path: str | None) -> None:
    """Reject control characters, which usually come from a Windows path in double quotes."""
    if path and min(path) < " ":
        raise ValueError(
            f"the path {path!r} has a control character; put backslashes in 'single quotes'"
        )


class SourceSetting(Struct, forbid_unknown_fields=True):
    """A `[[sources]]` entry: an agent's directory, launcher profiles, an archive or a target."""

    agent: str = ""
    path: str | None = None
    profiles: str | None = None
    archive: str | None = None
    target: str | None = None
    mirror: bool = False  # delete a log locally when it is deleted from the target

    def __post_init__(self) -> None:
        self.agent = self.agent.strip().lower()
        if sum(map(bool, (self.path, self.profiles, self.archive, self.target))) != 1:
            raise ValueError("a source needs either `path`, `profiles`, `archive` or `target`")
        if (self.archive or self.target) and self.agent:
            raise ValueError("an `archive` or `target` includes all agents; remove `agent`")
        if (self.path or self.profiles) and self.agent not in AGENTS:
            raise ValueError(f"unknown agent {self.agent!r}; expected one of {', '.join(AGENTS)}")
        _validate_path(self.directory)

    @property
    def directory(self) -> str | None:
        """The directory to read, or None for a target."""
        return self.path or self.profiles or self.archive


class TargetSetting(Struct, forbid_unknown_fields=True):
    """A `[[targets]]` entry: a DuckDB file or MotherDuck database that syncs publish to."""

    name: str
    duckdb: str | None = None
    motherduck: str | None = None
    token_variable: VariableName | None = None
    blobs: bool = True
    mask: bool = True

    def __post_init__(self) -> None:
        if bool(self.duckdb) == bool(self.motherduck):
            raise ValueError("a target needs either `duckdb` or `motherduck`")
        _validate_path(self.duckdb)
        if self.motherduck:
            self.motherduck = self.motherduck.removeprefix("md:")
            # Extra text could be a token, so it is rejected and left out of the message.
            if not re.fullmatch(r"\w[\w-]{0,62}", self.motherduck):
                raise ValueError(
                    "invalid MotherDuck target; expected md:DATABASE, with its token in a variable"
                )

    @property
    def address(self) -> str:
        """The string that DuckDB attaches: a file path or `md:DATABASE`."""
        return self.duckdb or f"md:{self.motherduck}"

    def __str__(self) -> str:
        return self.name


class RetentionSetting(Struct, forbid_unknown_fields=True):
    """The `[retention]` table: the thresholds of `unspool prune`."""

    prune_after_days: Annotated[int, Meta(ge=0)] | Literal["never"] = 90
    min_history_days: Annotated[int, Meta(ge=0)] = 365
    min_store_mb: Annotated[int, Meta(ge=0)] = 800


class PriceSetting(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A `[[prices]]` entry, in dollars per million tokens. The last matching entry applies."""

    model: str
    same_as: str | None = None
    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    speed: str | None = None
    since: date | None = None
    above: Annotated[int, Meta(ge=0, le=10**12)] | None = None  # context tokens

    def __post_init__(self) -> None:
        if self.same_as:
            _model, _same_as, *other_values = msgspec.structs.astuple(self)
            if any(value is not None for value in other_values):
                raise ValueError("a price with `same_as` accepts no other key than `model`")
        elif self.input is None or self.output is None:
            raise ValueError("a price needs `input` and `output`, or `same_as`")


class CaptureSetting(Struct, forbid_unknown_fields=True, frozen=True):
    """The `[capture]` table: the facts to extract. It does not affect what is archived."""

    file_events: bool = True
    corrections: bool = True
    skills: tuple[str, ...] = ("*",)
    programs: tuple[str, ...] = ("*",)


class ModelSetting(Struct, forbid_unknown_fields=True):
    """The `[model]` table: an OpenAI-compatible endpoint and the limits on its use."""

    url: Annotated[str, Meta(pattern="^https?://.")] | None = None
    name: str | None = None
    key_variable: VariableName | None = None
    automatic: bool = False  # whether the explorer processes the summary queue in the background
    mask: bool = True
    daily_budget_usd: Dollars = 1.0
    daily_unpriced_tokens: PositiveInt = 500_000
    cooldown_minutes: Annotated[int, Meta(ge=0, le=10**6)] = 30
    pass_size: PositiveInt = 20
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60
    call_tokens: Annotated[int, Meta(ge=1000, le=10**7)] | None = None
    reply_tokens: PositiveInt | None = None


class Settings(Struct, forbid_unknown_fields=True):
    """The contents of config.toml."""

    sources: list[SourceSetting] = []
    default_sources: bool = True
    window_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    retention: RetentionSetting = msgspec.field(default_factory=RetentionSetting)
    prices: list[PriceSetting] = []
    price_url: Annotated[str, Meta(pattern="^https?://")] | None = None
    report_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    correction_patterns: list[str] = []
    capture: CaptureSetting = CaptureSetting()
    quick_tags: Annotated[list[str], Meta(max_length=9)] = msgspec.field(
        default_factory=lambda: ["star", "reviewed", "todo"]
    )
    keys: dict[str, str] = {}
    model: ModelSetting | None = None
    targets: list[TargetSetting] = []

    def __post_init__(self) -> None:
        target_names = set()
        for target in self.targets:
            if target.name in target_names:
                raise ValueError(f"two targets have the same name {target.name!r}; rename one")
            target_names.add(target.name)
        for source in self.sources:
            if source.target is not None and source.target not in target_names:
                raise ValueError(
                    f"a source names the target {source.target!r}, which is not defined; "
                    "add it to [[targets]]"
                )

    def resolve_target(self, name_or_address: str) -> TargetSetting:
        """Return the configured target for `name_or_address`, or parse it as a path or md:NAME."""
        path = os.path.abspath(os.path.expanduser(name_or_address))
        for target in self.targets:
            if name_or_address in (target.name, target.address) or path == target.duckdb:
                return target
        try:
            if name_or_address.startswith(("md:", "motherduck:")):
                return TargetSetting(name_or_address, motherduck=name_or_address.partition(":")[2])
            if re.search(r"[./\\]", name_or_address):
                return TargetSetting(name_or_address, duckdb=path)
        except ValueError as error:
            raise BadInput(str(error)) from None
        target_names = ", ".join(target.name for target in self.targets) or "none"
        raise BadInput(
            f"unknown target {name_or_address!r}; expected a path, md:DATABASE or a configured "
            f"target ({target_names})"
        )

    def compile_correction_patterns(self) -> tuple[list[re.Pattern[str]], list[str]]:
        """Return the valid `correction_patterns` compiled, and a warning for each invalid one."""
        compiled_patterns = []
        warnings = []
        for pattern in self.correction_patterns:
            try:
                compiled_patterns.append(re.compile(pattern, re.IGNORECASE))
            except (re.error, OverflowError, RecursionError) as error:
                warnings.append(f"the correction pattern {pattern!r} is skipped: {error}")
        return compiled_patterns, warnings


def read_toml[T](path: Path, struct_type: type[T]) -> T:
    """Decode and validate the TOML file `path` as `struct_type`, or raise `BadInput`."""
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=struct_type)
    except UnicodeDecodeError:
        raise BadInput(f"cannot read {path}: it is not UTF-8; save it in that encoding") from None
    except (msgspec.DecodeError, OSError, RecursionError) as error:
        raise BadInput(f"cannot read {path}: {error}") from None


def load_settings(path: Path | None = None) -> Settings:
    """Load the settings file at `path` or at the default path. A missing file gives the defaults.

    Relative paths in it are resolved against its directory, not against the working directory.
    """
    path = path or get_settings_path()
    if not path.exists():
        return Settings()
    settings = read_toml(path, Settings)
    for source in settings.sources:
        source.path = _to_absolute_path(source.path, path.parent)
        source.profiles = _to_absolute_path(source.profiles, path.parent)
        source.archive = _to_absolute_path(source.archive, path.parent)
    for target in settings.targets:
        target.duckdb = _to_absolute_path(target.duckdb, path.parent)
    return settings


def _to_absolute_path(path: str | None, base_directory: Path) -> str | None:
    if not path:
        return path
    return os.path.abspath(base_directory / os.path.expanduser(path))
