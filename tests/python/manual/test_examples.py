"""Runs the manual's examples. `pages.py` says how."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorkiln as tk
import yaml
from samples import ROOT

from manual import stand_ins
from manual.pages import PAGES, examples, page_id, prose

EXAMPLES = [example for page in PAGES for example in examples(page)]

# What the examples in C and C++ take for granted. Architecture's use the compiler's own headers.
HEADERS = {
    "c": ["stdio.h", "kiln/kiln.h"],
    "cpp": [
        *("kiln/compiler.h", "kiln/generator.h", "kiln/io.h", "kiln/runner.h", "iostream"),
        *(
            "compiler/ir/rewrite.h",
            "compiler/ir/type_rules.h",
            "compiler/frontend/onnx/node_context.h",
        ),
        *("compiler/ops/elementwise.h", "compiler/ops/shape.h"),
    ],
}
COMPILERS = {"c": ["cc", "-xc", "-std=c99"], "cpp": ["c++", "-xc++", "-std=c++20"]}


def call(command, source):
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def python_code(example):
    """Its tracebacks point into the page."""
    return compile("\n" * (example.line - 1) + example.code, example.page, "exec")


def load_yaml(example):
    file = Path(example.file or "example.yaml")
    file.write_text(example.code)
    if "kiln_profile" in yaml.safe_load(example.code):
        tk.Profile.load(file)
    else:
        tk.compile("model.onnx", devices=file, max_dims={"batch": 1})


def run(example, variables):
    if example.file:
        Path(example.file).write_text(example.code)
    match example.language:
        case "python":
            exec(python_code(example), variables)
        case "sh":
            call(["bash", "-eux", "-o", "pipefail", "-c", example.code], "")
        case "yaml":
            load_yaml(example)
        case language:
            assert language in ("text", *COMPILERS), f"{example}: nothing checks '{language}'"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    stand_ins.write(folder)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_page(page, files, build_folder, tmp_path, monkeypatch):
    assert "```" not in prose(page), "an example is indented, or is not closed"
    assert "<!--" not in prose(page), "a comment is misspelled, or is not above an example"
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    for folder in ("examples", "include"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(build_folder / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(build_folder / "python"))
    variables = {}
    for example in examples(page):
        if not example.excuse:
            run(example, variables)


@pytest.mark.parametrize("language", COMPILERS)
def test_native_examples_compile(language):
    """All in one unit. An example that is saved as a file is left for its page to build."""
    unit = [f"#include <{header}>" for header in HEADERS[language]]
    for number, example in enumerate(EXAMPLES):
        if example.language == language and not example.file and not example.excuse:
            code = f'#line {example.line} "{example.page}"\n{example.code}'
            is_statements = not example.code.startswith("namespace")
            unit.append(f"void example_{number}(void) {{\n{code}}}" if is_statements else code)
    assert len(unit) > len(HEADERS[language])
    folders = [f"-I{ROOT / folder}" for folder in ("include", "src")]
    call([*COMPILERS[language], *folders, "-fsyntax-only", "-Werror", "-"], "\n".join(unit))


def test_examples_that_are_not_run_parse():
    for example in EXAMPLES:
        if example.excuse and example.language == "python":
            python_code(example)
        elif example.excuse and example.language == "sh":
            call(["bash", "-n"], example.code)
