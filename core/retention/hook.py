"""Install and remove the hook that runs a sync whenever Claude Code starts a session."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from unspool.core.common.files import create_private_directories, write_temporary_file
from unspool.core.config.paths import Store, get_data_directory, get_settings_path
from unspool.core.config.settings import Settings
from unspool.core.config.sources import list_source_roots
from unspool.core.errors import UnspoolError
from unspool.core.readers.claude import hook
from unspool.core.readers.claude.agent import ClaudeAgent

# Installed hooks are recognized by these suffixes, so they must never change.
# -P keeps the modules of the user's project off the import path. The streams are redirected because
# Claude Code waits until all three are closed, and adds the output to the model's context.
_SYNC_SUFFIX = "-P -m unspool.cli sync </dev/null >/dev/null 2>&1 &"
_DIGEST_SUFFIX = "-P -m unspool.cli context --hook </dev/null 2>/dev/null || true"


class HookChange(Struct):
    """The result of `set_hook`. The field names are keys of `unspool setup --json`."""

    settings_file: str
    command: str
    installed: bool
    changed: bool


def is_hook_missing(settings: Settings) -> bool:
    """Return whether Claude Code has no working hook, and one could be installed."""
    try:
        path = hook.get_settings_path()
        if not path.parent.is_dir() or not _is_claude_source(settings):
            return False
        # The interpreter of a hook may no longer exist, as after a change of installer.
        commands = _list_unspool_commands(_read_settings_text(path))
        return not any(os.path.exists(_parse_interpreter_path(command)) for command in commands)
    except OSError, ValueError, RuntimeError:
        return False


def set_hook(
    store: Store, settings: Settings, *, installed: bool, dry_run: bool, digest: bool | None = None
) -> HookChange:
    """Install the hook in Claude Code's settings, or remove it if `installed` is false.

    With `digest`, the hook also prints the project's digest. None takes that choice from the
    existing hook.
    """
    path = hook.get_settings_path()
    if installed and not _is_claude_source(settings):
        raise UnspoolError(
            f"cannot install the hook: {path.parent} is not one of unspool's sources; "
            "add it to the settings first"
        )
    with _translate_settings_errors(path):
        original_text = _read_settings_text(path)
        existing_commands = _list_unspool_commands(original_text)
        if digest is None:
            digest = any(existing.endswith(_DIGEST_SUFFIX) for existing in existing_commands)
        command = _build_command(store, digest)
        expected_commands = [command] if installed else []
        text = original_text
        if existing_commands != expected_commands:
            for existing in existing_commands:
                text = hook.remove_hook_command(text, existing)
            if installed:
                text = hook.add_hook_command(text, command)
        is_changed = text != original_text
        if is_changed and not dry_run:
            _write_settings_text(Path(os.path.realpath(path)), text)
    return HookChange(str(path), command, installed=installed, changed=is_changed)


def _is_claude_source(settings: Settings) -> bool:
    """Return whether a sync with `settings` reads Claude Code's directory."""
    root = Path(os.path.realpath(ClaudeAgent().get_default_root()))
    return (ClaudeAgent.name, root) in list_source_roots(settings)


def _build_command(store: Store, digest: bool) -> str:
    """Return a shell command that works in any directory, with any PATH and environment."""
    variables = {}
    if os.environ.get("UNSPOOL_HOME") or store.home != get_data_directory():
        variables["UNSPOOL_HOME"] = str(store.home)
    if os.environ.get("UNSPOOL_CONFIG"):
        variables["UNSPOOL_CONFIG"] = str(get_settings_path().absolute())
    if host_id := os.environ.get("UNSPOOL_HOST_ID"):
        variables["UNSPOOL_HOST_ID"] = host_id
    assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items())
    interpreter = shlex.quote(sys.executable)
    if digest:
        return f"{assignments}{interpreter} {_DIGEST_SUFFIX}"
    return f"{assignments}nohup {interpreter} {_SYNC_SUFFIX}"


def _list_unspool_commands(settings_text: str) -> list[str]:
    commands = hook.list_hook_commands(settings_text)
    return [command for command in commands if command.endswith((_SYNC_SUFFIX, _DIGEST_SUFFIX))]


def _parse_interpreter_path(command: str) -> str:
    words = shlex.split(command.removesuffix(_SYNC_SUFFIX).removesuffix(_DIGEST_SUFFIX))
    return words[-1] if words else ""


@contextmanager
def _translate_settings_errors(path: Path) -> Iterator[None]:
    """Re-raise a failure to read, parse or write the file `path` as `UnspoolError`."""
    try:
        yield
    except (OSError, ValueError) as error:
        if isinstance(error, UnicodeDecodeError):
            reason = "it is not UTF-8"
        else:
            reason = getattr(error, "strerror", None) or str(error)
        raise UnspoolError(f"cannot edit {path}: {reason}; the file is unchanged") from error


def _read_settings_text(path: Path) -> str:
    """Return the text of `path` with its line endings and byte order mark, or an empty object."""
    text = path.read_bytes().decode() if path.exists() else ""
    return text if text.strip("\ufeff \t\r\n") else "{}\n"


def _write_settings_text(path: Path, text: str) -> None:
    """Replace the file `path` atomically, preserving its mode."""
    create_private_directories(path.parent)
    with write_temporary_file(path.parent, [text.encode()]) as temporary_path:
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
