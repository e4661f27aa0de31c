"""What the manual names exists, and what exists is named."""

import argparse
import functools
import re
import subprocess

import pytest

import fastmargin as fm
from fastmargin.cli import build_parser
from tests.docs import pages
from tests.docs.pages import PAGES, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
PIPELINES = "deep-uv", "oct", "confocal", "her2", "dce"
OUTLINE = ["Try it", "Your data", "Commands and Python", "The result", "Method", "Limits"]
OTHER_PROGRAMS_OPTIONS = {"--no-deps", "--nthreads"}


def leaves(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            return [leaf for each in action.choices.values() for leaf in leaves(each)]
    return [parser]


@functools.cache
def all_code():
    return "\n".join(
        text for page in PAGES if "CHANGE" not in page.name for text in pages.code(page)
    )


def is_there(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in pages.anchors(target))


@each_page
def test_each_link_and_anchor_resolves(page):
    assert [link for link in pages.links(page) if not is_there(link, page)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in pages.links(PAGES[0])}
    assert set(PAGES[1:]) <= linked


def test_the_source_names_only_pages_that_exist():
    folders = "python", "kernels", "csrc", "examples", "tests", "benchmarks"
    search = ["grep", "-rIEoh", r"docs/[a-z0-9-]+\.md(#[a-z0-9-]+)?", *folders]
    named = subprocess.run(search, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert [link for link in named.split() if not is_there(link, PAGES[0])] == []


@each_page
def test_each_option_in_the_text_exists(page):
    options = {name for leaf in leaves(build_parser()) for name in leaf._option_string_actions}
    spans = " ".join(each.content for each in pages.inline(page, "code_inline"))
    assert set(re.findall(r"--[a-z][\w-]*", spans)) - options - OTHER_PROGRAMS_OPTIONS == set()


@each_page
def test_each_file_of_the_source_in_the_text_exists(page):
    spans = " ".join(each.content for each in pages.inline(page, "code_inline"))
    homes = ROOT, ROOT / "benchmarks", ROOT / "python", ROOT / "python" / "fastmargin"
    named = re.findall(r"(?<![\w/<>])(?:\w+/)+\w+\.(?:py|h)\b|\btest_\w+\.py(?<!/)", spans)
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []


def test_every_command_is_shown():
    assert [leaf.prog for leaf in leaves(build_parser()) if leaf.prog not in all_code()] == []


@pytest.mark.parametrize("package", ["", "duv", "oct", "confocal", "her2", "dce", "ops", "report"])
def test_every_public_name_is_in_the_manual(package):
    names = (getattr(fm, package) if package else fm).__all__
    assert set(names) - set(re.findall(r"\w+", all_code())) == set()


def test_every_name_under_fm_exists():
    for name in set(re.findall(r"\bfm\.([\w.]*\w)", all_code())):
        functools.reduce(getattr, name.split("."), fm)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_the_pipelines_pages_share_an_outline(pipeline):
    text = (ROOT / "docs" / f"{pipeline}.md").read_text("utf-8")
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == OUTLINE
    assert "\n### Departures from the paper\n" in text
