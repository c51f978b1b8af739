"""Whatever a model calls its tensors and nodes stays text, in all that Kiln writes."""

import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pydot
import pytest
import tensorkiln as tk
import yaml
from endings import snapshot
from harness import assert_same, make_model, node, random
from partitioning import cpus

NAMES = [
    *(b'a"b', b"a'b", b"a\\", b'\\"', b"\\N\\l", b'x"]; 9 -> 9 [a="', b"<b>&amp;", b"a,b"),
    *(b"a\nb", b"a\r\nb", b"\t", b" a ", b"\x1b[2J", b"a\0b", b"a\0c", b"\x04", b"\x7f"),
    *(b"\xff", b"\xfe", b"\xc0\xaf", b"\xed\xa0\x80", b"a\xe2\x82", b"\x9b2J"),
    *(text.encode() for text in ("\x85", "\x9b", "\xa0", " \u2028 ", "\ufeff", "\uffff", "窯🔥")),
    *(b"../up", b"/root", b"..", b".hidden", b"-rf", b"a/b", b"a:b", b"a_b", b"A_B", b"a_b_2"),
    *(b"{}", b"{0}", b"%s%n", b"*/ #error /*", b"$(id)"),
    *(b"null", b"~", b"1e3", b"no", b"a: b", b"a #b", b"#", b"*a", b"&a", b"a*", b"- a", b"!!str"),
    *(b"n" * 20_000, b"n" * 20_000 + b"2"),
]
# As the module gives them, and as JSON does.
STRINGS = [name.decode(errors="surrogateescape") for name in NAMES]
IN_JSON = [name.decode(errors="replace") for name in NAMES]
X = random(2, 4)


def named(message, **fields):
    """Sets fields through the wire format, which unlike Python's setters takes any bytes."""
    for field, text in fields.items():
        wire = onnx.TensorProto(raw_data=text).SerializeToString()
        tag = message.DESCRIPTOR.fields_by_name[field].number << 3 | 2
        message.MergeFromString(bytes([tag]) + wire[1:])
    return message


def products(names):
    """Output i is x * (i + 1). It and its node both have the name i."""
    weights = {f"w{i}": np.eye(4, dtype=np.float32) * (i + 1) for i in range(len(names))}
    model = make_model([], {"x": ("float32", [2, 4])}, [], weights)
    for weight, name in zip(weights, names, strict=True):
        model.graph.node.append(named(node("MatMul", ["x", weight], []), name=name, output=name))
        model.graph.output.append(named(onnx.ValueInfoProto(), name=name))
    return model.SerializeToString()


MODEL = products(NAMES)
EXPECTED = {name: X * (i + 1) for i, name in enumerate(STRINGS)}


@pytest.fixture(autouse=True)
def files(kiln):
    Path("model.onnx").write_bytes(MODEL)
    np.save("x.npy", X)


@pytest.fixture
def printed(build_folder):
    """Gives both streams of the command, which must be UTF-8 that cannot steer a terminal."""

    def run(line, status=0):
        done = subprocess.run([build_folder / "bin" / "kiln", *line.split()], capture_output=True)
        text = (done.stdout + done.stderr).decode()
        assert done.returncode == status, text
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
        return text

    return run


def test_file_names(printed):
    before = snapshot().keys()
    lines = printed("run model.onnx --input x=x.npy --output-dir out").split("\n")[:-1]
    paths = [Path(line.split()[-1]) for line in lines]
    assert snapshot().keys() - before == {Path("out"), *paths}
    assert all(re.fullmatch(r"out/\w[\w.-]*\.npy", str(path), re.ASCII) for path in paths)
    assert len({path.name.lower() for path in paths}) == len(NAMES)
    assert [paths[NAMES.index(name)].stem for name in (b"a_b", b"a_b_2")] == ["a_b", "a_b_2"]
    assert_same([np.load(path) for path in paths], list(EXPECTED.values()))


def test_tables(printed):
    table = printed("inspect model.onnx --backend reference")
    assert all(f"  {shown}\n" in table for shown in (r"a\x0ab", r"\xff", "%s%n", "窯🔥"))
    assert len(table) < 20 * len(NAMES[-1])
    # Which layers are the slowest varies, but each is shown as it is above.
    slowest = printed("bench model.onnx --backend reference --runs 1").split("\n\n")[1]
    names = [line.split("]  ")[1].strip() for line in slowest.splitlines() if "]  " in line]
    assert len(names) == 10
    assert all(name.partition("...")[0] in table for name in names)


def test_json_and_traces(kiln):
    model = ("model.onnx", "--backend", "reference")
    report = json.loads(kiln("inspect", *model, "--json"))
    assert [output["name"] for output in report["outputs"]] == IN_JSON
    report = json.loads(kiln("bench", *model, "--runs", 1, "--json"))
    assert [layer["node"] for layer in report["layers"]] == IN_JSON

    kiln("run", *model, "--input", "x=x.npy", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text("utf-8"))["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "X"] == IN_JSON

    trace = tk.Trace()
    for name in STRINGS:
        trace.mark(name)
    assert [event["name"] for event in json.loads(trace.json())["traceEvents"][:-1]] == IN_JSON


def test_dot(printed):
    printed("inspect model.onnx --backend reference --dot graph.dot")
    [graph] = pydot.graph_from_dot_data(Path("graph.dot").read_text("utf-8"))
    count = len(NAMES)
    edges = {(int(edge.get_source()), int(edge.get_destination())) for edge in graph.get_edges()}
    assert edges == {edge for i in range(1, count + 1) for edge in [(0, i), (i, count + i)]}
    assert len(graph.get_nodes()) == 1 + 2 * count

    for name, vertex in zip(NAMES, graph.get_nodes()[-count:], strict=True):
        assert vertex.get_attributes().keys() == {"shape", "label"}
        # Graphviz gives a meaning to other escapes, such as \N.
        line = re.fullmatch(r'"((?:[^\\]|\\["\\])*)\\nfloat32\[2, 4]\\n"', vertex.get("label"))[1]
        shown = html.unescape(re.sub(r"\\(.)", r"\1", line)).encode()
        shown = re.sub(rb"\\x(..)", lambda code: bytes([int(code[1], 16)]), shown)
        assert shown == (name if len(name) <= 200 else name[:200] + b"...")


def in_yaml(name):
    """As PyYAML holds it: bytes, unless it is UTF-8."""
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name


def test_profiles():
    profile = tk.profile(MODEL, [{"x": X}], bins=2)
    options = tk.QuantizeOptions(float_layers=STRINGS)
    profile = tk.tune(
        "model.onnx", [{"x": X}], profile=profile, quantize=options, max_error=1
    ).profile
    assert (set(profile.tensors), profile.float_layers) == ({"x", *STRINGS}, STRINGS)
    profile.save("p.yaml")
    assert tk.Profile.load("p.yaml") == profile

    document = yaml.safe_load(Path("p.yaml").read_bytes())
    assert document["float_layers"] == list(map(in_yaml, NAMES))
    assert {entry["name"] for entry in document["tensors"]} == {"x", *map(in_yaml, NAMES)}
    Path("again.yaml").write_text(yaml.safe_dump(document, default_flow_style=True))
    assert tk.Profile.load("again.yaml") == profile


@pytest.mark.parametrize("form", ["file", "dict"])
def test_partition_files(form):
    names = list(map(in_yaml, NAMES)) if form == "file" else STRINGS
    parts = [{"name": names[i], "nodes": names[i::2], "device": f"d{i}"} for i in range(2)]
    devices = {"devices": cpus(2), "partitions": parts}
    if form == "file":
        Path("devices.yaml").write_text(yaml.safe_dump(devices, default_flow_style=True))
    package = tk.compile(MODEL, devices="devices.yaml" if form == "file" else devices)
    assert_same(tk.Runner(package).run({"x": X}), EXPECTED)
    for i in range(2):
        assert {each.name for each in package.extract_partition(STRINGS[i]).outputs} == set(
            STRINGS[i::2]
        )


def test_gpu_source(gpu, tmp_path):
    """The cache keeps each kernel's source, and is named by its hash. Names change neither."""
    script = "import numpy, tensorkiln as tk; tk.Runner('p').run({'x': numpy.load('x.npy')})"
    kernels = []
    for model in (MODEL, products([b"n%d" % i for i in range(len(NAMES))])):
        tk.compile(model, backend=gpu).save("p")
        environment = os.environ | {"KILN_KERNEL_CACHE": str(tmp_path / "cache")}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
        kernels.append(sorted(os.listdir("cache")))
    assert kernels[0] == kernels[1] != []
    assert not any(b"#error" in path.read_bytes() for path in Path("cache").iterdir())


def test_messages(printed):
    inputs = {"a\0{}%s\x1b": ("float32", [2])}
    onnx.save(make_model([node("Neg", list(inputs), "y")], inputs, "y"), "odd.onnx")
    shown = r"'a\x00{}%s\x1b'"
    assert shown in printed("run odd.onnx", status=1)
    assert f"{shown} has no data set" in printed("profile odd.onnx -o p.yaml", status=1)
