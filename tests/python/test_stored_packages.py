"""What earlier releases stored must open whole, and give the answers that it gave then."""

import numpy as np
import pytest
import samples
import tensorkiln as tk
from harness import assert_same
from partitioning import layers

STORED = samples.ROOT / "tests" / "packages"
RECORDS = sorted(STORED.glob("*/*.npz"))


def test_the_first_format_is_kept():
    assert (STORED / "format1" / "digits.npz") in RECORDS


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_package(record):
    with np.load(record) as arrays:
        feeds, expected = (
            {key.removeprefix(side): arrays[key] for key in arrays if key.startswith(side)}
            for side in ("in ", "out ")
        )
    runner = tk.Runner(sorted(record.parent.glob(f"{record.stem}.*.kiln")))
    assert_same(runner.run(feeds), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("file", sorted(STORED.glob("*/profile.yaml")))
def test_profile(file, tmp_path):
    tk.Profile.load(file).save(tmp_path / "again.yaml")
    assert (tmp_path / "again.yaml").read_text() == file.read_text()


@pytest.mark.parametrize("file", sorted(STORED.glob("*/devices.yaml")))
def test_device_file(file):
    first, rest = tk.compile(layers(count=2, rows=1), devices=file).partitions
    assert (first.name, first.device, first.backend) == ("first", "socket1", "cpu")
    assert (rest.name, rest.device, rest.backend) == ("rest", "spare", "reference")
    assert (first.placement.cores, first.placement.memory_limit) == ([2, 3], 2**20)
    assert (first.placement.contexts, rest.placement.contexts) == (4, 2)
