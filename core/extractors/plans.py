"""Extract changes to the agent's task list. The `tasks` view replays them to get its last state."""

from msgspec import Struct

from unspool.core.common.text import to_single_line
from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.model.thread import Status

_MAX_TASK_CHARS = 300


class TaskChange(Struct):
    """The new text and status of one task. None leaves the previous value unchanged."""

    id: str
    text: str | None
    status: str | None


class PlanRow(FactRow):
    """One call of the agent's plan or task tool."""

    whole: bool  # whether `tasks` replaces the list, instead of updating some of its tasks
    tasks: list[TaskChange]
    copied: bool = False


def extract_plans(context: ExtractionContext) -> list[PlanRow]:
    """Return one row for a successful call of a plan tool."""
    if context.item.status is not Status.COMPLETED:
        return []
    steps = context.body.steps
    tasks = [
        TaskChange(
            id=step.id or str(number),
            text=None if "text" in step.unchanged else to_single_line(step.text, _MAX_TASK_CHARS),
            status=None if "status" in step.unchanged else step.status,
        )
        for number, step in enumerate(steps, start=1)
    ]
    row = PlanRow(
        *context.get_row_prefix(),
        whole=not any(step.id for step in steps),
        tasks=tasks,
        copied=context.item.copied,
    )
    return [row]
