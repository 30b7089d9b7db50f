"""Extract the issue ids in a prompt, a branch name or a commit message."""

import re
from typing import override

from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.extractors.commits import CommitRow, extract_commits
from unspool.core.model.issue_ids import iter_issue_ids
from unspool.core.model.thread import Action

_MAX_TEXT_CHARS = 20_000
_MAX_ID_CHARS = 40
_MAX_IDS_PER_PROMPT = 20  # a longer list is pasted text, not the subject of the prompt
_CLOSING_REFERENCE = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|issue):? +(\S+)", re.IGNORECASE
)


class IssueMentionRow(FactRow):
    """One occurrence of an issue id."""

    issue: str
    evidence: str  # prompt, branch or commit
    certain: bool  # if false, it counts only in a project that has used its prefix in upper case

    @override
    def is_certain(self) -> bool:
        """Return whether the item itself contains the id. A branch name is not part of the item."""
        return self.certain and self.evidence != "branch"


def extract_issue_mentions(context: ExtractionContext) -> list[IssueMentionRow]:
    """Return the issue of each commit of a shell call, or the issues of a prompt and its branch."""
    if context.item.action is Action.SHELL:
        return _extract_commit_mentions(context)
    prompt_ids = _find_certain_issue_ids(context.body.text, context)[:_MAX_IDS_PER_PROMPT]
    rows = [_build_row(context, issue, "prompt", certain=True) for issue in prompt_ids]
    for issue, certain in _find_issue_ids(context.branch or "", context).items():
        rows.append(_build_row(context, issue, "branch", certain))
    return rows


def _extract_commit_mentions(context: ExtractionContext) -> list[IssueMentionRow]:
    commits = extract_commits(context)
    rows = []
    for commit in commits:
        if not commit.sha and context.item.status != "completed":
            continue
        # The output has only the subject, but the command has the full message.
        command = context.body.text.partition("commit")[2] if len(commits) == 1 else ""
        message = f"{commit.subject or ''}\n{command}"
        if mention := _select_commit_issue(commit, message, context):
            issue, certain = mention
            rows.append(_build_row(context, issue, "commit", certain))
    return rows


def _select_commit_issue(
    commit: CommitRow, message: str, context: ExtractionContext
) -> tuple[str, bool] | None:
    """Return one issue id for `commit`, and whether it is certain.

    It is the issue that `message` closes, else the first in `message`, else the branch's.
    """
    closed_references = " ".join(_CLOSING_REFERENCE.findall(message))
    for text in (closed_references, message):
        if issue_ids := _find_certain_issue_ids(text, context):
            return issue_ids[0], True
    return next(iter(_find_issue_ids(commit.branch or "", context).items()), None)


def _find_certain_issue_ids(text: str, context: ExtractionContext) -> list[str]:
    return [issue for issue, certain in _find_issue_ids(text, context).items() if certain]


def _find_issue_ids(text: str, context: ExtractionContext) -> dict[str, bool]:
    """Map each issue id in `text` to whether it is certain. The certain ids come first."""
    text = text[:_MAX_TEXT_CHARS]
    matches = list(iter_issue_ids(text)) if "-" in text else []
    for pattern in context.issue_patterns:
        for match in pattern.finditer(text):
            if match[0]:
                matches.append((match[0].upper()[:_MAX_ID_CHARS], True))
    certainty_by_id = {issue: True for issue, certain in matches if certain}
    for issue, _ in matches:
        certainty_by_id.setdefault(issue, False)
    return certainty_by_id


def _build_row(
    context: ExtractionContext, issue: str, evidence: str, certain: bool
) -> IssueMentionRow:
    return IssueMentionRow(
        *context.get_row_prefix(), issue=issue, evidence=evidence, certain=certain
    )
