"""Synthetic projects, whose code and prose are taken from the standard library."""

import re
import sys
import sysconfig
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from benchmarks.corpus.rng import SOURCE_FILE_SIZES, CorpusRandom

PROJECT_NAMES = [
    "storefront",
    "billing-api",
    "data-pipeline",
    "mobile-sync",
    "infra",
    "design-system",
    "search-service",
    "notebooks",
    "auth-gateway",
    "docs-site",
    "dotfiles",
    "ml.experiments",
    "report_builder",
    "log-shipper",
]

_EXCLUDED_DIRECTORIES = {"site-packages", "dist-packages", "encodings"}
_SENTENCE_PATTERN = re.compile(
    r"\n *(?:# |\"\"\")?([A-Za-z][a-z]+ [a-z]+ [a-z]+ [A-Za-z ,.'-]{15,})\n"
)
_IDENTIFIER_PATTERN = re.compile(r"(?:def |self\.|    )([a-z_]{5,})(?:\(| =)")
_EXCERPT_CHARACTERS = 4000
_STOP_WORD_COUNT = 30


@dataclass(frozen=True)
class SourceLibrary:
    """Text from the standard library. `words` is in descending order of frequency."""

    sources: list[str]
    sentences: list[str]
    words: list[str]


@cache
def load_source_library() -> SourceLibrary:
    """Read the running Python's standard library. Exit if it has no source files."""
    root = Path(sysconfig.get_path("stdlib"))
    texts = (
        path.read_text("utf-8", "ignore")
        for path in sorted(root.rglob("*.py"))
        if _EXCLUDED_DIRECTORIES.isdisjoint(path.relative_to(root).parts)
    )
    sources = [text for text in texts if len(text) > _EXCERPT_CHARACTERS and text.count("def ") > 3]
    if not sources:
        sys.exit(f"cannot generate a corpus: no standard library sources in {root}")
    matches = (match for source in sources for match in _SENTENCE_PATTERN.findall(source))
    sentences = list(dict.fromkeys(match.rstrip(" ,.") for match in matches))
    word_counts = Counter(re.findall(r"\b[a-z]{4,12}\b", " ".join(sentences)))
    words = [word for word, _ in word_counts.most_common()]
    return SourceLibrary(sources, sentences, words[_STOP_WORD_COUNT:])


class SyntheticProject:
    """A code base with its own identifiers, paths and sample of the source library.

    Each list is ranked by popularity, for `CorpusRandom.choose_zipf`.
    """

    def __init__(self, seed: int, index: int) -> None:
        rng = CorpusRandom(f"{seed}/project/{index}")
        library = load_source_library()
        repetition, name_index = divmod(index, len(PROJECT_NAMES))
        self.key = f"{seed}/{index}"
        self.name = PROJECT_NAMES[name_index] + (f"-{repetition + 1}" if repetition else "")
        self.cwd = f"/home/dev/projects/{self.name}"
        self.identifiers = [
            "_".join(rng.choose_zipf(library.words) for _ in range(rng.choice((2, 2, 3))))
            for _ in range(12_000)
        ]
        directories = [f"src/{rng.choose_zipf(library.words)}" for _ in range(20)] + ["tests"] * 5
        self.paths = [
            f"{rng.choice(directories)}/{identifier}.py"
            for identifier in rng.sample(self.identifiers, 900)
        ]
        self.sources = rng.sample(library.sources, min(90, len(library.sources)))
        self.sentences = rng.sample(library.sentences, len(library.sentences))

    def generate_code(self, rng: CorpusRandom, size: int) -> str:
        """Return about `size` bytes of library code that uses some of the project's identifiers."""
        excerpts: list[str] = []
        while size > 0:
            source = rng.choice(self.sources)
            length = min(size, _EXCERPT_CHARACTERS)
            start = source.rfind("\n", 0, rng.randrange(len(source) - length)) + 1
            excerpt = source[start : source.find("\n", start + length) + 1 or None]
            for identifier in _IDENTIFIER_PATTERN.findall(excerpt)[:2]:
                excerpt = excerpt.replace(identifier, rng.choose_zipf(self.identifiers))
            excerpts.append(excerpt)
            size -= len(excerpt)
        return "".join(excerpts)


@lru_cache(maxsize=16)
def get_project(seed: int, index: int) -> SyntheticProject:
    """Return the project with `index` in the corpus of `seed`."""
    return SyntheticProject(seed, index)


@lru_cache(maxsize=2000)
def generate_source_file(project: SyntheticProject, path: str, month: int) -> str:
    """Return the text of `path`, which is the same in every session of one `month`."""
    rng = CorpusRandom(f"{project.key}/{path}/{month}")
    return project.generate_code(rng, rng.draw_size(SOURCE_FILE_SIZES))


@cache
def generate_instructions(name: str, size: int) -> str:
    """Return about `size` bytes of the instructions `name`, which every session repeats."""
    rng = CorpusRandom(name)
    return ".\n".join(rng.choices(load_source_library().sentences, k=size // 55))
