"""Reads a knowledge graph from train.txt, valid.txt and test.txt."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_HEADERS = (["head", "relation", "tail"], ["subject", "predicate", "object"])


class DataError(Exception):
    """The message names the file, the line and the cause."""


@dataclass(frozen=True)
class Graph:
    """Each split has a row (head, relation, tail) for each triple, as indices into the names."""

    entities: list[str]
    relations: list[str]
    splits: dict[str, Indices]

    def queries(self, split: str) -> Indices:
        """The triples, and then each reversed: relation r has the inverse r + len(relations)."""
        triples = self.splits[split]
        return np.concatenate([triples, triples[:, ::-1] + [0, len(self.relations), 0]])


def read_graph(folder: Path) -> Graph:
    """valid.txt is optional. Names are numbered as they first appear, and letter case counts."""
    entities: dict[str, int] = {}
    relations: dict[str, int] = {}
    splits = {}
    for split in ("train", "valid", "test"):
        path = folder / f"{split}.txt"
        if split == "valid" and not path.exists():
            continue
        triples = [
            (
                entities.setdefault(head, len(entities)),
                relations.setdefault(relation, len(relations)),
                entities.setdefault(tail, len(entities)),
            )
            for head, relation, tail in read_triples(path)
        ]
        if not triples:
            raise DataError(f"{path}: it has no triples")
        splits[split] = np.array(list(dict.fromkeys(triples)), np.int64)
    return Graph(list(entities), list(relations), splits)


def read_triples(path: Path) -> Iterator[list[str]]:
    """One on each line, in UTF-8, separated by tabs. Blank lines and a header are passed over."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    if "\0" in text:
        raise DataError(f"{path}: it has zero bytes, as UTF-16 does; save it as UTF-8")

    rows = csv.reader(io.StringIO(unicodedata.normalize("NFC", text)), "excel-tab", strict=True)
    try:
        for row in rows:
            names = [" ".join(name.split()) for name in row]
            while names and not names[-1]:
                names.pop()
            words = [name.casefold() for name in names]
            if not names or words in _HEADERS:
                continue
            if sorted(words) in map(sorted, _HEADERS):
                raise csv.Error(f"the columns must be in the order head, relation, tail, not {row}")
            if len(names) != 3 or not all(names) or any("\n" in name for name in row):
                raise csv.Error(f"expected head, relation and tail between tabs, but found {row}")
            yield names
    except csv.Error as error:
        raise DataError(f"{path}, line {rows.line_num}: {error}") from None
