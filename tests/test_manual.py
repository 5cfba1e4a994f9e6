"""The README and the pages under docs/."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def rendered(page: Path) -> str:
    return MarkdownIt().enable("table").render(page.read_text())


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"<h\d>(.*)</h\d>", rendered(page))
    return {re.sub(r"<.*?>|&\w+;|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page: Path, link: str) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.is_file() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in re.findall(r'<(?:a href|img src)="(.*?)"', rendered(page))]
    relative = [(page, link) for page, link in links if "://" not in link]
    assert relative
    assert [f"{page.name}: {link}" for page, link in relative if not resolves(page, link)] == []
