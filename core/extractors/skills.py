"""Extract invocations of skills and slash commands.

An invocation's outcome depends on the rest of its turn, so the `skills` view computes that.
"""

from unspool.core.common.text import to_single_line
from unspool.core.extractors.base import ExtractionContext, FactRow, filter_names
from unspool.core.model.thread import Kind, Status

_MAX_INVOCATION_CHARS = 400
_VIA_BY_KIND = {Kind.SLASH: "slash", Kind.TOOL: "tool", Kind.CONTEXT: "mention"}


class SkillRow(FactRow):
    """One invocation of a skill or slash command."""

    name: str
    arguments: str
    via: str  # slash, tool, or mention if the agent loaded the skill because a prompt names it
    turn: int | None
    status: Status | None


def extract_skills(context: ExtractionContext) -> list[SkillRow]:
    """Return one row if the item invokes a skill that `capture.skills` includes."""
    item = context.item
    if not item.skill or not filter_names([item.skill], context.capture.skills):
        return []
    invocation = to_single_line(context.body.skill or context.body.text, _MAX_INVOCATION_CHARS)
    row = SkillRow(
        *context.get_row_prefix(),
        name=item.skill,
        arguments=invocation.partition(" ")[2],
        via=_VIA_BY_KIND[item.kind],
        turn=item.turn,
        status=item.status,
    )
    return [row]
