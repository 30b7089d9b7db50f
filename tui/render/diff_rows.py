"""The rows of a diff of two threads: in two columns, or stacked if the canvas is too small."""

import re
from collections.abc import Hashable, Iterator
from itertools import zip_longest

from rich.style import Style
from rich.text import Text

from unspool.core.common.formatting import format_count
from unspool.core.common.patches import split_diff_by_file
from unspool.core.common.text import to_single_line
from unspool.core.compare.diff import Diff
from unspool.core.compare.files import FileEdits, FilePair
from unspool.core.compare.pairs import Pair, Relation, TurnPair
from unspool.core.compare.word_diff import find_changed_words
from unspool.core.model.thread import Item
from unspool.core.sessions.transcript import TranscriptTurn
from unspool.tui.render.calls import render_line_counts
from unspool.tui.render.code import CodeLines, HunkLines, detect_language
from unspool.tui.render.lines import (
    Canvas,
    Lines,
    LineStack,
    TwoColumnLines,
    align_ends,
    iter_lines,
    truncate_line,
)
from unspool.tui.render.messages import is_message
from unspool.tui.render.palette import Palette, make_style
from unspool.tui.render.row import ListRow, get_disclosure_glyph
from unspool.tui.render.transcript_rows import (
    TURN_HEADER_INDEX,
    ItemRow,
    RefusalReasonRow,
    TurnHeaderRow,
)
from unspool.tui.render.transcript_state import TranscriptState

type DiffSides = tuple[TranscriptState, TranscriptState]
type _Spans = list[tuple[int, int]]

_MIN_TWO_COLUMN_WIDTH = 96
_MAX_WORD_DIFF_LINES = 300
# If a larger fraction of the text changed, highlighting the changes does not help the reader.
_MAX_HIGHLIGHTED_FRACTION = 0.6
# Words that are separated by single spaces. This excludes indentation, padding and newlines.
_WORD_RUN_PATTERN = re.compile(r"\S+( \S+)*")


def is_unified(canvas: Canvas) -> bool:
    """Return whether the two sides are stacked on `canvas`, instead of in two columns."""
    return canvas.width < _MIN_TWO_COLUMN_WIDTH or not canvas.wraps


def get_side_canvas(canvas: Canvas) -> Canvas:
    """Return the part of `canvas` that one side can use."""
    if is_unified(canvas):
        return canvas.reduce_width(2)
    return canvas.clamp_width((canvas.width - 3) // 2)


def render_side_by_side(left: Lines, right: Lines, relation: Relation, canvas: Canvas) -> Lines:
    """Combine `left` and `right`, with a sign for `relation`. Stacked equal sides appear once."""
    palette = canvas.palette
    if is_unified(canvas):
        stack = LineStack()
        if relation is Relation.SAME:
            return stack.add_lines(left if len(left) else right, margin="  ")
        # Piped output uses the signs of a patch.
        left_sign, right_sign = ("◀ ", "▶ ") if canvas.wraps else ("− ", "+ ")
        stack.add_lines(left, margin=Text(left_sign, make_style(palette.red, bold=True)))
        stack.add_lines(right, margin=Text(right_sign, make_style(palette.green, bold=True)))
        return stack
    sign, colour = {
        Relation.SAME: ("│", palette.faint),
        Relation.CHANGED: ("≠", palette.accent),
        Relation.ONLY_LEFT: ("◀", palette.red),
        Relation.ONLY_RIGHT: ("▶", palette.green),
    }[relation]
    return TwoColumnLines(
        left,
        right,
        left_width=get_side_canvas(canvas).width,
        first_divider=Text(f" {sign} ", make_style(colour, bold=True)),
        divider=Text(" │ ", make_style(colour)),
    )


class DiffRow(ListRow, kw_only=False, gc=False):
    """The base class of the rows of a diff."""

    sides: DiffSides

    @property
    def is_different(self) -> bool:
        """Whether the row counts as a difference for navigation."""
        return False

    @property
    def items(self) -> tuple[Item | None, Item | None]:
        """The left and the right item. Each is None if the row has no item on that side."""
        return None, None


class CommonPrefixRow(DiffRow):
    """The row that expands or collapses the steps with which both threads start."""

    step_count: int
    is_open: bool
    is_everything: bool  # The common prefix is the entire diff.

    @property
    def key(self) -> Hashable:
        return "common_prefix"

    def draw_lines(self, canvas: Canvas) -> Lines:
        steps = format_count(self.step_count, "step")
        label = f"No difference in {steps}" if self.is_everything else f"{steps} in common"
        style = make_style(canvas.palette.muted, bold=True)
        return [Text(f"{get_disclosure_glyph(self.is_open)} {label}", style)]


class StepPairRow(DiffRow):
    """An aligned pair of turn headers or of items."""

    number: int  # The index of `pair` in the comparison.
    pair: Pair
    turns: tuple[TranscriptTurn | None, TranscriptTurn | None]
    is_shared: bool  # The pair is in the common prefix.

    @property
    def key(self) -> Hashable:
        return self.number

    @property
    def is_different(self) -> bool:
        return not self.is_shared and self.pair.relation is not Relation.SAME

    @property
    def items(self) -> tuple[Item | None, Item | None]:
        if isinstance(self.pair, TurnPair):
            return None, None
        return self.pair.left, self.pair.right

    @property
    def is_expanded(self) -> bool:
        """Whether the item of either side is expanded."""
        return any(
            item and state.is_expanded(item)
            for state, item in zip(self.sides, self.items, strict=True)
        )

    def draw_lines(self, canvas: Canvas) -> Lines:
        side_canvas = get_side_canvas(canvas)
        left = _render_step(self.pair.left, self.turns[0], self.sides[0], side_canvas)
        right = _render_step(self.pair.right, self.turns[1], self.sides[1], side_canvas)
        if isinstance(self.pair, TurnPair):
            return render_side_by_side(left, right, Relation.SAME, canvas)
        relation = self.pair.relation if self.is_different else Relation.SAME
        # Equal calls can have different outputs, so an expanded pair is always compared.
        if relation is Relation.CHANGED or self.is_expanded:
            left, right = _highlight_changed_words(left, right, canvas.palette)
            if is_unified(canvas) and len(left) and len(right):
                relation = Relation.CHANGED
        return render_side_by_side(left, right, relation, canvas)


class FilePairRow(DiffRow):
    """The heading of one file, with each side's counts of added and removed lines."""

    file: FilePair

    @property
    def key(self) -> Hashable:
        return self.file.path

    @property
    def is_different(self) -> bool:
        return True

    def draw_lines(self, canvas: Canvas) -> Lines:
        side_canvas = get_side_canvas(canvas)
        left = self._render_heading(self.file.left, side_canvas)
        right = self._render_heading(self.file.right, side_canvas)
        relation = _compare_edits(self.file.left.items, self.file.right.items)
        return render_side_by_side(left, right, relation, canvas)

    def _render_heading(self, edits: FileEdits, canvas: Canvas) -> Lines:
        if not edits.items:
            return []
        path = Text(to_single_line(self.file.path, 300), make_style(canvas.palette.blue, bold=True))
        line_counts = render_line_counts(edits.added, edits.removed, canvas.palette)
        return [align_ends(path, line_counts, canvas.width)]


class EditPairRow(DiffRow):
    """Each side's edit of the file at `path` that has the index `number`."""

    path: str
    number: int
    edits: tuple[Item | None, Item | None]

    @property
    def key(self) -> Hashable:
        return self.path, self.number

    @property
    def items(self) -> tuple[Item | None, Item | None]:
        return self.edits

    def estimate_height(self, width: int) -> int:
        return max(item.added + item.removed for item in self.edits if item) + 2

    def draw_lines(self, canvas: Canvas) -> Lines:
        left_edit, right_edit = self.edits
        side_canvas = get_side_canvas(canvas)
        left = self._render_edit(left_edit, self.sides[0], side_canvas)
        right = self._render_edit(right_edit, self.sides[1], side_canvas)
        relation = _compare_edits(
            [left_edit] if left_edit else [], [right_edit] if right_edit else []
        )
        return render_side_by_side(left, right, relation, canvas)

    def _render_edit(self, edit: Item | None, state: TranscriptState, canvas: Canvas) -> Lines:
        if edit is None:
            return []
        body = state.load_body(edit)
        language = detect_language(self.path)
        file_diffs = split_diff_by_file(body.diff, state.transcript.thread.cwd)
        if not file_diffs:
            return CodeLines(body.text, language, canvas, first_line_number=1)
        file_diff = next(
            (diff for diff in file_diffs if self.path in (diff.old_path, diff.new_path)),
            file_diffs[0],
        )
        if not file_diff.hunks:
            label = "deleted" if file_diff.new_path is None else "moved"
            return [truncate_line(Text(label, make_style(canvas.palette.muted)), canvas.width)]
        return HunkLines(file_diff.hunks, language, canvas)


def build_step_rows(diff: Diff, sides: DiffSides, shows_common_prefix: bool) -> Iterator[DiffRow]:
    """Yield the rows that compare the threads step by step."""
    pairs = diff.comparison.pairs
    prefix_length = diff.comparison.shared_row_count
    if prefix_length:
        yield CommonPrefixRow(
            sides,
            step_count=sum(not isinstance(pair, TurnPair) for pair in pairs[:prefix_length]),
            is_open=shows_common_prefix,
            is_everything=prefix_length == len(pairs),
        )
    turns: tuple[TranscriptTurn | None, TranscriptTurn | None] = (None, None)
    follows_header = False
    for index, pair in enumerate(pairs):
        is_header = isinstance(pair, TurnPair)
        if isinstance(pair, TurnPair):
            turns = (pair.left or turns[0], pair.right or turns[1])
        is_shared = index < prefix_length
        if shows_common_prefix or not is_shared:
            row = StepPairRow(sides, number=index, pair=pair, turns=turns, is_shared=is_shared)
            starts_block = is_header or any(item and is_message(item) for item in row.items)
            if index > 0 and (index == prefix_length or (starts_block and not follows_header)):
                row.gap = 1
            yield row
        follows_header = is_header


def build_file_rows(diff: Diff, sides: DiffSides) -> Iterator[DiffRow]:
    """Yield the rows that compare the threads' edits, file by file."""
    for file_index, file in enumerate(diff.files):
        yield FilePairRow(sides, file, gap=file_index > 0)
        for index, edits in enumerate(zip_longest(file.left.items, file.right.items)):
            yield EditPairRow(sides, path=file.path, number=index, edits=edits, gap=index > 0)


def _render_step(
    step: TranscriptTurn | Item | None,
    turn: TranscriptTurn | None,
    state: TranscriptState,
    canvas: Canvas,
) -> Lines:
    """Render one side of a pair in the same way as the transcript view does."""
    if step is None or turn is None:
        return []
    if isinstance(step, TranscriptTurn):
        return TurnHeaderRow(state, step, TURN_HEADER_INDEX).draw_lines(canvas)
    stack = LineStack().add_lines(ItemRow(state, turn, index=0, item=step).draw_lines(canvas))
    if step.feedback:
        stack.add_lines(RefusalReasonRow(state, turn, index=0, item=step).draw_lines(canvas))
    return stack


def _compare_edits(left: list[Item], right: list[Item]) -> Relation:
    if not left:
        return Relation.ONLY_RIGHT
    if not right:
        return Relation.ONLY_LEFT
    is_same = [item.digest for item in left] == [item.digest for item in right]
    return Relation.SAME if is_same else Relation.CHANGED


def _highlight_changed_words(left: Lines, right: Lines, palette: Palette) -> tuple[Lines, Lines]:
    """Highlight the words that differ, unless the sides are too long or too dissimilar."""
    if len(left) + len(right) > _MAX_WORD_DIFF_LINES:
        return left, right
    left_text = Text("\n").join(iter_lines(left))
    right_text = Text("\n").join(iter_lines(right))
    left_changes, right_changes = find_changed_words(left_text.plain, right_text.plain)
    left_spans = _find_word_runs(left_text.plain, left_changes)
    right_spans = _find_word_runs(right_text.plain, right_changes)
    changed_length = sum(end - start for start, end in left_spans + right_spans)
    total_length = sum(len(" ".join(text.plain.split())) for text in (left_text, right_text))
    if changed_length > _MAX_HIGHLIGHTED_FRACTION * total_length:
        return left, right
    removed_style = _make_change_style(palette.removed_word, fallback_colour=palette.red)
    added_style = _make_change_style(palette.added_word, fallback_colour=palette.green)
    _highlight_spans(left_text, left_spans, removed_style, palette)
    _highlight_spans(right_text, right_spans, added_style, palette)
    return left_text.split(allow_blank=True), right_text.split(allow_blank=True)


def _find_word_runs(text: str, spans: _Spans) -> _Spans:
    """Split `spans` of `text` so that they cover no indentation, padding or newline."""
    return [
        match.span()
        for start, end in spans
        for match in _WORD_RUN_PATTERN.finditer(text, start, end)
    ]


def _make_change_style(background: str | None, fallback_colour: str) -> Style:
    if background:
        return make_style(background=background)
    return make_style(fallback_colour, underline=True)


def _highlight_spans(text: Text, spans: _Spans, style: Style, palette: Palette) -> None:
    """Apply `style` to `spans`, except over a call's outcome: `exit 1` must not become green."""
    outcome_styles = (make_style(palette.red), make_style(palette.green))
    first_line_length = len(text.plain.partition("\n")[0])
    outcomes = [
        span
        for span in text.spans
        if span.end <= first_line_length and span.style in outcome_styles
    ]
    for start, end in spans:
        if not any(outcome.start < end and start < outcome.end for outcome in outcomes):
            text.stylize(style, start, end)
