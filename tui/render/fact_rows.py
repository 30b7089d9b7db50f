"""The rows of the facts screen, with one section for each type of fact."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from unspool.core.common.formatting import format_byte_size, format_count, format_duration
from unspool.core.common.patches import to_relative_path
from unspool.core.common.text import to_single_line
from unspool.core.facts.session_facts import (
    ChangedFile,
    FailureCluster,
    ProgramUse,
    SessionFacts,
    ToolUse,
    UncommittedFile,
)
from unspool.core.facts.types import Commit, Fact, PullRequest, Skill, Task, TestRun
from unspool.core.model.labels import format_edge_label
from unspool.tui.render.lines import (
    Canvas,
    Lines,
    align_ends,
    align_with_optional_suffix,
    join_texts,
    wrap_text,
)
from unspool.tui.render.palette import Palette, make_style
from unspool.tui.render.row import ListRow
from unspool.tui.render.session_rows import HeadingRow

_MAX_LINES_PER_DETAIL = 3
_MAX_FAILING_TEST_NAMES = 5
# In these sections, each row names its thread if the facts come from several threads.
_EVENT_SECTIONS = ("Commits", "Pull requests", "Test runs")
_CHECKBOX_BY_STATUS = {"completed": "☑", "in_progress": "▶"}


class _FactText(NamedTuple):
    """A fact's text: `title` and `suffix` at the ends of the first line, and `details` below."""

    title: Text
    suffix: Text | None = None
    details: Sequence[Text] = ()


class FactRow(ListRow, kw_only=False):
    """The fact at the index `number` in the section with the title `section`."""

    section: str
    number: int
    fact: Fact
    shows_thread_label: bool = False

    @property
    def key(self) -> Hashable:
        return self.section, self.number

    def draw_lines(self, canvas: Canvas) -> Lines:
        title, suffix, details = _render_fact(self.fact, canvas.palette)
        suffix = suffix or Text()
        if self.shows_thread_label and (label := format_edge_label(self.fact.thread)):
            label_text = Text(label, make_style(canvas.palette.purple))
            suffix = _join_words(label_text, suffix)
        if isinstance(self.fact, Commit):
            lines = [align_with_optional_suffix(title, suffix, canvas.width)]
        else:
            lines = [align_ends(title, suffix, canvas.width)]
        for detail in details:
            detail_lines = wrap_text(detail, canvas.width - 2)[:_MAX_LINES_PER_DETAIL]
            lines += (Text("  ") + line for line in detail_lines)
        return lines


def build_fact_rows(facts: SessionFacts) -> Iterator[ListRow]:
    """Yield a heading and the rows of each section of `facts` that is not empty."""
    facts_by_section: dict[str, Sequence[Fact]] = {
        "Commits": facts.commits,
        "Pull requests": facts.pull_requests,
        "Files changed": facts.files,
        "Not committed": [file for file in facts.uncommitted if file.status],
        "Test runs": facts.test_runs,
        "Failures": _list_failures_with_fixes(facts.failures),
        "Plan": facts.tasks,
        "Skills and commands": facts.skills,
        "Programs": facts.programs,
        "Tools": facts.tools,
    }
    gap = 0
    for section, section_facts in facts_by_section.items():
        if not section_facts:
            continue
        heading = section
        if section == "Files changed":
            added = sum(file.added for file in facts.files)
            removed = sum(file.removed for file in facts.files)
            heading += f" +{added} −{removed} in all edits"
        yield HeadingRow(heading, gap=gap)
        gap = 1
        shows_thread_label = (
            section in _EVENT_SECTIONS and len({fact.thread.id for fact in section_facts}) > 1
        )
        for index, fact in enumerate(section_facts):
            yield FactRow(section, number=index, fact=fact, shows_thread_label=shows_thread_label)


def _list_failures_with_fixes(clusters: list[FailureCluster]) -> list[Fact]:
    """Return each cluster, followed by the steps of its fix and the run that then passed."""
    facts: list[Fact] = []
    for cluster in clusters:
        facts.append(cluster)
        if cluster.fix:
            facts += cluster.fix.steps
            facts.append(cluster.fix.passed)
    return facts


def _render_fact(fact: Fact, palette: Palette) -> _FactText:
    muted = palette.muted
    cwd = fact.thread.cwd
    match fact:
        case Commit():
            sha = _render_value(fact.sha[:7], palette.accent)
            suffix = fact.branch if fact.action == "commit" else fact.action
            title = _join_words(sha, _render_value(fact.subject))
            return _FactText(title, _render_value(suffix, muted))
        case PullRequest():
            title = _join_words(
                _render_value(f"#{fact.number or '?'}", palette.purple),
                _render_value(fact.action, muted),
                _render_value(fact.title or fact.repo),
            )
            return _FactText(title, _render_value(fact.state, muted))
        case ChangedFile():
            state = "deleted" if fact.operation == "delete" else (fact.commit_sha or "")[:7]
            changes = _join_words(
                _render_value(state, muted),
                _render_value(f"+{fact.added}", palette.green),
                _render_value(f"−{fact.removed}", palette.red),
            )
            return _FactText(_render_value(to_relative_path(fact.path, cwd)), changes)
        case UncommittedFile():
            path = _render_value(to_relative_path(fact.path, cwd))
            return _FactText(path, _render_value(fact.state, muted))
        case TestRun():
            return _render_test_run(fact, palette)
        case FailureCluster():
            return _render_failure_cluster(fact, palette)
        case Task():
            colour = palette.green if fact.status == "completed" else muted
            checkbox = _render_value(_CHECKBOX_BY_STATUS.get(fact.status, "☐"), colour)
            return _FactText(_join_words(checkbox, _render_value(fact.text)))
        case Skill():
            name = _render_value(f"/{fact.name}", palette.blue)
            title = _join_words(name, _render_value(fact.arguments))
            return _FactText(title, _render_value(fact.outcome, muted))
        case ProgramUse():
            totals = format_count(fact.runs, "run")
            if fact.duration_ms:
                totals += f" · {format_duration(fact.duration_ms)}"
            usage = _render_usage(totals, fact.failed, palette)
            return _FactText(_render_value(fact.program), usage)
        case ToolUse():
            title = _join_words(_render_value(fact.tool), _render_value(f"×{fact.calls}", muted))
            input_size = format_byte_size(fact.input_size)
            output_size = format_byte_size(fact.output_size)
            totals = f"{input_size} in · {output_size} out"
            return _FactText(title, _render_usage(totals, fact.failed, palette))
        case _:  # A step of a failure's fix.
            description = _render_value(to_relative_path(fact.describe(), cwd), muted)
            return _FactText(Text("  ↳ ", make_style(muted)) + description)


def _render_test_run(run: TestRun, palette: Palette) -> _FactText:
    if run.ok:
        result = _render_value(f"✓ {run.result}", palette.green)
    else:
        result = _render_value(f"✗ {run.result}", palette.red)
    test_names = [
        _render_value(test_id.rpartition("::")[2], palette.muted)
        for test_id in run.failing[:_MAX_FAILING_TEST_NAMES]
    ]
    title = _join_words(result, _render_value(run.command, palette.muted))
    return _FactText(title, details=test_names)


def _render_failure_cluster(cluster: FailureCluster, palette: Palette) -> _FactText:
    words = [_render_value("✗", palette.red), _render_value(cluster.program)]
    if len(cluster.failures) > 1:
        words.append(_render_value(f"{len(cluster.failures)}×", palette.red))
    details = [_render_value(cluster.signature)]
    if cluster.fix:
        details.append(_render_value("It passed after:", palette.green))
    return _FactText(_join_words(*words), details=details)


def _render_usage(totals: str, failed_count: int, palette: Palette) -> Text:
    failures = Text(f"{failed_count} failed ", make_style(palette.red)) if failed_count else Text()
    return _join_words(failures, _render_value(totals, palette.muted))


def _render_value(value: str | None, colour: str | None = None) -> Text:
    """Render transcript text on one line. An absent `value` gives an empty text."""
    return Text(to_single_line(value, 300), make_style(colour)) if value else Text()


def _join_words(*parts: Text) -> Text:
    return join_texts(*parts, separator=" ")
