"""Generate the prompts, answers and tool calls of a thread, independent of the agent's format."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from benchmarks.corpus.constants import DAY_SECONDS
from benchmarks.corpus.projects import SyntheticProject, generate_source_file
from benchmarks.corpus.rng import (
    ANSWER_SIZES,
    COMMENTARY_SIZES,
    EDIT_SIZES,
    OUTPUT_SIZES_BY_AGENT,
    PROMPT_SIZES,
    READ_SIZES_BY_AGENT,
    SOURCE_FILE_SIZES,
    CorpusRandom,
)

_TITLE_VERBS = (
    "add",
    "fix",
    "remove",
    "rename",
    "refactor",
    "test",
    "document",
    "simplify",
    "check",
    "update",
    "handle",
    "move",
)
_FOLLOW_UPS = ("continue", "yes", "go ahead", "commit this", "run the tests", "looks good, thanks")
_CORRECTION_PREFIXES = (
    "no, that's wrong. ",
    "That's not what I asked for. ",
    "stop, revert that. ",
    "it's still failing: ",
    "Don't change the tests. ",
    "actually, I meant the other one. ",
)
_NON_ASCII_FRAGMENTS = (" → ", " — ", " ✓ ", " (größer als erwartet) ", " 请检查这个函数 ", " 🎉 ")
_ERROR_NAMES = ("ValueError", "KeyError", "TypeError", "AssertionError", "TimeoutError", "OSError")


@dataclass
class ToolCall:
    """One tool call and its result, before conversion to an agent's records."""

    kind: Literal["shell", "read", "edit", "write", "image"]
    command: str = ""
    output: str = ""
    exit_code: int = 0
    seconds: float = 0.1
    path: str = ""
    line_number: int = 1
    old_text: str = ""
    new_text: str = ""
    file_text: str = ""
    commit_sha: str = ""

    def build_hunk_lines(self) -> list[str]:
        """Return the diff lines that replace `old_text` with `new_text`."""
        removed = [f"-{line}" for line in self.old_text.splitlines()]
        added = [f"+{line}" for line in self.new_text.splitlines()]
        return removed + added


class Excerpt(NamedTuple):
    """Complete lines of `file_text`, of which the first has `line_number`."""

    text: str
    line_number: int
    file_text: str


class ContentGenerator:
    """Generates the text and the tool calls of one thread in `project`."""

    def __init__(
        self, rng: CorpusRandom, project: SyntheticProject, agent: str, start_time: float
    ) -> None:
        self.project = project
        self._rng = rng
        self._agent = agent
        self._month = int(start_time // (30 * DAY_SECONDS))
        popular_paths = [rng.choose_zipf(project.paths) for _ in range(60)]
        self._paths = popular_paths + rng.sample(project.paths, 200)
        self._current_path = self._paths[0]
        self._file_position = 0.0  # Where excerpts start, as a fraction of the file.
        self._topic = rng.choice(project.identifiers)
        self.branch = rng.choice(("main", f"feat/{self._topic.replace('_', '-')}"))
        weight_by_generator = {
            self._generate_read: 30,
            self._generate_edit: 25 if agent == "claude" else 10,
            self._generate_write: 1.5,
            self._generate_search: 16,
            self._generate_test_run: 9,
            self._generate_git_diff: 5,
            self._generate_git_log: 2,
            self._generate_file_list: 4,
            self._generate_service_log: 2,
            self._generate_commit: 2.5,
            self._generate_crash: 2,
            self._generate_screenshot: 0.08,
        }
        # Each generator is repeated in proportion to its weight.
        self._call_generators = [
            generator
            for generator, weight in weight_by_generator.items()
            for _ in range(round(weight * 12))
        ]

    def choose_path(self) -> str:
        """Return a file path, usually the same as in the previous call."""
        if self._rng.draw_boolean(0.35):
            self._current_path = self._rng.choose_zipf(self._paths)
        return self._current_path

    def generate_title(self) -> str:
        """Return a short imperative sentence that names an identifier and a file."""
        verb = self._rng.choice(_TITLE_VERBS).capitalize()
        subject = self._choose_identifier().replace("_", " ")
        return f"{verb} {subject} in {self.choose_path().rpartition('/')[2]}"

    def generate_prose(self, size: int) -> str:
        """Return at least `size` characters of complete sentences."""
        rng = self._rng
        sentences = self.project.sentences
        parts: list[str] = []
        while size > 0:
            text = rng.choose_zipf(sentences) if rng.draw_boolean(0.6) else rng.choice(sentences)
            variant = rng.random()
            if variant < 0.25:
                text += f" in `{self._choose_identifier()}`"
            elif variant < 0.35:
                text += f" in `{self.choose_path()}`"
            elif variant < 0.38:
                text += rng.choice(_NON_ASCII_FRAGMENTS) + self._choose_identifier()
            terminator = ". " if rng.draw_boolean(0.75) else ".\n\n"
            parts.append(text[0].upper() + text[1:] + terminator)
            size -= len(text)
        return "".join(parts).rstrip()

    def generate_prompt(self, is_first: bool) -> str:
        """Return a task or, unless `is_first`, sometimes a short follow-up or a correction."""
        rng = self._rng
        if not is_first and rng.draw_boolean(0.15):
            return rng.choice(_FOLLOW_UPS)
        if not is_first and rng.draw_boolean(0.12):
            prefix = rng.choice(_CORRECTION_PREFIXES)
            return prefix + self.generate_prose(rng.draw_size(COMMENTARY_SIZES))
        size = rng.draw_size(PROMPT_SIZES)
        pasted_traceback = f"\n\n```\n{self._generate_crash().output}```" if size > 1000 else ""
        return f"{self.generate_title()}. {self.generate_prose(size)}{pasted_traceback}"

    def generate_answer(self) -> str:
        """Return a final answer in Markdown. Longer answers have a list and a code block."""
        size = self._rng.draw_size(ANSWER_SIZES)
        text = self.generate_prose(size // 2)
        if size > 600:
            text += f"\n\n## {self.generate_title()}\n\n"
            text += "\n".join(
                f"- **{self._choose_identifier()}**: {self.generate_prose(1)}"
                for _ in range(size // 220)
            )
        if size > 2000:
            text += f"\n\n```python\n{self.project.generate_code(self._rng, size // 6)}```"
        return text

    def generate_tool_call(self) -> ToolCall:
        """Return a tool call of a random type."""
        return self._rng.choice(self._call_generators)()

    def generate_needle_call(self, location: str, needle: str) -> ToolCall:
        """Return a shell call that has `needle` at `location`: "command" or "tool_output"."""
        if location == "command":
            return ToolCall("shell", command=f"./scripts/deploy.sh --tag {needle}", output="ok\n")
        prefix = self.project.generate_code(self._rng, 24_000)
        suffix = self.project.generate_code(self._rng, 3000)
        return ToolCall(
            "shell", command=f"cat {self.choose_path()}", output=f"{prefix}# {needle}\n{suffix}"
        )

    def read_excerpt(self, path: str, size: int) -> Excerpt:
        """Return about `size` characters of the file at `path`."""
        file_text = generate_source_file(self.project, path, self._month)
        if self._rng.draw_boolean(0.35):
            self._file_position = self._rng.random()
        offset = int(self._file_position * max(0, len(file_text) - size))
        start = file_text.rfind("\n", 0, offset) + 1
        text = file_text[start : file_text.find("\n", start + size) + 1 or None]
        return Excerpt(text, file_text.count("\n", 0, start) + 1, file_text)

    def _choose_identifier(self) -> str:
        if self._rng.draw_boolean(0.1):
            return self._topic
        return self._rng.choose_zipf(self.project.identifiers)

    def _draw_output_size(self) -> int:
        return self._rng.draw_size(OUTPUT_SIZES_BY_AGENT[self._agent])

    def _generate_read(self) -> ToolCall:
        path = self.choose_path()
        excerpt = self.read_excerpt(path, self._rng.draw_size(READ_SIZES_BY_AGENT[self._agent]))
        last_line_number = excerpt.line_number + excerpt.text.count("\n")
        return ToolCall(
            "read",
            command=f"sed -n '{excerpt.line_number},{last_line_number}p' {path}",
            output=excerpt.text,
            path=path,
            line_number=excerpt.line_number,
            file_text=excerpt.file_text,
        )

    def _generate_edit(self) -> ToolCall:
        path = self.choose_path()
        size = self._rng.draw_size(EDIT_SIZES)
        excerpt = self.read_excerpt(path, size)
        first_half = excerpt.text[: excerpt.text.find("\n", len(excerpt.text) // 2) + 1]
        new_text = first_half + self.project.generate_code(self._rng, size)
        return ToolCall(
            "edit",
            exit_code=int(self._rng.draw_boolean(0.03)),
            path=path,
            line_number=excerpt.line_number,
            old_text=excerpt.text,
            new_text=new_text,
            file_text=excerpt.file_text,
        )

    def _generate_write(self) -> ToolCall:
        text = self.project.generate_code(self._rng, self._rng.draw_size(SOURCE_FILE_SIZES) // 3)
        return ToolCall("write", path=f"tests/test_{self._choose_identifier()}.py", new_text=text)

    def _generate_screenshot(self) -> ToolCall:
        image = self._rng.generate_png()
        return ToolCall("image", output=image, path=f"shots/{self._choose_identifier()}.png")

    def _generate_search(self) -> ToolCall:
        size = self._draw_output_size()
        hits: list[str] = []
        while size > 40:
            path = self.choose_path()
            self._file_position = self._rng.random()
            excerpt = self.read_excerpt(path, min(size // 2, 400))
            for line_number, line in enumerate(excerpt.text.splitlines(), excerpt.line_number):
                hits.append(f"{path}:{line_number}:{line}\n")
            size -= len(excerpt.text) + excerpt.text.count("\n") * len(path) + 10
        pattern = f"{self._choose_identifier()}|{self._choose_identifier()}"
        return ToolCall(
            "shell",
            command=f"rg -n -C3 '{pattern}' src tests | head -{len(hits) + 20}",
            output="".join(hits),
            exit_code=0 if hits else 1,
        )

    def _generate_test_run(self) -> ToolCall:
        path = f"tests/test_{self._choose_identifier()}.py"
        test_count = self._draw_output_size() // 70 + 1
        seconds = self._rng.lognormvariate(1.8, 1.1)
        lines = [
            f"{path}::test_{self._choose_identifier()} PASSED [{index * 100 // test_count:3}%]"
            for index in range(test_count)
        ]
        result = f"{test_count} passed"
        has_failed = self._rng.draw_boolean(0.25)
        if has_failed:
            lines.append(self._generate_crash().output)
            lines.append(f"FAILED {path}::test_{self._choose_identifier()}")
            result = f"1 failed, {result}"
        lines.append(f"===== {result} in {seconds:.2f}s =====\n")
        return ToolCall(
            "shell",
            command=f"uv run pytest {path} -v",
            output="\n".join(lines),
            exit_code=int(has_failed),
            seconds=seconds,
        )

    def _generate_git_diff(self) -> ToolCall:
        rng = self._rng
        path = self.choose_path()
        excerpt = self.read_excerpt(path, self._draw_output_size() * 2)
        lines = excerpt.text.splitlines(keepends=True)
        hunk_body = "".join(rng.choice("   ++-") + line for line in lines)
        header = (
            f"diff --git a/{path} b/{path}\n"
            f"index {rng.generate_hex(7)}..{rng.generate_hex(7)} 100644\n"
            f"@@ -{excerpt.line_number} +{excerpt.line_number} @@\n"
        )
        return ToolCall("shell", command=f"git diff -- {path}", output=header + hunk_body)

    def _generate_git_log(self) -> ToolCall:
        commit_count = min(30, self._draw_output_size() // 60 + 1)
        # A separate generator gives every session the same log for a branch and month.
        log_rng = CorpusRandom(f"{self.project.key}/{self._month}/{self.branch}")
        output = "\n".join(
            f"{log_rng.generate_hex(7)} {log_rng.choice(self.project.sentences)}"
            for _ in range(commit_count)
        )
        return ToolCall("shell", command=f"git log --oneline -{commit_count}", output=output)

    def _generate_file_list(self) -> ToolCall:
        paths = self._rng.sample(self.project.paths, min(900, self._draw_output_size() // 35 + 1))
        output = "\n".join(sorted(paths))
        return ToolCall("shell", command="git status --short && rg --files", output=output)

    def _generate_service_log(self) -> ToolCall:
        rng = self._rng
        request_ids = [rng.generate_hex(16) for _ in range(3)]
        output = "".join(
            f"\x1b[32mINFO\x1b[0m {self._choose_identifier()} request={rng.choice(request_ids)} "
            f"status={rng.choice((200, 200, 200, 404, 500))} took={rng.randrange(900)}ms\n"
            for _ in range(self._draw_output_size() // 90 + 1)
        )
        command = f"docker compose logs --tail 400 {self.project.name}"
        return ToolCall("shell", command=command, output=output, seconds=rng.uniform(0.3, 4))

    def _generate_commit(self) -> ToolCall:
        rng = self._rng
        subject = self.generate_title()
        sha = rng.generate_hex(7)
        output = (
            f"[{self.branch} {sha}] {subject}\n {rng.randint(2, 9)} files changed, "
            f"{rng.randint(2, 400)} insertions(+), {rng.randint(2, 90)} deletions(-)\n"
        )
        command = f'git add -A && git commit -m "{subject}"'
        return ToolCall("shell", command=command, output=output, commit_sha=sha)

    def _generate_crash(self) -> ToolCall:
        rng = self._rng
        lines = ["Traceback (most recent call last):\n"]
        for _ in range(rng.randint(1, 7)):
            path = self.choose_path()
            excerpt = self.read_excerpt(path, 1)
            lines.append(
                f'  File "{self.project.cwd}/{path}", line {excerpt.line_number}, '
                f"in {self._choose_identifier()}\n"
            )
            lines.append(f"    {excerpt.text.strip()}\n")
        lines.append(f"{rng.choose_zipf(_ERROR_NAMES)}: {self.generate_prose(1)}\n")
        script = self.project.generate_code(rng, rng.draw_size(EDIT_SIZES))
        command = f"uv run python - <<'EOF'\n{script}EOF"
        return ToolCall("shell", command=command, output="".join(lines), exit_code=1, seconds=0.8)
