"""Extract test runs from the summary that the test runner prints.

The exit status is ignored: a pipe replaces it, but usually preserves the summary.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from unspool.core.common.text import to_single_line
from unspool.core.extractors.base import ExtractionContext, FactRow, iter_lines_containing

_MAX_FAILING_NAMES = 50
_MAX_COMMAND_CHARS = 300
_COUNT = re.compile(r"\b(\d{1,9}) ([a-z]+)")
_SECONDS = r"(\d{1,9}(?:\.\d{1,9})?)"
_PYTEST_SUMMARY = re.compile(
    rf"=* ?((?:\d+ (?:subtests )?[a-z]+(?:, )?)+) in {_SECONDS}(?:s| seconds)(?: \([\d:]+\))? ?=*"
)
_PYTEST_PLATFORM = re.compile(r"platform (\w+) -- (Python [\w.]+)")
_UNITTEST_SUMMARY = re.compile(
    rf"Ran (\d{{1,9}}) tests? in {_SECONDS}s\r?\n\r?\n(?:OK|FAILED)(?: \(([^)\n]*)\))?"
)
_UNITTEST_COUNT = re.compile(r"(?:^|, )([a-z ]+)=(\d{1,9})")
_CARGO_SUMMARY = re.compile(
    rf"test result: \w+\. ((?:\d+ [a-z ]+(?:; )?)++)(?:finished in {_SECONDS}s)?"
)
_GO_PACKAGE = re.compile(
    rf"(?P<result>ok  |FAIL)\t\S+"
    rf"(?:\t(?P<seconds>{_SECONDS})s|\t\(cached\)| \[(?P<failed_step>\w+) failed\]).*"
)
_GO_TEST = re.compile(r"--- (?P<result>PASS|FAIL|SKIP): (?P<name>\S+) .*")


class TestRunRow(FactRow):
    """The result of one test run."""

    __test__ = False  # stops pytest from collecting this class

    position: int  # the index among the test runs of the call
    command: str
    branch: str | None
    runner: str
    passed: int | None  # None if the runner does not report it
    failed: int
    errored: int
    skipped: int
    duration_ms: int | None
    failing: list[str]  # test names
    environment: str | None


class _RunSummary(Struct, kw_only=True):
    """The values that a runner's parser reads from the output."""

    runner: str
    passed: int | None
    failed: int
    errored: int
    skipped: int
    seconds: float | None
    failing: Iterable[str]  # consumed only if the run failed, so a generator saves the scan
    environment: str | None = None


class _JavaScriptRunner(Struct):
    """The output format of jest or vitest."""

    name: str
    summary_pattern: re.Pattern[str]
    duration_pattern: re.Pattern[str]  # group 1 is the number, and group 2 is "m" for milliseconds
    failed_test_prefix: str
    file_summary_prefix: str


_JAVASCRIPT_RUNNERS = (
    _JavaScriptRunner(
        name="jest",
        summary_pattern=re.compile(r"Tests: +((?:\d+ [a-z]+, )*\d+ total)"),
        duration_pattern=re.compile(rf"\nTime: +{_SECONDS} ?(m?)s"),
        failed_test_prefix="● ",
        file_summary_prefix="Test Suites:",
    ),
    _JavaScriptRunner(
        name="vitest",
        summary_pattern=re.compile(r" *Tests +((?:\d+ [a-z]+(?: \| )?)+) \(\d+\)"),
        duration_pattern=re.compile(rf"Duration +{_SECONDS}(m?)s"),
        failed_test_prefix="FAIL ",
        file_summary_prefix="Test Files ",
    ),
)


def extract_test_runs(context: ExtractionContext) -> list[TestRunRow]:
    """Return a row for each test summary in the output of a shell call.

    Any program can run tests, as `make` does, except one that only displays a log.
    """
    if context.is_display_only:
        return []
    output = context.output
    rows: list[TestRunRow] = []
    for marker, parse_output in _PARSERS:
        if marker in output:
            for summary in parse_output(output):
                rows.append(_build_row(context, len(rows), summary))
    return rows


def _build_row(context: ExtractionContext, position: int, summary: _RunSummary) -> TestRunRow:
    failing_names = []
    if summary.failed or summary.errored:
        failing_names = list(dict.fromkeys(summary.failing))[:_MAX_FAILING_NAMES]
    return TestRunRow(
        *context.get_row_prefix(),
        position=position,
        command=to_single_line(context.body.text, _MAX_COMMAND_CHARS),
        branch=context.branch,
        runner=summary.runner,
        passed=summary.passed,
        failed=summary.failed,
        errored=summary.errored,
        skipped=summary.skipped,
        duration_ms=None if summary.seconds is None else round(summary.seconds * 1000),
        failing=failing_names,
        environment=summary.environment,
    )


def _parse_counts(text: str) -> Counter[str]:
    """Parse text such as "2 failed, 7 passed". Repeated labels are summed."""
    counts: Counter[str] = Counter()
    for number, label in _COUNT.findall(text):
        counts[label] += int(number)
    return counts


def _match_lines(pattern: re.Pattern[str], output: str, marker: str) -> list[re.Match[str]]:
    """Return the full matches of `pattern` among the lines of `output` that contain `marker`."""
    return list(filter(None, map(pattern.fullmatch, iter_lines_containing(output, marker))))


def _iter_prefixed_values(output: str, *prefixes: str) -> Iterator[str]:
    """Yield the rest of each line of `output` that starts with one of `prefixes`."""
    for prefix in prefixes:
        for line in iter_lines_containing(output, prefix):
            line = line.lstrip()
            if line.startswith(prefix):
                yield line.removeprefix(prefix).strip()


def _iter_runs(
    summary_pattern: re.Pattern[str], output: str, marker: str
) -> Iterator[tuple[str, int, int]]:
    """Yield each summary line, with the start and end of its run's part of `output`."""
    start = 0
    for match in _match_lines(summary_pattern, output, marker):
        summary_line = match[0]
        end = output.find(summary_line, start) + len(summary_line)
        yield summary_line, start, end
        start = end


def _parse_pytest(output: str) -> Iterator[_RunSummary]:
    for summary_line, start, end in _iter_runs(_PYTEST_SUMMARY, output, " in "):
        run_output = output[start:end]
        counts_text, _, duration_text = summary_line.rpartition(" in ")
        counts = _parse_counts(counts_text)
        passed = counts["passed"] + counts["xpassed"]
        failed = counts["failed"]
        errored = counts["error"] + counts["errors"]
        skipped = counts["skipped"] + counts["xfailed"]
        # Other programs also print lines such as "2 errors in 0.31s".
        resembles_pytest = summary_line[0] == "=" or "test" in run_output
        if not (passed or failed or skipped or (errored and resembles_pytest)):
            continue
        failure_lines = _iter_prefixed_values(run_output, "FAILED ", "ERROR ")
        names = (line.partition(" - ")[0] for line in failure_lines)
        platform = _PYTEST_PLATFORM.search(run_output, 0, 1000)
        yield _RunSummary(
            runner="pytest",
            passed=passed,
            failed=failed,
            errored=errored,
            skipped=skipped,
            seconds=float(duration_text.partition("s")[0]),
            failing=(name for name in names if "::" in name or name.endswith(".py")),
            environment=f"{platform[1]}, {platform[2]}" if platform else None,
        )


def _parse_unittest(output: str) -> Iterator[_RunSummary]:
    start = 0
    for match in _UNITTEST_SUMMARY.finditer(output):
        total, seconds, details = match.groups(default="")
        counts = Counter({label: int(number) for label, number in _UNITTEST_COUNT.findall(details)})
        failed = counts["failures"] + counts["unexpected successes"]
        errored = counts["errors"]
        skipped = counts["skipped"] + counts["expected failures"]
        yield _RunSummary(
            runner="unittest",
            passed=max(0, int(total) - failed - errored - skipped),
            failed=failed,
            errored=errored,
            skipped=skipped,
            seconds=float(seconds),
            failing=_iter_prefixed_values(output[start : match.start()], "FAIL: ", "ERROR: "),
        )
        start = match.end()


def _parse_jest_and_vitest(output: str) -> Iterator[_RunSummary]:
    for runner in _JAVASCRIPT_RUNNERS:
        for summary_line, start, end in _iter_runs(runner.summary_pattern, output, "Tests"):
            run_output = output[start:end]
            counts = _parse_counts(summary_line)
            errored = 0
            if not counts["failed"]:  # a file that cannot be loaded fails without a failed test
                file_summaries = _iter_prefixed_values(run_output, runner.file_summary_prefix)
                errored = _parse_counts(" ".join(file_summaries))["failed"]
            seconds = None
            if duration := runner.duration_pattern.search(output, end, end + 300):
                seconds = float(duration[1]) / (1000 if duration[2] else 1)
            names = _iter_prefixed_values(run_output, runner.failed_test_prefix)
            yield _RunSummary(
                runner=runner.name,
                passed=counts["passed"],
                failed=counts["failed"],
                errored=errored,
                skipped=counts["skipped"] + counts["todo"],
                seconds=seconds,
                failing=(name for name in names if name != "Console"),
            )


def _parse_cargo(output: str) -> Iterator[_RunSummary]:
    """Yield one summary, the sum of those that cargo prints for each test binary."""
    summaries = _match_lines(_CARGO_SUMMARY, output, "test result: ")
    if not summaries:
        return
    counts = _parse_counts(" ".join(summary[1] for summary in summaries))
    yield _RunSummary(
        runner="cargo",
        passed=counts["passed"],
        failed=counts["failed"],
        errored=0,
        skipped=counts["ignored"],
        seconds=sum(float(summary[2] or 0) for summary in summaries),
        failing=(
            line.removeprefix("test ").partition(" ... ")[0]
            for line in iter_lines_containing(output, " ... FAILED")
            if line.startswith("test ")
        ),
    )


def _parse_go(output: str) -> Iterator[_RunSummary]:
    """Yield one summary for all packages. Subtests count as part of their parent test."""
    packages = _match_lines(_GO_PACKAGE, output, "ok  \t")
    packages += _match_lines(_GO_PACKAGE, output, "FAIL\t")
    if not packages:
        return
    tests = _match_lines(_GO_TEST, output, "--- ")
    counts = Counter(test["result"] for test in tests)
    is_verbose = counts["PASS"] or "=== RUN" in output  # only `-v` lists the tests that pass
    errored_packages = [
        package
        for package in packages
        if package["result"] == "FAIL" and (package["failed_step"] or not counts["FAIL"])
    ]
    yield _RunSummary(
        runner="go",
        passed=counts["PASS"] if is_verbose else None,
        failed=counts["FAIL"],
        errored=len(errored_packages),
        skipped=counts["SKIP"],
        seconds=sum(float(package["seconds"] or 0) for package in packages),
        failing=(test["name"] for test in tests if test["result"] == "FAIL"),
    )


# Each parser, with a substring that its runner's output always contains.
_PARSERS = (
    (" in ", _parse_pytest),
    ("Ran ", _parse_unittest),
    ("Tests", _parse_jest_and_vitest),
    ("test result: ", _parse_cargo),
    ("\t", _parse_go),
)
