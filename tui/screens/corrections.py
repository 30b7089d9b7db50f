"""The Corrections tab: prompts that corrected an agent, grouped by similarity."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import override

from rich.text import Text
from textual.content import Content

from unspool.core.annotations.changes import AnnotationSubject
from unspool.core.common.formatting import format_age, format_count
from unspool.core.common.text import to_single_line
from unspool.core.facts.corrections import Correction, CorrectionGroup
from unspool.core.views.clipboard_items import ClipboardItem, build_rules_clipboard_item
from unspool.tui import keys
from unspool.tui.cursor_context import CursorContext
from unspool.tui.dialogs.prompts import InputDialog, prompt_for_filter
from unspool.tui.notifications import show_notification
from unspool.tui.render.lines import Canvas, Lines, align_ends, join_texts, truncate_line, wrap_text
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow
from unspool.tui.render.session_rows import HeadingRow
from unspool.tui.screens.list_detail import ItemReference, ListDetailScreen, ReferenceList
from unspool.tui.state import ExplorerState
from unspool.tui.widgets.transcript_pane import TranscriptPane
from unspool.tui.workers import WorkerGroup, background_task

_MAX_TEXT_LINES = 3
_WRAPPING_ALLOWANCE = 20  # characters reserved for the prefix and for line breaks between words


class CorrectionRow(ListRow, kw_only=False):
    """One correction. The latest of a group heads it, and the others are indented below."""

    group: CorrectionGroup
    correction: Correction
    is_selected: bool

    @property
    @override
    def key(self) -> Hashable:
        return self.correction.log, self.correction.seq

    @override
    def estimate_height(self, width: int) -> int:
        return 3

    @override
    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        correction = self.correction
        muted_style = make_style(palette.muted)
        is_latest = correction is self.group.latest
        indent = "" if is_latest else "  "
        width = canvas.width - len(indent)

        lines = list(wrap_text(self._draw_text(canvas, is_latest), width)[:_MAX_TEXT_LINES])
        if correction.preceded_by:
            lines.append(truncate_line(Text(f"after {correction.preceded_by}", muted_style), width))
        origin = join_texts(
            Text(correction.thread.project, make_style(palette.blue)),
            Text(f"signal: {correction.signal}", muted_style),
            style=muted_style,
        )
        lines.append(align_ends(origin, Text(format_age(correction.ts), muted_style), width))
        if is_latest and self.group.rule:
            rule = Text(f"✓ {to_single_line(self.group.rule)}", make_style(palette.green))
            lines.append(truncate_line(rule, width))
        return [Text.assemble(indent, line) for line in lines]

    def _draw_text(self, canvas: Canvas, is_latest: bool) -> Text:
        palette = canvas.palette
        text = Text()
        if self.is_selected:
            text.append("✔ ", make_style(palette.blue))
        correction_count = len(self.group.corrections)
        if is_latest and correction_count > 1:
            colour = palette.red if self.group.is_recurring else palette.muted
            text.append(f"{correction_count}× ", make_style(colour, bold=True))
        max_length = _MAX_TEXT_LINES * canvas.width - _WRAPPING_ALLOWANCE
        text.append(to_single_line(self.correction.text, max_length), make_style(bold=is_latest))
        return text


class CorrectionList(ReferenceList):
    """Lists the groups of corrections under "Recurring", "Not recurring" and "Retired"."""

    BINDINGS = [*keys.SELECTION, *keys.CORRECTIONS]

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self.selected_corrections: dict[Hashable, Correction] = {}  # by row key
        self._project: str | None = None
        self._groups: list[CorrectionGroup] = []

    @property
    def correction_row(self) -> CorrectionRow | None:
        """The row under the cursor, or None if the list is empty."""
        row = self.current_row
        return row if isinstance(row, CorrectionRow) else None

    @override
    @background_task(WorkerGroup.LOAD, exclusive=True)
    async def load_rows(self) -> None:
        history = self._state.history
        filters = [("project", self._project)] if self._project else []
        self._groups = await self._executor.run_call(history.corrections.list_groups, filters)
        self.placeholder = "No corrections. Prompts that correct an agent appear here."
        self._rebuild_rows()
        self.post_message(self.Highlighted(self))

    def clear_selected(self) -> None:
        """Deselect all corrections."""
        self.selected_corrections.clear()
        self._rebuild_rows()

    def _rebuild_rows(self) -> None:
        self.set_rows(list(self._iter_rows()))
        title = format_count(sum(len(group.corrections) for group in self._groups), "correction")
        self.border_title = Content(f"{title} · {self._project}" if self._project else title)
        selected_count = len(self.selected_corrections)
        self.border_subtitle = Content(f"{selected_count} selected") if selected_count else None

    def _iter_rows(self) -> Iterator[ListRow]:
        previous_title = None
        for group in self._groups:
            title = _get_section_title(group)
            starts_section = title != previous_title
            if starts_section:
                yield HeadingRow(title, gap=1 if previous_title else 0)
            for correction in group.corrections:
                yield CorrectionRow(
                    group,
                    correction,
                    is_selected=(correction.log, correction.seq) in self.selected_corrections,
                    gap=1 if correction is group.latest and not starts_section else 0,
                )
            previous_title = title

    @override
    def get_reference(self) -> ItemReference | None:
        if self.correction_row is None:
            return None
        correction = self.correction_row.correction
        return ItemReference(correction.thread, (correction.log, correction.seq))

    @override
    def get_cursor_context(self) -> CursorContext | None:
        if self.correction_row is None:
            return None
        correction = self.correction_row.correction
        return CursorContext(
            correction.thread,
            clipboard_items=self._list_clipboard_items(correction),
            correction_subject=AnnotationSubject("item", correction.item_id, correction.thread.id),
        )

    def _list_clipboard_items(self, correction: Correction) -> list[ClipboardItem]:
        """Return what can be copied. With a selection, `y` copies the selection as rules."""
        text_item = ClipboardItem.from_text("correction", correction.text)
        if self.selected_corrections:
            texts = [selected.text for selected in self.selected_corrections.values()]
            items = [build_rules_clipboard_item(texts), text_item]
        else:
            items = [text_item, build_rules_clipboard_item([correction.text])]
        recurring_texts = [group.latest.text for group in self._groups if group.is_recurring]
        if recurring_texts:
            name = "recurring corrections as rules"
            items.append(build_rules_clipboard_item(recurring_texts, name))
        return items

    @override
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("activate", "toggle_selection", "retire_group"):
            return self.correction_row is not None
        return True

    def action_toggle_selection(self) -> None:
        row = self.correction_row
        if row is None:
            return
        if row.key in self.selected_corrections:
            del self.selected_corrections[row.key]
        else:
            self.selected_corrections[row.key] = row.correction
        self._rebuild_rows()
        self.action_move(1)

    def action_retire_group(self) -> None:
        if self.correction_row is None:
            return
        group = self.correction_row.group
        dialog = InputDialog(
            "Retire: which rule covers this group?",
            on_submit=partial(self._retire_group, group),
            hint="Where the rule is written, such as AGENTS.md. An empty value restores the group.",
            value=group.rule or "",
        )
        self.app.push_screen(dialog)

    def _retire_group(self, group: CorrectionGroup, rule: str) -> None:
        has_rule = bool(rule.strip())
        if has_rule and not group.retirements:
            self._move_cursor_off_group(group)
        self._state.write_annotations(group.build_retire_changes(rule))
        if has_rule:
            show_notification(self, "Retired. u undoes.")
        elif group.retirements:
            show_notification(self, "Restored. u undoes.")

    def _move_cursor_off_group(self, group: CorrectionGroup) -> None:
        """Move to another group, or the cursor would follow `group` to the end of the list."""
        other_indexes = [
            index
            for index, row in enumerate(self.rows)
            if isinstance(row, CorrectionRow) and row.group != group
        ]
        if other_indexes:
            later_indexes = (index for index in other_indexes if index > self.cursor)
            self.move_cursor(next(later_indexes, other_indexes[-1]))

    @background_task(WorkerGroup.ACTION)
    async def action_pick_project(self) -> None:
        self._project = await prompt_for_filter(
            self.app,
            "Corrections in",
            self._state.catalog.projects,
            no_filter_label="All projects",
            current_value=self._project,
        )
        self.load_rows()


def _get_section_title(group: CorrectionGroup) -> str:
    if group.retirements:
        return "Retired"
    return "Recurring" if group.is_recurring else "Not recurring"


class CorrectionsScreen(ListDetailScreen):
    """Lists corrections beside the transcript in which each was made."""

    PREVIEW_HIT_KIND = "prompt"

    def __init__(self, state: ExplorerState) -> None:
        self.correction_list = CorrectionList(state)
        super().__init__(state, self.correction_list, TranscriptPane(state))

    @override
    def action_go_back(self) -> None:
        if self.correction_list.has_focus and self.correction_list.selected_corrections:
            self.correction_list.clear_selected()
        else:
            super().action_go_back()
