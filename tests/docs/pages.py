"""The manual's pages, as a Markdown reader sees them."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    """The language and the text of each."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def inline(page, kind):
    return [each for token in tokens(page) for each in token.children or () if each.type == kind]


def commands(block):
    """The words of each command of an sh block."""
    lines = block.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def anchors(page):
    """As GitHub names them, for the first heading of each name."""
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    pictures = re.findall(r'<img src="([^"]+)"', page.read_text("utf-8"))
    pictures += [each.attrs["src"] for each in inline(page, "image")]
    return pictures + [each.attrs["href"] for each in inline(page, "link_open")]


def code(page):
    """All that is set as code."""
    spans = [each.content for each in inline(page, "code_inline")]
    return spans + [text for _, text in blocks(page)]
