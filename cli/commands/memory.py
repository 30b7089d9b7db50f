"""The `summary` and `context` commands, which condense history for an agent without a model."""

from contextlib import suppress
from functools import wraps
from typing import Any

import click

from unspool.cli.completion import complete_session_id
from unspool.cli.invocation import (
    CommandFunction,
    get_invocation,
    pass_history,
    pass_project,
    project_option,
    resolve_id_argument,
)
from unspool.cli.output import Output
from unspool.core.history import History
lazy from unspool.core.projects.context import format_context_block, is_planning_skill
lazy from unspool.core.sessions.project import Project


@click.command()
@click.argument("session", metavar="ID", shell_complete=complete_session_id)
@click.option(
    "--max-tokens",
    type=click.IntRange(100),
    default=500,
    show_default=True,
    help="The maximum length of the summary.",
)
@project_option
@pass_history()
def summary(
    history: History, output: Output, session: str, max_tokens: int, project: str | None
) -> None:
    """Summarize a session within a token budget, without a model."""
    thread = resolve_id_argument(history, session, project)
    text = history.projects.build_summary(thread, max_tokens, raw=not output.masks_secrets)
    if output.as_json:
        output.print_json({"thread_id": thread.id, "summary": text})
    else:
        output.print_premasked(text)


def _add_hook_option(command: CommandFunction) -> CommandFunction:
    """Add `--hook`, which runs `command` before the sync instead of after, and hides errors."""

    @click.option(
        "--hook", is_flag=True, help="Print immediately, sync afterwards, and ignore all errors."
    )
    @wraps(command)
    def wrapper(hook: bool, **options: Any) -> None:
        if not hook:
            command(**options)
            return
        invocation = get_invocation()
        should_sync = not (invocation.no_sync or invocation.demo)
        invocation.no_sync = True
        # An error must neither delay the agent nor add text to its context.
        with suppress(Exception):
            command(**options)
        if should_sync:
            with suppress(Exception):
                invocation.open_history().sync.start_detached_sync()

    return wrapper


@click.command()
@click.argument("issue_or_file", metavar="[ISSUE|FILE]", required=False)
@click.option("--for-skill", metavar="NAME", help="Print nothing unless NAME is a planning skill.")
@click.option("--effort", is_flag=True, help="Include the sessions and days spent on the issue.")
@_add_hook_option
@pass_project()
def context(
    history: History,
    output: Output,
    project: Project,
    issue_or_file: str | None,
    for_skill: str | None,
    effort: bool,
) -> None:
    """Print a project's recent activity, or the history of an issue or file.

    The output is meant for an agent's context, and is empty if there is nothing to report. Secrets
    are masked unless you add --raw.
    """
    if for_skill is not None and not is_planning_skill(for_skill, project):
        text = ""
    elif issue_or_file:
        lines = history.projects.build_context(
            project, issue_or_file, effort=effort, raw=output.raw
        )
        text = format_context_block(lines)
    else:
        text = history.projects.build_digest(project, raw=output.raw).render_text()
    if output.as_json:
        output.print_json({"project": project.path, "text": text})
    else:
        output.print_premasked(text)
