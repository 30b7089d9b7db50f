"""Generate keys.md and commands.md from the code. Run by `make docs`."""

from collections.abc import Iterator
from pathlib import Path

import click

from unspool.cli.main import cli
from unspool.tui import keys

_KEYS_INTRODUCTION = """\
# Keys

`?` shows the keys of the current screen. To rebind an action, list its name and keys in the
[settings](sources.md#settings):

```toml
[keys]
copy = "y,ctrl+y"
next_turn = "right_curly_bracket"
```
"""

_COMMANDS_INTRODUCTION = """\
# Commands

ID is any unique prefix of a session's id, or `latest`. Without a terminal, `unspool` with no
arguments lists the sessions. The exit status is 1 for a failure and 2 for invalid usage.

Secrets are [masked](secrets.md) when the output is not a terminal, unless you pass `--raw`.

| Variable | Meaning |
|---|---|
| `UNSPOOL_HOME` | The directory of the [stores](retention.md#the-stores) |
| `UNSPOOL_CONFIG` | The [settings](sources.md#settings) file |
| `UNSPOOL_HOST_ID` | The id of this [machine](sharing.md), instead of its random id |
| `UNSPOOL_TOKEN` | The token of [`serve`](api.md#http) |
| `UNSPOOL_DEBUG` | If set, an unexpected error shows its traceback |
"""


def build_keys_page() -> str:
    """Return keys.md, with one table for each group of bindings."""
    lines = [_KEYS_INTRODUCTION]
    for title, bindings in keys.GROUPS.items():
        lines.append(f"## {title}\n\n| Key | Action | Name |\n|---|---|---|")
        lines += (
            f"| `{keys.format_keys(binding.key)}` | {binding.tooltip} | `{binding.id}` |"
            for binding in bindings
        )
        lines.append("")
    return "\n".join(lines)


def build_commands_page() -> str:
    """Return commands.md, with the help text of every command."""
    root = cli.make_context("unspool", [], terminal_width=96, resilient_parsing=True)
    root_help = f"```\n{root.get_help()}\n```\n"
    return "\n".join([_COMMANDS_INTRODUCTION, root_help, *_iter_command_sections(root)])


def _iter_command_sections(parent: click.Context, prefix: str = "") -> Iterator[str]:
    """Yield a section for each subcommand of `parent`. Headings start with `prefix`."""
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        context = click.Context(command, parent, name, **command.context_settings)
        yield f"## {prefix}{name}\n\n```\n{context.get_help()}\n```\n"
        if isinstance(command, click.Group):
            yield from _iter_command_sections(context, prefix=f"{name} ")


PAGE_BUILDERS = {"keys.md": build_keys_page, "commands.md": build_commands_page}

if __name__ == "__main__":
    for file_name, build_page in PAGE_BUILDERS.items():
        Path(__file__).with_name(file_name).write_text(build_page(), "utf-8")
