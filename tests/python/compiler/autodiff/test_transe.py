"""examples/transe, on made-up triples."""

import re
import subprocess
import sys

import numpy as np
import pytest
import samples
import tensorkiln as tk

sys.path.insert(0, str(samples.ROOT))
from examples.transe.task import Scores, evaluate
from examples.transe.triples import DataError, Graph, read_graph, read_triples

MOVES = {"east": (1, 0), "north": (0, 1), "northeast": (1, 1), "far east": (2, 0)}
CLEAN = "Zoë\tknows\tBo Li\nBo Li\tlikes\t007\n"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Moves between the cells of a board, which translations can express exactly."""
    folder = tmp_path_factory.mktemp("grid")
    lines = [
        f"{x},{y}\t{name}\t{x + dx},{y + dy}\n"
        for name, (dx, dy) in MOVES.items()
        for x in range(9 - dx)
        for y in range(9 - dy)
    ]
    (folder / "test.txt").write_text("".join(lines[::10]))
    del lines[::10]
    (folder / "train.txt").write_text("".join(lines))
    return folder


def transe(*arguments, status=0):
    command = [sys.executable, "-m", "examples.transe", "--threads", "1", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, cwd=samples.ROOT)
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize(
    "settings",
    [
        "--learning-rate 0.02 --label-smoothing 0.1",
        "--learning-rate 0.3 --negatives 16 --optimizer adagrad",
    ],
)
def test_it_learns_a_grid(grid, settings, tmp_path):
    result = transe(
        grid, "--dimension", 16, "--epochs", 100, "--output", tmp_path, *settings.split()
    )
    assert "100%" in result.stderr
    mrr, hits = re.search(r"test: filtered MRR (.+), Hits@10 (.+)", result.stdout).groups()
    # Guessing gives 0.06 and 0.12, and other seeds an MRR of 0.49 to 0.62.
    assert float(mrr) > 0.4
    assert float(hits) > 0.9

    names = (tmp_path / "entities.txt").read_text().splitlines()
    runner = tk.Runner([tmp_path / "transe.kiln", tmp_path / "checkpoint.kiln"])
    question = {"head": np.array([names.index("4,4")]), "relation": np.array([0])}
    assert names.index("5,4") in np.argsort(runner.run(question)["distances"][0])[:3]


def test_ranks_are_filtered_in_both_directions_and_share_ties():
    splits = {"train": np.array([[0, 0, 1]]), "test": np.array([[0, 0, 2]])}
    graph = Graph(list("abcd"), ["r"], splits)
    # The tail, c, is behind a and the true b. The head, a, ties with d.
    rows = {(0, 0): [1, 0, 2, 3], (2, 1): [1, 5, 5, 1]}

    def distances(batch):
        return np.float32([rows[key] for key in zip(batch["head"], batch["relation"], strict=True)])

    assert evaluate(graph, "test", distances) == Scores(pytest.approx((1 / 2 + 1 / 1.5) / 2), 1)
    rows[0, 0][2] = np.nan
    with pytest.raises(FloatingPointError, match="diverged"):
        evaluate(graph, "test", distances)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\t\n\n\t\t\n"),
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("Bo Li", '"Bo Li"'),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.rstrip(),
        "Head\tRelation\tTail\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    expected = [["Zoë", "knows", "Bo Li"], ["Bo Li", "likes", "007"]]
    assert list(read_triples(tmp_path / "a.txt")) == expected


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no triples"),
        (b"a\tr\tb\na,r,b\n", "line 2: expected head, relation and tail between tabs"),
        (b"a\tr\tb\tc\n", "line 1"),
        (b"a\t\tb\n", "line 1"),
        (b"Head\tTail\tRelation\na\tb\tr\n", "line 1: the columns must be in the order"),
        (b'a\tr\t"b\nc\tr\td\n', "line 2"),
        (CLEAN.encode("latin-1"), "byte 2 is not UTF-8"),
        ("a\tr\tb\n".encode("utf-16-le"), "UTF-16"),
    ],
)
def test_files_that_are_refused(contents, message, tmp_path):
    (tmp_path / "train.txt").write_bytes(contents)
    with pytest.raises(DataError, match=rf"train\.txt.*{message}"):
        read_graph(tmp_path)


def test_a_missing_file_is_named(tmp_path):
    assert transe(tmp_path, status=1).stderr.startswith(
        f"error: {tmp_path}/train.txt: No such file"
    )
