"""The rows of the Project tab: its digest, issues, loops, activity and model-written summaries."""

from collections.abc import Container, Hashable, Iterator

from rich.text import Text

from unspool.core.common.formatting import (
    format_age,
    format_count,
    format_duration,
    format_timestamp,
)
from unspool.core.common.patches import to_relative_path
from unspool.core.common.text import escape_markdown, to_single_line
from unspool.core.facts.types import Fact
from unspool.core.history.project_overview import ProjectOverview
from unspool.core.llm.tree import TreeMessage
from unspool.core.model.llm import SummaryNode
from unspool.core.model.thread import Thread
from unspool.core.projects.issues import format_issue_markdown
from unspool.core.sessions.catalog import Catalog
from unspool.tui.render.lines import Canvas, Lines, align_with_optional_suffix, join_texts
from unspool.tui.render.palette import make_style
from unspool.tui.render.row import ListRow, get_disclosure_glyph
from unspool.tui.render.session_rows import HeadingRow

_MAX_COLLAPSED_SECTION_ENTRIES = 8
_COLOUR_BY_STATUS = {
    "done": "green",
    "completed": "green",
    "blocked": "red",
    "blocker": "red",
    "failed": "red",
    "parked": "red",
    "timed_out": "red",
    "in_progress": "accent",
    "running": "accent",
}


class ProjectEntryRow(ListRow, kw_only=True):
    """One entry of a section. The detail pane shows `detail_markdown` or, if None, `thread`."""

    id: Hashable
    text: str
    label: str = ""
    colour: str = "muted"  # The name of the `Palette` field that colours `label`.
    suffix: str = ""
    depth: int = 0
    is_open: bool | None = None  # None if the entry has no children.
    detail_markdown: str | None = None
    thread: Thread | None = None
    item_key: tuple[int, int] | None = None
    node: SummaryNode | None = None

    @property
    def key(self) -> Hashable:
        return self.id

    def draw_lines(self, canvas: Canvas) -> Lines:
        palette = canvas.palette
        muted = make_style(palette.muted)
        glyph = " " if self.is_open is None else get_disclosure_glyph(self.is_open)
        label = Text(to_single_line(self.label, 24), make_style(getattr(palette, self.colour)))
        left = Text.assemble(
            ("  " * self.depth + f"{glyph} ", muted),
            join_texts(label, Text(to_single_line(self.text)), separator=" "),
        )
        suffix = Text(to_single_line(self.suffix), muted)
        return [align_with_optional_suffix(left, suffix, canvas.width)]


class ProjectRowBuilder:
    """An iterable of the rows for `overview`.

    `expanded_keys` contains the keys of the open entries, and the titles of the sections that are
    shown in full. `messages_by_node` maps a summary node's id to the messages to list under it:
    those of a leaf, or the hits of a search.
    """

    def __init__(
        self,
        overview: ProjectOverview,
        catalog: Catalog,
        expanded_keys: Container[Hashable],
        messages_by_node: dict[str, list[TreeMessage]],
    ) -> None:
        self._overview = overview
        self._catalog = catalog
        self._expanded_keys = expanded_keys
        self._messages_by_node = messages_by_node

    def __iter__(self) -> Iterator[ListRow]:
        entries_by_section = {
            "Digest": self._iter_digest_rows(),
            "Issues": self._iter_issue_rows(),
            "Loops": self._iter_loop_rows(),
            "Not committed": self._iter_uncommitted_rows(),
            "Recent activity": self._iter_session_rows(),
            "Summary tree": self._iter_tree_rows(),
            "Insights": self._iter_insight_rows(),
            "Waiting for a summary": self._iter_queue_rows(),
        }
        for section, entries in entries_by_section.items():
            if rows := self._truncate_section(section, list(entries)):
                yield HeadingRow(section, gap=section != "Digest")
                yield from rows

    def _truncate_section(self, section: str, rows: list[ProjectEntryRow]) -> list[ProjectEntryRow]:
        """Replace the excess top-level `rows` with one "N more" row, unless `section` is open."""
        top_level_indexes = [index for index, row in enumerate(rows) if row.depth == 0]
        hidden_count = len(top_level_indexes) - _MAX_COLLAPSED_SECTION_ENTRIES
        if hidden_count <= 1 or section in self._expanded_keys:
            return rows
        end = top_level_indexes[_MAX_COLLAPSED_SECTION_ENTRIES]
        more_row = ProjectEntryRow(id=section, text="", label=f"{hidden_count} more", is_open=False)
        return [*rows[:end], more_row]

    def _iter_digest_rows(self) -> Iterator[ProjectEntryRow]:
        digest = self._overview.digest
        blocks = [
            f"### {title}\n" + "".join(f"- {escape_markdown(line)}\n" for line in lines)
            for title, lines in digest.sections.items()
        ]
        markdown = "\n".join(blocks) or "Nothing was edited, finished or corrected."
        markdown += "\n\n*`unspool setup --digest` gives this to each new session of Claude Code.*"
        line_count = sum(len(lines) for lines in digest.sections.values())
        yield ProjectEntryRow(
            id="digest",
            text=f"The last {format_count(digest.days, 'day')}",
            suffix=format_count(line_count, "line"),
            detail_markdown=markdown,
        )

    def _iter_issue_rows(self) -> Iterator[ProjectEntryRow]:
        for issue in self._overview.issues:
            key = ("issue", issue.id)
            is_open = key in self._expanded_keys if issue.linked_sessions else None
            yield ProjectEntryRow(
                id=key,
                text=issue.title,
                label=issue.id,
                colour=_COLOUR_BY_STATUS.get(issue.status or "", "blue"),
                suffix=issue.status_label,
                is_open=is_open,
                detail_markdown=format_issue_markdown(issue),
            )
            if not is_open:
                continue
            for linked_session in issue.linked_sessions:
                yield _build_fact_row(
                    linked_session.links[0],
                    parent_key=key,
                    text=linked_session.session.primary_thread.title,
                    suffix=", ".join(linked_session.evidence),
                    depth=1,
                )

    def _iter_loop_rows(self) -> Iterator[ProjectEntryRow]:
        threads_by_id = self._catalog.threads
        for run in self._overview.loops:
            key = ("loop", run.name, run.started)
            status = run.status or "unknown"
            threads = [
                threads_by_id[thread_id]
                for thread_id in dict.fromkeys(run.thread_ids)
                if thread_id in threads_by_id
            ]
            is_open = key in self._expanded_keys if threads else None
            properties = {
                "Status": f"{status} in {run.state}",
                "Started": format_timestamp(run.started),
                "Took": format_duration(run.duration_ms) if run.duration_ms else None,
                "Iterations": run.iterations,
                "Retries": run.retries,
                "Error": run.error,
            }
            markdown = "".join(
                f"- {name}: {escape_markdown(str(value))}\n"
                for name, value in properties.items()
                if value
            )
            yield ProjectEntryRow(
                id=key,
                text=run.name,
                label=status,
                colour=_COLOUR_BY_STATUS.get(status, "muted"),
                suffix=format_age(run.started),
                is_open=is_open,
                detail_markdown=markdown,
            )
            if not is_open:
                continue
            for thread in threads:
                yield ProjectEntryRow(
                    id=(key, thread.id), text=thread.title, depth=1, thread=thread
                )

    def _iter_uncommitted_rows(self) -> Iterator[ProjectEntryRow]:
        for file in self._overview.uncommitted:
            path = to_relative_path(file.path, self._overview.project.path)
            yield _build_fact_row(file, parent_key=file.path, text=path, suffix=file.state, depth=0)

    def _iter_session_rows(self) -> Iterator[ProjectEntryRow]:
        for session in self._overview.project.sessions:
            thread = session.primary_thread
            suffix = format_age(thread.ended)
            if commit_count := session.totals.commits:
                suffix = f"{format_count(commit_count, 'commit')} · {suffix}"
            yield ProjectEntryRow(
                id=("session", session.id), text=thread.title, suffix=suffix, thread=thread
            )

    def _iter_tree_rows(self) -> Iterator[ProjectEntryRow]:
        if root := self._overview.root:
            yield from self._iter_node_rows(root, depth=0)
        elif self._overview.queue is not None:  # A model is configured.
            hint = f"`B` has your model summarise the whole project. {self._overview.spent}"
            yield ProjectEntryRow(id="tree", text="Not built yet", detail_markdown=hint)

    def _iter_node_rows(self, node: SummaryNode, depth: int) -> Iterator[ProjectEntryRow]:
        is_open = node.id in self._expanded_keys
        message_count = format_count(node.messages, "message")
        byline = escape_markdown(f"{message_count} · {node.attribution} · node {node.id[:8]}")
        # Two trailing spaces are a hard line break in Markdown.
        body = escape_markdown(node.text).replace("\n", "  \n")
        yield ProjectEntryRow(
            id=node.id,
            text=node.text,
            label="✦",
            colour="purple",
            suffix=message_count,
            depth=depth,
            is_open=is_open,
            detail_markdown=f"*{byline}*\n\n{body}",
            node=node,
        )
        if not is_open:
            return
        for message in self._messages_by_node.get(node.id, ()):
            item = message.item
            yield ProjectEntryRow(
                id=(node.id, item.log, item.seq),
                text=item.text or "",
                label=item.kind,
                depth=depth + 1,
                thread=message.thread,
                item_key=(item.log, item.seq),
            )
        for child in self._overview.tree.list_children(node):
            yield from self._iter_node_rows(child, depth + 1)

    def _iter_insight_rows(self) -> Iterator[ProjectEntryRow]:
        for index, entry in enumerate(self._overview.insights):
            insight = entry.insight
            byline = escape_markdown(f"written by {entry.source.model}, of {entry.thread.title}")
            yield ProjectEntryRow(
                id=("insight", index),
                text=insight.title,
                label=f"✦ {insight.type}",
                colour="purple",
                detail_markdown=f"*{byline}*\n\n{escape_markdown(insight.body)}",
                thread=entry.thread,
            )

    def _iter_queue_rows(self) -> Iterator[ProjectEntryRow]:
        for entry in self._overview.queue or ():
            markdown = f"{self._overview.spent} `M` summarises it now."
            if error := entry.record.error:
                attempts = format_count(entry.record.attempts, "failed attempt")
                markdown = f"{attempts}. {escape_markdown(error)}\n\n{markdown}"
            yield ProjectEntryRow(
                id=("queue", entry.thread.id),
                text=entry.thread.label,
                label="" if entry.state == "waiting" else entry.state,
                colour=_COLOUR_BY_STATUS.get(entry.state, "muted"),
                detail_markdown=markdown,
                thread=entry.thread,
            )


def _build_fact_row(
    fact: Fact, *, parent_key: Hashable, text: str, suffix: str, depth: int
) -> ProjectEntryRow:
    """Return a row that opens the transcript at the item from which `fact` was extracted."""
    return ProjectEntryRow(
        id=(parent_key, fact.thread.id),
        text=text,
        suffix=suffix,
        depth=depth,
        thread=fact.thread,
        item_key=(fact.log, fact.seq),
    )
