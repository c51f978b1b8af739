"""What earlier releases stored must open whole, and give the answers that it gave then."""

import json

import pytest
import samples
import tensorkiln as tk
from harness import assert_same
from partitioning import layers
from stored import example_plugin, package_files, profiled_convolutions, read_record

STORED = samples.ROOT / "tests" / "packages"
RECORDS = sorted(STORED.glob("*/*.npz"))


def test_the_first_format_is_kept():
    assert (STORED / "format1" / "digits.npz") in RECORDS


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_package(record, build_folder):
    feeds, expected, runs = read_record(record)
    runner = tk.Runner(package_files(record), plugins=[example_plugin(build_folder)])
    assert_same([runner.run(feeds) for _ in range(runs)][-1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("record", sorted(STORED.glob("*/*.tokens")), ids=lambda path: path.stem)
def test_generator(record):
    prompt, tokens = json.loads(record.read_text())
    generator = tk.Generator(package_files(record))
    assert list(generator.generate(prompt, max_tokens=len(tokens))) == tokens


def test_model_metadata():
    def stored(name):
        return tk.InferenceSession(STORED / "format1" / f"{name}.0.kiln").get_modelmeta()

    assert stored("metadata") == tk.ModelMetadata("a", "e", "f", "b", "c", 4, {"alphabet": "xyz"})
    assert stored("digits").custom_metadata_map == {}


def test_every_package_has_a_record():
    assert {file for record in RECORDS for file in package_files(record)} == set(
        STORED.glob("*/*.kiln")
    )


@pytest.mark.parametrize("file", sorted(STORED.glob("*/profile*.yaml")))
def test_profile(file, tmp_path):
    tk.Profile.load(file).save(tmp_path / "again.yaml")
    assert (tmp_path / "again.yaml").read_text() == file.read_text()


@pytest.mark.parametrize(("tuning", "int8_layers"), [("", 3), ('float_layers:\n  - "a"\n', 2)])
def test_the_first_releases_profile_compiles(tuning, int8_layers, tmp_path):
    model, picture = profiled_convolutions()
    (tmp_path / "p.yaml").write_text((STORED / "format1/profile.yaml").read_text() + tuning)
    options = {"quantize": tk.QuantizeOptions(assert_all_quantized=True)}
    package = tk.compile(model, profile=tmp_path / "p.yaml", **options)
    assert sum("integer" in layer.kernel for layer in package.layers) == int8_layers
    assert_same(tk.Runner(package).run(picture), tk.Runner(tk.compile(model)).run(picture), atol=3)


@pytest.mark.parametrize("file", sorted(STORED.glob("*/devices.yaml")))
def test_device_file(file):
    first, rest = tk.compile(layers(count=2, rows=1), devices=file).partitions
    assert (first.name, first.device, first.backend) == ("first", "socket1", "cpu")
    assert (rest.name, rest.device, rest.backend) == ("rest", "spare", "reference")
    assert (first.placement.cores, first.placement.memory_limit) == ([2, 3], 2**20)
    assert (first.placement.contexts, rest.placement.contexts) == (4, 2)
