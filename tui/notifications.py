"""Show toast notifications whose text may come from a transcript."""

from textual.dom import DOMNode
from textual.notifications import SeverityLevel

from unspool.core.common.text import sanitise_text, to_single_line


def show_notification(
    node: DOMNode,
    message: str,
    *,
    title: str = "",
    severity: SeverityLevel = "information",
    timeout_seconds: float | None = None,
) -> None:
    """Replace the notifications of `node`'s app with `message`, as sanitised plain text."""
    node.app.clear_notifications()
    node.app.notify(
        sanitise_text(message),
        title=to_single_line(title),
        severity=severity,
        timeout=timeout_seconds,
        markup=False,
    )
