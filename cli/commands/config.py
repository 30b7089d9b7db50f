"""The `config` and `setup` commands."""

import os
from pathlib import Path

import click
import msgspec

from unspool.cli.invocation import TargetAccess, pass_history, yes_option
from unspool.cli.output import DIM, Output, require_confirmation
from unspool.core.config.example import EXAMPLE_SETTINGS
from unspool.core.config.paths import get_settings_path
from unspool.core.history import History


@click.command()
@click.option("--example", is_flag=True, help="Print only an example settings file.")
@pass_history(sync=False, target_access=TargetAccess.UNSUPPORTED)
def config(history: History, output: Output, example: bool) -> None:
    """Show the paths in use, and an example settings file."""
    if example:
        output.print_premasked(EXAMPLE_SETTINGS)
        return
    paths = {
        "settings": get_settings_path(),
        "home": history.store.home,
        "archive": history.store.archive,
        "annotations": history.store.annotations,
        "database": history.store.public_database,
    }
    sources = history.sync.list_sources()
    archives = [source.archive for source in history.settings.sources if source.archive]
    targets = {target.name: target.address for target in history.settings.targets}
    if output.as_json:
        source_records = [
            {
                "id": source.id,
                "agent": source.agent,
                "root": source.root,
                "exists": os.path.isdir(source.root),
            }
            for source in sources
        ]
        output.print_json(
            {
                **paths,
                "sources": source_records,
                "archives": archives,
                "targets": targets,
                "example": EXAMPLE_SETTINGS,
            }
        )
        return
    rows = [(name, _format_path(path, path.exists())) for name, path in paths.items()]
    rows += [
        (source.id, _format_path(source.root, os.path.isdir(source.root))) for source in sources
    ]
    rows += [("other archive", _format_path(path, os.path.isdir(path))) for path in archives]
    rows += [(f"target {name}", address) for name, address in targets.items()]
    output.print_table(("NAME", "PATH"), rows)
    output.print_line()
    output.print_premasked(EXAMPLE_SETTINGS, DIM)


def _format_path(path: str | Path, exists: bool) -> str:
    return str(path) if exists else f"{path} (missing)"


@click.command()
@click.option("--remove", is_flag=True, help="Remove the hook.")
@click.option(
    "--digest/--no-digest",
    default=None,
    help="Also give each new session a digest of its project's last week.",
)
@yes_option
@pass_history(sync=False, target_access=TargetAccess.UNSUPPORTED)
def setup(history: History, output: Output, remove: bool, digest: bool | None, yes: bool) -> None:
    """Sync in the background whenever Claude Code starts.

    Claude Code deletes transcripts after 30 days. This adds a hook to its settings, so that they
    are archived even if you do not open unspool.
    """
    if remove:
        change = history.retention.remove_hook()
    else:
        if not yes:
            _confirm_hook(history, digest)
        change = history.retention.install_hook(digest=digest)
    if output.as_json:
        output.print_json(msgspec.structs.asdict(change))
        return
    if change.changed:
        status = "Added the hook to" if change.installed else "Removed the hook from"
    else:
        status = "The hook is already in" if change.installed else "The hook is not in"
    output.print_line(f"{status} {change.settings_file}")


def _confirm_hook(history: History, digest: bool | None) -> None:
    """Ask for confirmation if installing the hook would change Claude Code's settings."""
    change = history.retention.install_hook(dry_run=True, digest=digest)
    if change.changed:
        details = [
            f"This adds a session-start hook to {change.settings_file}:",
            f"  {change.command}",
        ]
        require_confirmation(details, "Add it?")
