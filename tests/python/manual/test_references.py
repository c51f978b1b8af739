"""The manual's links lead somewhere, and its names are the product's."""

import re

import pytest
import tensorkiln as tk
from samples import ROOT

from manual.pages import PAGES, anchors, links, page_id

OTHER_PAGES = [
    page for folder in ("benchmarks", "examples", "tests") for page in (ROOT / folder).rglob("*.md")
]
TEXT = "\n".join(page.read_text() for page in PAGES)
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"


@pytest.mark.parametrize("page", PAGES + sorted(OTHER_PAGES), ids=page_id)
def test_links(page):
    for link in links(page):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {page_id(page) for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_every_command_and_flag_is_described(kiln):
    commands = re.findall(r"^  ([a-z]+)  ", kiln("--help"), re.MULTILINE)
    table = re.findall(r"^\| `([a-z]+)[ `]", (ROOT / "docs/command.md").read_text(), re.MULTILINE)
    assert sorted(table) == sorted(commands)
    flags = {flag for name in commands for flag in re.findall(FLAG, kiln(name, "--help"))}
    assert flags - set(re.findall(FLAG, TEXT)) == set()


def test_every_python_name_is_described():
    assert set(tk.__all__) - set(re.findall(r"\w+", TEXT)) == set()
    assert set(re.findall(r"\btk\.(\w+)", TEXT)) - set(dir(tk)) == set()


def test_every_header_is_described():
    headers = {header.name for header in (ROOT / "include/kiln").iterdir()}
    assert set(re.findall(r"<kiln/(\w+\.h)>", TEXT)) == headers
