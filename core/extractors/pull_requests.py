"""Extract pull requests that a successful `gh pr` command created, merged, closed or reviewed."""

import re
from itertools import pairwise

from unspool.core.extractors.base import ExtractionContext, FactRow
from unspool.core.model.thread import Status

_ACTION_BY_SUBCOMMAND = {
    "create": "create",
    "new": "create",
    "merge": "merge",
    "close": "close",
    "review": "review",
}
_MAX_OUTPUT_CHARS = 20_000
_REPO_NAME = r"(?P<repo>\w[\w.-]{0,99}/[\w.-]{1,100})"
_URL = re.compile(rf"https?://[\w.:-]{{1,200}}/{_REPO_NAME}/pull/(?P<number>\d{{1,9}})\b")
_MENTION = re.compile(rf"[Pp]ull request {_REPO_NAME}?#(?P<number>\d{{1,9}})\b")
_NUMBER_ARGUMENT = re.compile(r"#?([0-9]{1,9})")
_REPO_ARGUMENT = re.compile(rf"(?:.*[/:])?{_REPO_NAME}")
_ERROR_LINE = re.compile(
    rf"^X Pull request {_REPO_NAME}?#(?P<number>\d{{1,9}})\b"
    r"|^GraphQL: .{0,500}\((?P<mutation>\w+)\)$",
    re.MULTILINE,
)
_GRAPHQL_MUTATIONS_BY_ACTION = {
    "merge": ("mergePullRequest", "enablePullRequestAutoMerge"),
    "close": ("closePullRequest",),
    "review": ("addPullRequestReview",),
}
_OPTIONS_WITHOUT_EVENT = frozenset({"--help", "-h", "--dry-run", "--disable-auto"})
_OPTIONS_WITH_VALUE = frozenset(
    """-R --repo -b --body -F --body-file -t --subject --title -A --author-email
    --match-head-commit""".split()  # noqa: SIM905
)


class PullRequestRow(FactRow):
    """One action on a pull request."""

    position: int  # the index among the pull request events of the call
    action: str  # create, merge, close or review
    branch: str | None
    number: int | None = None
    repo: str | None = None
    url: str | None = None


def extract_pull_requests(context: ExtractionContext) -> list[PullRequestRow]:
    """Return a row for each `gh pr` command of a successful shell call.

    A pipe can hide the failure of one command, so the output is checked as well as the status.
    """
    if "gh" not in context.programs or context.item.status is not Status.COMPLETED:
        return []
    output_tail = context.output[-_MAX_OUTPUT_CHARS:]
    created_urls = iter(_find_created_urls(context.output))
    errors = list(_ERROR_LINE.finditer(output_tail))
    rows: list[PullRequestRow] = []
    for command in context.commands:
        if command.program != "gh" or "pr" not in command.words[:3]:
            continue
        arguments = command.get_arguments()
        match _list_positional_arguments(arguments):
            case ["pr", subcommand, *operands] if subcommand in _ACTION_BY_SUBCOMMAND:
                selector = operands[0] if operands else ""
            case _:
                continue
        if _OPTIONS_WITHOUT_EVENT.intersection(arguments):
            continue
        row = PullRequestRow(
            *context.get_row_prefix(),
            position=len(rows),
            action=_ACTION_BY_SUBCOMMAND[subcommand],
            branch=context.branch,
            repo=_parse_repo_option(arguments),
        )
        if row.action == "create":
            url = next(created_urls, None)
            if url is None:
                continue
            _set_reference(row, url)
        else:
            _identify_pull_request(row, selector, output_tail)
            error = next((error for error in errors if _is_error_for(error, row)), None)
            if error:
                errors.remove(error)  # it applies to one command, since a retry may succeed
                continue
        rows.append(row)
    return rows


def _find_created_urls(output: str) -> list[re.Match[str]]:
    """Return the URLs of new pull requests in `output`."""
    # If the branch already has a pull request, `gh pr create` prints that URL in its error.
    urls = [
        url
        for url in _URL.finditer(output)
        if "already exists" not in output[max(0, url.start() - 30) : url.start()]
    ]
    # A new URL starts a line. Others come from `gh pr view` or `gh pr list` in the same call.
    urls_at_line_start = [url for url in urls if not url.start() or output[url.start() - 1] == "\n"]
    return urls_at_line_start or urls


def _is_error_for(error: re.Match[str], row: PullRequestRow) -> bool:
    """Return whether `error`, a match of `_ERROR_LINE`, reports that the action in `row` failed."""
    if error["mutation"]:
        return error["mutation"] in _GRAPHQL_MUTATIONS_BY_ACTION[row.action]
    return row.action != "review" and int(error["number"]) == row.number


def _list_positional_arguments(arguments: list[str]) -> list[str]:
    options_with_value = _OPTIONS_WITH_VALUE
    if "close" in arguments[:4]:  # in `gh pr review`, these two are flags without a value
        options_with_value |= {"-c", "--comment"}
    return [
        argument
        for previous, argument in pairwise(["", *arguments])
        if previous not in options_with_value and not argument.startswith("-")
    ]


def _parse_repo_option(arguments: list[str]) -> str | None:
    """Return `owner/name` from the `-R` or `--repo` option, whose value can also be a URL."""
    for previous, argument in pairwise(["", *arguments]):
        if previous in ("-R", "--repo") or argument.startswith("--repo="):
            value = argument.removeprefix("--repo=").removesuffix(".git")
            match = _REPO_ARGUMENT.fullmatch(value[:300])
            return match["repo"] if match else None
    return None


def _identify_pull_request(row: PullRequestRow, selector: str, output: str) -> None:
    """Set the number and repository of `row` from the `selector` argument and from `output`."""
    if url := _URL.match(selector):
        _set_reference(row, url)
        return
    if number := _NUMBER_ARGUMENT.fullmatch(selector):
        row.number = int(number[1])
    for pattern in (_MENTION, _URL):
        for reference in pattern.finditer(output):
            if row.number in (None, int(reference["number"])):
                _set_reference(row, reference)
                return


def _set_reference(row: PullRequestRow, reference: re.Match[str]) -> None:
    """Copy the fields of `reference`, a match of `_URL` or `_MENTION`, to `row`."""
    row.number = int(reference["number"])
    row.repo = reference["repo"] or row.repo
    row.url = reference[0] if reference.re is _URL else None
