"""The list of extractors, and the collector that applies them to items.

A new kind of fact needs a module in this package, an entry in `EXTRACTORS`, and a view in
cache/facts.sql.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unspool.core.common.text import COLOUR_CODE
from unspool.core.config.settings import CaptureSetting
from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.extractors.commits import CommitRow, extract_commits
from unspool.core.extractors.failures import FailureRow, extract_failures
from unspool.core.extractors.files import FileEventRow, extract_file_events
from unspool.core.extractors.issue_mentions import IssueMentionRow, extract_issue_mentions
from unspool.core.extractors.plans import PlanRow, extract_plans
from unspool.core.extractors.programs import ProgramsRow, extract_programs, list_programs
from unspool.core.extractors.pull_requests import PullRequestRow, extract_pull_requests
from unspool.core.extractors.shell_parser import DISPLAY_PROGRAMS, parse_commands
from unspool.core.extractors.skills import SkillRow, extract_skills
from unspool.core.extractors.test_runs import TestRunRow, extract_test_runs
from unspool.core.model.thread import Action, FactKind, Kind
from unspool.core.readers.base import ParsedItem


class Extractor(NamedTuple):
    """The definition of one kind of fact."""

    kind: FactKind
    table: str  # in the cache's `raw` schema
    row_type: type[FactRow]
    extract: Callable[[ExtractionContext], Sequence[FactRow]]
    item_types: Sequence[Action | Kind]  # the tool actions and message kinds that it runs on
    includes_copies: bool = False  # whether it also runs on items that a fork copied


EXTRACTORS = (
    Extractor(
        kind=FactKind.COMMIT,
        table="commits",
        row_type=CommitRow,
        extract=extract_commits,
        item_types=[Action.SHELL],
    ),
    Extractor(
        kind=FactKind.PR,
        table="pulls",
        row_type=PullRequestRow,
        extract=extract_pull_requests,
        item_types=[Action.SHELL],
    ),
    Extractor(
        kind=FactKind.TEST,
        table="test_runs",
        row_type=TestRunRow,
        extract=extract_test_runs,
        item_types=[Action.SHELL],
    ),
    Extractor(
        kind=FactKind.PROGRAM,
        table="programs",
        row_type=ProgramsRow,
        extract=extract_programs,
        item_types=[Action.SHELL],
    ),
    Extractor(
        kind=FactKind.FILE,
        table="file_events",
        row_type=FileEventRow,
        extract=extract_file_events,
        item_types=[Action.READ, Action.WRITE, Action.EDIT],
    ),
    Extractor(
        kind=FactKind.SKILL,
        table="skills",
        row_type=SkillRow,
        extract=extract_skills,
        item_types=[Kind.SLASH, Kind.CONTEXT, Action.OTHER],
    ),
    Extractor(
        kind=FactKind.FAILURE,
        table="failures",
        row_type=FailureRow,
        extract=extract_failures,
        item_types=list(Action),
    ),
    Extractor(
        kind=FactKind.PLAN,
        table="plans",
        row_type=PlanRow,
        extract=extract_plans,
        item_types=[Action.PLAN],
        includes_copies=True,  # a fork continues the plan that it copied
    ),
    Extractor(
        kind=FactKind.ISSUE,
        table="mentions",
        row_type=IssueMentionRow,
        extract=extract_issue_mentions,
        item_types=[Kind.PROMPT, Kind.SLASH, Action.SHELL],
    ),
)
_EXTRACTORS_BY_ITEM_TYPE = {
    item_type: [extractor for extractor in EXTRACTORS if item_type in extractor.item_types]
    for item_type in (*Action, *Kind)
}


class FactCollector:
    """Runs the extractors on items, and accumulates the results in `rows` by table name."""

    def __init__(
        self, capture: CaptureSetting, issue_patterns: Sequence[re.Pattern[str]] = ()
    ) -> None:
        self.rows: dict[str, list[FactRow]] = defaultdict(list)
        self._capture = capture
        self._issue_patterns = issue_patterns

    def extract_facts(self, parsed_item: ParsedItem) -> list[FactKind]:
        """Add the facts of `parsed_item` to `rows`, and return the kinds that are certain.

        An open tool call is skipped. Only open calls are revised later, so no row becomes stale.
        """
        item = parsed_item.item
        extractors = _EXTRACTORS_BY_ITEM_TYPE[item.action or item.kind]
        if not extractors or item.status == "open" or item.wrapper:
            return []
        if item.copied:
            extractors = [extractor for extractor in extractors if extractor.includes_copies]
            if not extractors:
                return []
        body = parsed_item.body
        commands = parse_commands(body.text) if item.action == "shell" else []
        programs = list_programs(commands)
        is_display_only = DISPLAY_PROGRAMS.issuperset(programs)
        output = body.output + parsed_item.later_output
        if (item.status == "failed" or not is_display_only) and "\x1b" in output:
            output = COLOUR_CODE.sub("", output)
        context = ExtractionContext(
            item=item,
            body=body,
            output=output,
            cwd=parsed_item.cwd,
            branch=parsed_item.branch,
            capture=self._capture,
            issue_patterns=self._issue_patterns,
            commands=commands,
            programs=programs,
            is_display_only=is_display_only,
        )
        kinds = []
        for extractor in extractors:
            if rows := extractor.extract(context):
                self.rows[extractor.table] += rows
                if rows[0].is_certain():
                    kinds.append(extractor.kind)
        return kinds
