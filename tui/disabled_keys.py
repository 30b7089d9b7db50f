"""Explain why a key has no effect where it was pressed."""

from collections.abc import Iterable, Iterator

from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from unspool.tui import keys

_NO_ITEM = "Move to a message or a call in the reader first."
_NO_SEARCH = "Search with / or find with ctrl+f first."
_NO_PARENT = "This thread has no parent."
_REASON_BY_BINDING_ID = {
    "pager": _NO_ITEM,
    "editor": _NO_ITEM,
    "raw": _NO_ITEM,
    "bookmark": _NO_ITEM,
    "next_hit": _NO_SEARCH,
    "previous_hit": _NO_SEARCH,
    "parent": _NO_PARENT,
    "diff_parent": _NO_PARENT,
    "topics": "No model has written this session's topics. Press M to request them.",
    "undo": "There is nothing to undo.",
    "verdict": "Only a prompt can be a correction.",
    "parameters": "This report has no parameters.",
    "export": "There are no rows.",
    "search_node": "Move to a node of the summary tree first.",
    "add_hook": "There is no hook to add.",
}
# The transcript view binds these too, but in a list without rows they need no explanation.
_ACTIVATION_KEYS = ("enter", "space")


def iter_declared_bindings(nodes: Iterable[DOMNode]) -> Iterator[Binding]:
    """Yield the bindings from `keys` that the classes of `nodes` declare, enabled or not."""
    for node in nodes:
        for node_class in type(node).__mro__:
            for binding in vars(node_class).get("BINDINGS", ()):
                if isinstance(binding, Binding) and binding.id in keys.BINDINGS_BY_ID:
                    yield binding


def is_quick_tag_binding(binding: Binding) -> bool:
    """Return whether `binding` is one of the digit keys that toggle a quick tag."""
    return binding.action.startswith("quick_tag")


def explain_disabled_key(key: str, screen: Screen[None], keymap: dict[str, str]) -> str | None:
    """Return why `key` has no effect on `screen`, or None if no explanation is needed.

    `keymap` holds the user's keys by binding id.
    """
    focused_nodes = (screen.focused or screen).ancestors_with_self
    for binding in _find_bindings(key, focused_nodes, keymap):
        if binding.id in _REASON_BY_BINDING_ID:
            return _REASON_BY_BINDING_ID[binding.id]
        if binding in keys.THREAD_ACTIONS and not is_quick_tag_binding(binding):
            return "That key does not apply to the row under the cursor."
    if key in _ACTIVATION_KEYS:
        return None
    transcript_bindings = _find_bindings(key, screen.query("#transcript"), keymap)
    if any(binding in keys.TRANSCRIPT for binding in transcript_bindings):
        return "That key works in the reader. Press Tab to go there."
    return None


def _find_bindings(key: str, nodes: Iterable[DOMNode], keymap: dict[str, str]) -> list[Binding]:
    return [
        binding
        for binding in iter_declared_bindings(nodes)
        if key in keymap.get(binding.id or "", binding.key).split(",")
    ]
