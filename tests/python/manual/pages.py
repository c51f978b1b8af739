"""Reads the README and the pages under docs/.

The examples of a page run in order, in one folder that starts with the files of `stand_ins.py`.
Those in Python share their variables, and so must import and define all that they use.

A comment on the line above an example, which readers do not see, says what else to do with it:

    <!-- file: devices.yaml -->       saves it under that name, for the examples that follow
    <!-- not run: it needs a GPU -->  gives the reason why CI cannot run it
"""

import re
from dataclasses import dataclass
from pathlib import Path

from samples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- (?:file: (?P<file>\S+)|not run: (?P<excuse>.+)) -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    code: str
    file: str | None
    excuse: str | None

    def __str__(self):
        return f"{self.page}:{self.line}"


def examples(page):
    text = page.read_text()
    return [
        Example(page, text.count("\n", 0, block.start("code")) + 1, **block.groupdict())
        for block in _BLOCK.finditer(text)
    ]


def prose(page):
    """All but the examples."""
    return _BLOCK.sub("", page.read_text())


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", prose(page))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def page_id(page):
    return str(page.relative_to(ROOT))
