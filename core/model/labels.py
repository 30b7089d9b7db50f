"""The labels for items, threads and costs that the explorer, Markdown and the CLI share."""

from unspool.core.common.patches import to_relative_path
from unspool.core.common.text import to_single_line
from unspool.core.model.thread import Action, Edge, Item, Status, Thread, Totals

STATUS_GLYPHS = {
    Status.COMPLETED: "✓",
    Status.FAILED: "✗",
    Status.REFUSED: "⊘",
    Status.INTERRUPTED: "■",
    Status.OPEN: "…",
}

_ACTION_LABELS = {
    Action.SHELL: "Shell",
    Action.READ: "Read",
    Action.WRITE: "Write",
    Action.EDIT: "Edit",
    Action.PLAN: "Plan",
    Action.WEB: "Web",
    Action.MCP: "MCP",
    Action.AGENT: "Agent",
    Action.SCRIPT: "Script",
}
_STATUS_LABELS = {
    Status.FAILED: "failed",
    Status.REFUSED: "refused",
    Status.INTERRUPTED: "interrupted",
    Status.OPEN: "no result",
}
_EDGE_LABELS = {
    Edge.FORK: "fork",
    Edge.CONTINUATION: "continued",
    Edge.SUBAGENT: "agent",
    Edge.SUBAGENT_FORK: "agent",
}


def format_call_label(item: Item) -> str:
    """Return the label of a tool call's action, or the tool's name if the action has no label."""
    if item.by_user:
        return "You ran"
    if item.action in _ACTION_LABELS:
        return _ACTION_LABELS[item.action]
    return to_single_line(item.tool or "Tool", max_length=24)


def format_call_subject(item: Item, cwd: str | None) -> str:
    """Return what a tool call operates on: its paths relative to `cwd`, or its summary."""
    if item.path:
        paths = (to_relative_path(path, cwd) for path in item.path.split("\n"))
        return to_single_line(", ".join(paths), max_length=300)
    if item.action is Action.MCP:
        return f"{to_single_line(item.tool or '')}  {item.summary}"
    return item.summary


def format_call_outcome(item: Item) -> str:
    """Describe why a tool call did not complete, or return an empty string if it did."""
    if item.status is Status.FAILED and item.exit_code:
        return f"exit {item.exit_code}"
    return _STATUS_LABELS.get(item.status or Status.COMPLETED, "")


def format_edge_label(thread: Thread) -> str:
    """Describe the relation of `thread` to its parent, or return an empty string for a root."""
    if thread.edge:
        return _EDGE_LABELS[thread.edge]
    return "agent" if thread.subagent else ""


def format_cost(totals: Totals) -> str:
    """Format the cost at list prices. A trailing `+` means that some tokens have no price."""
    if not totals.cost_usd:
        return ""
    if totals.cost_usd >= 100:
        amount = f"${totals.cost_usd:,.0f}"
    else:
        amount = f"${totals.cost_usd:.2f}".replace("$0.00", "<$0.01")
    return f"{amount}+" if totals.unpriced_tokens else amount


def format_price_note(price_table_name: str) -> str:
    """Return the note that names the price table next to a displayed cost."""
    return f"$ by {to_single_line(price_table_name)}" if price_table_name else ""
