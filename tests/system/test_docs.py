"""The manual matches the code, and its links resolve."""

import re

import pytest

from docs.make import PAGE_BUILDERS
from tests.support.paths import REPOSITORY_ROOT
from unspool.core.search.query import FILTERS

_PAGES = [*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")]
# A relative Markdown link: its path, which may be empty, and its optional anchor.
_LINK_PATTERN = re.compile(r"\]\(([^)#:]*)(?:#([^)]+))?\)")


def _list_anchors(markdown: str) -> list[str]:
    """Return the anchors that GitHub generates for the headings in `markdown`."""
    headings = re.findall(r"(?m)^#+ (.+)", markdown)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", PAGE_BUILDERS)
def test_generated_page_is_current(name):
    committed_text = (REPOSITORY_ROOT / "docs" / name).read_text("utf-8")
    assert committed_text == PAGE_BUILDERS[name](), "run `make docs`"


def test_search_page_describes_every_filter():
    page = (REPOSITORY_ROOT / "docs/search.md").read_text("utf-8")
    assert [name for name in FILTERS if f"`{name}:`" not in page] == []


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for relative_path, anchor in _LINK_PATTERN.findall(page.read_text("utf-8")):
        target = page.parent / relative_path if relative_path else page
        assert target.exists(), relative_path
        if anchor:
            assert anchor in _list_anchors(target.read_text("utf-8"))
