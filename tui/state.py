"""The state that the explorer's screens and widgets share.

This module does not import Textual, so the CLI can choose an `ExplorerMode` before Textual loads.
"""

from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, StrEnum, auto
from typing import Protocol
lazy from subprocess import Popen
lazy from tempfile import TemporaryDirectory

from unspool.core.annotations.changes import AnnotationChange
from unspool.core.common.text import sanitise_text
from unspool.core.errors import CacheDamaged, UnspoolError
from unspool.core.history import History
from unspool.core.model.thread import Thread

_HOOK_OFFER = "Claude Code deletes old transcripts. H adds a hook that archives them; X dismisses."
_HOOK_OFFER_PREFERENCE = "hook_offer"
_THEME_PREFERENCE = "theme"


class ExplorerMode(Enum):
    """The kind of history that the explorer shows."""

    LOCAL = auto()  # the user's own history
    DEMO = auto()  # generated sessions in a temporary store
    FILE = auto()  # one transcript file in a temporary store
    SHARED = auto()  # a mirror of a shared target


class RecentInput(StrEnum):
    """The lists of recent inputs. The values are stored as preference keys."""

    SEARCHES = "searches"
    QUERIES = "queries"


class StateListener(Protocol):
    """Receives the changes of an `ExplorerState`, on the UI thread."""

    def handle_history_change(self) -> None:
        """Reload everything that was derived from the catalog, the sync status or the diff base."""

    def handle_status_change(self) -> None:
        """Show the new notice or model status."""

    def handle_error(self, error: Exception) -> None:
        """Report an error that no caller can handle."""


class ExplorerState:
    """The history, its current catalog, and what the user has in progress.

    Screens and widgets read the attributes. They call the methods for changes that other screens
    must show, and the methods inform `listener`.
    """

    def __init__(
        self,
        history: History,
        listener: StateListener,
        *,
        mode: ExplorerMode = ExplorerMode.LOCAL,
        notice: str = "",
        is_syncing: bool = False,
    ) -> None:
        """`notice` is shown under the top bar. `is_syncing` says that a sync worker is running."""
        self.history = history
        self.settings = history.settings
        self.catalog = history.stores.get_catalog()
        self.mode = mode
        self.notice = notice
        self.is_syncing = is_syncing
        self.has_synced = False
        self.diff_base: Thread | None = None  # marked with `d`, to compare with a second thread
        self.last_read_thread: Thread | None = None  # open in the Sessions tab when it was left
        self.llm_status = ""  # progress of the running model request, if any
        self.undo_stack: list[list[AnnotationChange]] = []
        self.external_process: Popen[bytes] | None = None  # the program that has the terminal
        # Read once, because key bindings are checked many times for each key press.
        self.is_hook_missing = mode is ExplorerMode.LOCAL and history.retention.is_hook_missing()
        self._listener = listener
        self._temporary_directory: TemporaryDirectory[str] | None = None

        preferences = history.preferences.get_all()
        self.prefers_light_theme = preferences.get(_THEME_PREFERENCE) == "light"
        if self.is_hook_missing and not notice and _HOOK_OFFER_PREFERENCE not in preferences:
            self.notice = _HOOK_OFFER

    # The catalog

    def reload_catalog(self, *, force: bool = False) -> None:
        """Load the current catalog. Inform the listener if it changed, or if `force` is set."""
        try:
            catalog = self.history.stores.get_catalog()
        except (UnspoolError, OSError) as error:
            self._listener.handle_error(error)
            return
        if force or catalog is not self.catalog:
            self.catalog = catalog
            self._listener.handle_history_change()

    def complete_sync(self, *, has_failed: bool) -> None:
        """Record that the sync worker finished a pass. After a failure the worker has stopped."""
        previous_status = (self.is_syncing, self.has_synced)
        self.is_syncing = not has_failed
        self.has_synced = True
        self.reload_catalog(force=previous_status != (self.is_syncing, self.has_synced))

    def recover_from_error(self, error: Exception) -> str:
        """Return the message for `error`. Discard a damaged cache, which the next sync rebuilds."""
        if isinstance(error, CacheDamaged) and self.catalog.manifest.generation:
            self.history.stores.discard_cache()
            return "The cache was damaged. It is rebuilt from the archive, and nothing is lost."
        return sanitise_text(str(error))

    def describe_empty_history(self) -> str:
        """Return the placeholder for a session list without sessions, or "" if there are some."""
        if self.catalog.sessions:
            return ""
        if self.is_syncing and not self.has_synced:
            return "Looking for sessions…"
        sources = self.history.sync.list_sources()
        roots = "\n".join(sanitise_text(source.root) for source in sources)
        return f"No sessions yet. They appear here as agents write them in:\n\n{roots}"

    def set_diff_base(self, thread: Thread | None) -> None:
        """Mark `thread` as the left side of the next diff, or clear the mark with None."""
        self.diff_base = thread
        self.reload_catalog(force=True)

    # Annotations

    def write_annotations(self, changes: Iterable[AnnotationChange]) -> None:
        """Store `changes`, and push their inverse on the undo stack."""
        inverse_changes = self.history.stores.write_annotations(changes)
        if inverse_changes:
            self.undo_stack.append(inverse_changes)
        self.reload_catalog()

    def undo_annotations(self) -> list[AnnotationChange]:
        """Store and return the changes on top of the undo stack. They stay there if that fails."""
        self.history.stores.write_annotations(self.undo_stack[-1])
        changes = self.undo_stack.pop()
        self.reload_catalog()
        return changes

    # The top bar

    def set_llm_status(self, status: str) -> None:
        """Show `status` as the progress of a model request. An empty string ends the request."""
        self.llm_status = status
        self._listener.handle_status_change()

    def dismiss_notice(self) -> None:
        """Remove the notice. A dismissed offer of the hook is not shown on later launches."""
        if self.notice == _HOOK_OFFER:
            self._save_preference(_HOOK_OFFER_PREFERENCE, "dismissed")
        self.notice = ""
        self._listener.handle_status_change()

    def install_hook(self) -> None:
        """Add the sync hook to Claude Code's settings, and remove the notice."""
        self.history.retention.install_hook()
        self.is_hook_missing = False
        self.dismiss_notice()

    # Preferences. Errors are ignored, so that a read-only store can still be browsed.

    def add_recent_input(self, kind: RecentInput, text: str) -> None:
        """Put `text` first in the list of recent inputs of `kind`."""
        with suppress(UnspoolError, OSError):
            self.history.preferences.add_recent_input(kind.value, text)

    def list_recent_inputs(self, kind: RecentInput) -> list[str]:
        """Return the recent inputs of `kind`, latest first."""
        try:
            return self.history.preferences.list_recent_inputs(kind.value)
        except UnspoolError, OSError:
            return []

    def save_theme(self, theme_name: str) -> None:
        """Store `theme_name` as the theme for later launches."""
        self._save_preference(_THEME_PREFERENCE, theme_name)

    def _save_preference(self, key: str, value: str) -> None:
        with suppress(UnspoolError, OSError):
            self.history.preferences.set_value(key, value)

    # Files for external programs

    def get_temporary_directory(self) -> str:
        """Return a private directory that is created on first use and removed at exit."""
        if self._temporary_directory is None:
            self._temporary_directory = TemporaryDirectory(prefix="unspool-")
        return self._temporary_directory.name
