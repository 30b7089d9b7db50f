"""The rows of the session list, of its search results, and of the lineage tree."""

# msgspec evaluates a Struct's annotations when the class is defined, which would resolve the lazy
# import of the search package and load Tantivy at launch. String annotations prevent that.
from __future__ import annotations

from collections.abc import Container, Hashable
from typing import ClassVar

from rich.text import Text

from unspool.core.common.formatting import (
    format_age,
    format_byte_size,
    format_compact_number,
    format_count,
)
from unspool.core.model.labels import format_cost, format_edge_label
from unspool.core.model.thread import Tag, Thread
from unspool.core.sessions.catalog import Catalog, Session, is_live
from unspool.core.sessions.grouping import ScriptedRuns, SessionOrder
from unspool.tui.render.annotations import render_llm_text, render_tags
from unspool.tui.render.header import render_badges, render_state_labels
from unspool.tui.render.lines import Canvas, Lines, align_ends, join_texts, truncate_line, wrap_text
from unspool.tui.render.palette import Palette, make_style
from unspool.tui.render.row import ListRow, get_disclosure_glyph
lazy from unspool.core.search.results import HitGroup, SearchHit, SearchResults

_MAX_TREE_INDENT_LEVELS = 6
_HIT_LABEL_WIDTH = 9
_MIN_WIDTH_FOR_TURN_LABEL = 44


class HeadingRow(ListRow, kw_only=False):
    """The title of a group of rows."""

    selectable: ClassVar[bool] = False

    title: str

    @property
    def key(self) -> Hashable:
        return "heading", self.title

    def draw_lines(self, canvas: Canvas) -> Lines:
        style = make_style(canvas.palette.muted, underline=True)
        return wrap_text(Text(self.title, style), canvas.width)


class SessionRow(ListRow, kw_only=False):
    """A session: its title, its model-written gist, its totals and its badges, one line each."""

    session: Session
    order: SessionOrder
    selected_ids: Container[str]
    diff_base_id: str | None  # The thread that the user marked as the first side of a diff.
    catalog: Catalog
    indent: int = 0

    @property
    def key(self) -> Hashable:
        return self.session.id

    def estimate_height(self, width: int) -> int:
        return 2

    def draw_lines(self, canvas: Canvas) -> Lines:
        session = self.session
        thread = session.primary_thread
        palette = canvas.palette
        margin = " " * self.indent
        lines = [self._render_title_line(margin, canvas)]
        origin = _render_agent_and_project(thread, palette, margin)
        if host := self.catalog.format_host(thread):
            origin.append(f"@{host}", make_style(palette.muted))
        if thread.pending:
            lines.append(truncate_line(origin, canvas.width))
            return lines

        if gist := self.catalog.get_gist(thread):
            lines.append(truncate_line(Text(margin) + render_llm_text(gist, palette), canvas.width))
        labels = join_texts(
            render_state_labels(thread, palette), render_tags(session.tags, palette), separator=" "
        )
        available_width = canvas.width - labels.cell_len - 2 if labels else canvas.width
        totals = _append_fitting_parts(origin, self._render_totals(palette), available_width)
        lines.append(align_ends(totals, labels, canvas.width))
        badges = _append_fitting_parts(Text(margin), render_badges(session, palette), canvas.width)
        if badges.plain.strip():
            lines.append(badges)
        return lines

    def _render_title_line(self, margin: str, canvas: Canvas) -> Text:
        session = self.session
        thread = session.primary_thread
        muted = make_style(canvas.palette.muted)
        flags = _render_flags(
            canvas.palette,
            is_live=session.is_live,
            is_diff_base=any(member.id == self.diff_base_id for member in session.threads),
            is_selected=session.id in self.selected_ids,
        )
        title_style = muted if thread.pending else make_style(bold=True)
        title = Text.assemble(margin, flags, (thread.title, title_style))
        sort_value = ""
        if self.order is SessionOrder.SIZE:
            sort_value = format_byte_size(session.size)
        elif self.order is SessionOrder.COST:
            sort_value = format_cost(session.totals)
        return align_ends(title, Text(sort_value or format_age(thread.ended), muted), canvas.width)

    def _render_totals(self, palette: Palette) -> list[Text]:
        """Render the non-zero counts, with the cost after the first of them."""
        session = self.session
        count_by_noun = {
            "turn": session.turn_count,
            "fork": session.fork_count,
            "agent": session.subagent_count,
        }
        totals = [format_count(count, noun) for noun, count in count_by_noun.items() if count]
        totals.insert(1, format_cost(session.totals))
        muted = make_style(palette.muted)
        return [Text(total, muted) for total in totals]


class ScriptedRunsRow(ListRow, kw_only=False):
    """The row that expands or collapses a group of non-interactive sessions."""

    runs: ScriptedRuns
    is_open: bool

    @property
    def key(self) -> Hashable:
        return "runs", self.runs.key

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        thread = self.runs.sessions[0].primary_thread
        run_count = format_count(len(self.runs.sessions), "scripted run")
        left = Text.assemble(
            f"{get_disclosure_glyph(self.is_open)} {run_count} ",
            (thread.project, make_style(palette.blue)),
        )
        age = Text(format_age(thread.ended), make_style(palette.muted))
        return [align_ends(left, age, canvas.width)]


class HitGroupHeadingRow(ListRow, kw_only=False):
    """The heading above one session's search hits."""

    selectable: ClassVar[bool] = False

    group: HitGroup

    @property
    def key(self) -> Hashable:
        return "group", self.group.session.id

    def estimate_height(self, width: int) -> int:
        return 2

    def draw_lines(self, canvas: Canvas) -> Lines:
        thread = self.group.session.primary_thread
        muted = make_style(canvas.palette.muted)
        title = Text(thread.title, make_style(bold=True))
        origin = _render_agent_and_project(thread, canvas.palette)
        return [
            align_ends(title, Text(format_age(thread.ended), muted), canvas.width),
            align_ends(origin, Text(format_count(self.group.count, "hit"), muted), canvas.width),
        ]


class HitRow(ListRow, kw_only=False):
    """The search hit at `index` in `group`. It is fetched when the row is first drawn."""

    results: SearchResults
    group: HitGroup
    index: int

    @property
    def hit(self) -> SearchHit | None:
        return self.results.get_hit(self.group, self.index)

    @property
    def key(self) -> Hashable:
        if self.index >= len(self.group.hits):
            # The cursor has never been on a hit that was not fetched, so any unique key works.
            return self.group.session.id, self.index
        hit = self.group.hits[self.index]
        return hit.log.key, hit.seq, hit.kind

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        hit = self.hit
        if hit is None:
            return [Text("…", make_style(palette.muted))]
        snippet = self.results.get_snippet(hit)
        text = Text(snippet.text)
        for start, end in snippet.spans:
            text.stylize(make_style(background=palette.match, bold=True), start, end)
        if snippet.spans:
            match_start, match_end = snippet.spans[0]
            if match_end > canvas.width - _HIT_LABEL_WIDTH - 4 and match_start > 6:
                # The first match would be truncated, so start at a word shortly before it.
                space_index = snippet.text.find(" ", max(0, match_start - 10), match_start)
                start = space_index + 1 if space_index >= 0 else match_start
                text = Text.assemble("…", text[start:])
        colour_by_kind = {
            "prompt": palette.accent,
            "command": palette.green,
            "answer": palette.text,
        }
        label = f"✦ {hit.label}" if hit.is_model_generated else hit.label
        label_style = make_style(colour_by_kind.get(hit.kind, palette.muted))
        line = Text.assemble((label.ljust(_HIT_LABEL_WIDTH), label_style), text)
        return [truncate_line(line, canvas.width)]


class MoreHitsRow(ListRow, kw_only=False):
    """The row that reveals the remaining hits of `group`."""

    group: HitGroup
    hidden_count: int

    @property
    def key(self) -> Hashable:
        return "more", self.group.session.id

    def draw_lines(self, canvas: Canvas) -> Lines:
        return [Text(f"▸ {self.hidden_count:,} more", make_style(canvas.palette.muted))]


class SuggestionRow(ListRow, kw_only=False):
    """A suggested correction, `text`, for a misspelled query."""

    text: str

    @property
    def key(self) -> Hashable:
        return "suggestion"

    def draw_lines(self, canvas: Canvas) -> Lines:
        style = make_style(canvas.palette.accent, bold=True)
        return wrap_text(Text.assemble("Did you mean ", (self.text, style), "?"), canvas.width)


class ThreadRow(ListRow, kw_only=False):
    """A thread in the lineage tree."""

    thread: Thread
    last_child_flags: list[bool]  # For each node below the root on its path: is it a last child?
    tags: list[Tag]
    is_diff_base: bool

    @property
    def key(self) -> Hashable:
        return self.thread.id

    def draw_lines(self, canvas: Canvas) -> Lines:
        thread = self.thread
        palette = canvas.palette
        left = Text.assemble(
            _render_tree_guides(self.last_child_flags, palette),
            _render_flags(palette, is_live=is_live(thread), is_diff_base=self.is_diff_base),
        )
        if edge_label := format_edge_label(thread):
            edge_colour = palette.purple if thread.subagent else palette.blue
            left.append(f"{edge_label} ", make_style(edge_colour))
        left.append(thread.label)
        right = join_texts(
            render_tags(self.tags, palette),
            Text(self._format_totals(canvas.width), make_style(palette.muted)),
            separator=" ",
        )
        return [align_ends(left, right, canvas.width)]

    def _format_totals(self, width: int) -> str:
        if self.thread.pending:
            return ""
        totals = self.thread.totals
        if width >= _MIN_WIDTH_FOR_TURN_LABEL:
            turn_count = format_count(totals.turns, "turn")
        else:
            turn_count = f"{totals.turns}t"
        return f"{turn_count} {format_compact_number(totals.total_tokens):>4}"


class TreeDetailRow(ListRow, kw_only=False):
    """A child of `thread` in the lineage tree: a rewind, an older version or hidden sub-agents."""

    thread: Thread
    last_child_flags: list[bool]
    kind: str
    label: str
    detail: str = ""
    number: int = 0  # The turn number of a rewind, or the number of a version.

    @property
    def key(self) -> Hashable:
        return self.thread.id, self.kind, self.number

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        muted = make_style(palette.muted)
        left = Text.assemble(
            _render_tree_guides(self.last_child_flags, palette),
            (f"{self.kind} ", make_style(palette.accent)),
            (self.label, muted),
        )
        return [align_ends(left, Text(self.detail, muted), canvas.width)]


def _render_flags(
    palette: Palette, *, is_live: bool, is_diff_base: bool, is_selected: bool = False
) -> Text:
    flags = Text()
    if is_selected:
        flags.append("✔ ", make_style(palette.blue))
    if is_diff_base:
        flags.append("⇄ ", make_style(palette.blue))
    if is_live:
        flags.append("● ", make_style(palette.green))
    return flags


def _render_agent_and_project(thread: Thread, palette: Palette, margin: str = "") -> Text:
    return Text.assemble(
        margin,
        (thread.agent, palette.get_agent_style(thread.agent)),
        " ",
        (thread.project, make_style(palette.blue)),
    )


def _append_fitting_parts(line: Text, parts: list[Text], width: int) -> Text:
    """Return `line` followed by each of `parts` that still fits in `width`."""
    for part in parts:
        separator = "  " if line.plain.strip() else ""
        if part and line.cell_len + len(separator) + part.cell_len <= width:
            line = Text.assemble(line, separator, part)
    return line


def _render_tree_guides(last_child_flags: list[bool], palette: Palette) -> Text:
    """Render the box-drawing prefix of a tree node. Excess levels are replaced by an ellipsis."""
    if not last_child_flags:
        return Text()
    *ancestor_flags, is_last_child = last_child_flags[-_MAX_TREE_INDENT_LEVELS:]
    guides = "…" if len(last_child_flags) > _MAX_TREE_INDENT_LEVELS else ""
    guides += "".join("  " if is_last else "│ " for is_last in ancestor_flags)
    guides += "└ " if is_last_child else "├ "
    return Text(guides, make_style(palette.faint))
