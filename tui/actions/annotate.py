"""Edit tags, notes, names and correction labels. Each change is stored before it is shown."""

from textual.app import App

from unspool.core.annotations import changes
from unspool.core.annotations.changes import AnnotationChange, AnnotationSubject
from unspool.core.common.formatting import format_count
from unspool.core.common.text import to_single_line
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.prompts import InputDialog
from unspool.tui.notifications import show_notification
from unspool.tui.state import ExplorerState


async def tag_threads(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Prompt for the tags of the selected sessions, or of the thread under the cursor."""
    session_count = len(cursor.session_threads)
    name = format_count(session_count, "session") if session_count > 1 else cursor.thread.label
    await _prompt_for_tags(app, state, cursor.subject_groups, title=f"Tag {name}")


async def tag_turn_or_item(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Prompt for the tags of the item or turn under the cursor, which makes it a bookmark."""
    subject = cursor.innermost_subject
    await _prompt_for_tags(app, state, [[subject]], title=f"Tag this {subject.kind}")


async def _prompt_for_tags(
    app: App[None],
    state: ExplorerState,
    subject_groups: list[list[AnnotationSubject]],
    title: str,
) -> None:
    catalog = state.catalog
    current_tags = [
        tag
        for subjects in subject_groups
        for subject in subjects
        for tag in catalog.get_subject_tags(subject.kind, subject.id)
    ]
    hint = "key, or key=value"
    if current_tags:
        tag_list = ", ".join(dict.fromkeys(str(tag) for tag in current_tags))
        hint = f"Now: {to_single_line(tag_list)}. -key removes one."

    def complete_tags(text: str) -> list[str]:
        return changes.complete_tag_input(text, catalog.tags, current_tags)

    def save_tags(text: str) -> None:
        state.write_annotations(changes.parse_tag_changes(text, subject_groups))

    dialog = InputDialog(title, on_submit=save_tags, hint=hint, list_completions=complete_tags)
    await app.push_screen_wait(dialog)


async def toggle_quick_tag(
    app: App[None], state: ExplorerState, cursor: CursorContext, *, index: int
) -> None:
    """Add or remove the tag at `index` of the `quick_tags` setting."""
    tag = state.settings.quick_tags[index]
    state.write_annotations(state.catalog.build_toggle_changes(tag, cursor.subject_groups))


async def edit_note(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Prompt for the note on the item, turn or thread under the cursor."""
    subject = cursor.innermost_subject

    def save_note(text: str) -> None:
        state.write_annotations([changes.build_text_change(subject, changes.NOTE_KEY, text)])

    dialog = InputDialog(
        f"Note on this {subject.kind}",
        on_submit=save_note,
        hint="An empty note removes it.",
        value=state.catalog.get_note(subject.kind, subject.id) or "",
    )
    await app.push_screen_wait(dialog)


async def rename_thread(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Prompt for the name that unspool shows for the thread."""
    thread = cursor.thread

    def save_name(name: str) -> None:
        if name != thread.label:
            subject = changes.build_subject(thread)
            state.write_annotations([changes.build_text_change(subject, changes.NAME_KEY, name)])

    hint = "The agent's own name for the thread does not change. An empty name restores it."
    dialog = InputDialog("Rename", on_submit=save_name, hint=hint, value=thread.label)
    await app.push_screen_wait(dialog)


async def toggle_correction(app: App[None], state: ExplorerState, cursor: CursorContext) -> None:
    """Mark the prompt under the cursor as a correction, or unmark it if it is one."""
    # A cursor without an item is on a row of the Corrections tab.
    is_correction = cursor.item is None or state.catalog.is_correction(cursor.item)
    subject = cursor.correction_subject or cursor.innermost_subject
    label = "no" if is_correction else "yes"
    state.write_annotations([AnnotationChange(subject, changes.CORRECTION_LABEL_KEY, label)])
    message = "No longer a correction. u undoes." if is_correction else "Marked as a correction."
    show_notification(app, message)
