"""Device files as people write them, and as they get them wrong."""

import pytest
import tensorkiln as tk
from partitioning import layers

CLEAN = """\
- name: a
  backendName: CPU
  memory: 40KiB
- name: b
  backendName: CPU
  memory: 40KiB
"""

GLOW = """\
---
- name:     fast
  backendName: CPU
  parameters: |
    "nonSupportedNodes":"Relu,ResizeBilinear"
    "deviceID" : "0"
    "platformID":"1"
- name:     spare
  backendName: Interpreter
  parameters: |
    "supportedNodes" : ""
...
"""

SAME_AS_CLEAN = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "blank lines and comments": ("\n# Two devices\n\n" + CLEAN.replace("\n", "  \n\n")).encode(),
    "letter case": CLEAN.replace("backendName: CPU", "Backend_Name: cpu").encode(),
    "quotes and spaces": CLEAN.replace("40KiB", '" 40 kib"').encode(),
    "other units": CLEAN.replace("40KiB", "40.96kB", 1).replace("40KiB", "4.096e4").encode(),
    "under a key": ("devices:\n" + CLEAN).encode(),
}


@pytest.fixture
def partitions(tmp_path):
    def read(text):
        path = tmp_path / "devices.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        package = tk.compile(layers(rows=1), devices=path)
        return [(p.device, p.backend, p.placement.memory_limit) for p in package.partitions]

    return read


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_spellings(partitions, form):
    assert partitions(SAME_AS_CLEAN[form]) == [("a", "cpu", 40960), ("b", "cpu", 40960)]


def test_blank_lines_leave_the_package_the_same(tmp_path):
    devices = CLEAN.replace("40KiB", "1MiB")
    text = "devices:\n" + devices + "partitions:\n- {name: p, nodes: [fc0]}\n- {name: q}\n"
    packages = []
    for each in (text, "\n\n" + text):
        (tmp_path / "devices.yaml").write_text(each)
        tk.compile(layers(rows=1), devices=tmp_path / "devices.yaml").save(tmp_path / "a.kiln")
        packages.append((tmp_path / "a.kiln").read_bytes())
    assert packages[0] == packages[1]


def test_glows_file(partitions):
    assert partitions(GLOW) == [("fast", "cpu", 0), ("spare", "reference", 0)] * 4


def test_a_count_shares_out_cores():
    device = {"name": "d", "backendName": "CPU", "count": 2, "cores": "0-2, 8", "memory": "40KiB"}
    package = tk.compile(layers(rows=1), devices=[device])
    assert [(p.device, p.placement.cores) for p in package.partitions] == [
        ("d0", [0, 1]),
        ("d1", [2, 8]),
    ]


ONE = "- name: a\n  backendName: CPU\n"
FILE = "devices:\n" + CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: it lists no devices"),
        ("cpu", "line 1: it must be a list of devices"),
        (ONE + "  memory: [1", "line 3: it is not valid YAML"),
        (ONE + "---\n" + ONE, "line 4: a second YAML document"),
        (ONE + "  memroy: 1GiB", "line 3: unknown key 'memroy'; the keys here are name, "),
        (ONE + "  name: b", "line 3: name: it is given twice"),
        (ONE + ONE, "line 3: there is already a device named 'a'"),
        (ONE + "- name: b", "line 3: this entry lacks the key 'backendName'"),
        (ONE.replace("CPU", "Habana"), "line 2: backendName: unknown backend 'Habana'"),
        (ONE + "  memory:", "line 3: memory: it has no value"),
        (ONE + "  memory: 1,5GiB", "line 3: memory: '1,5GiB' is not a size"),
        (ONE + "  memory: -1", "line 3: memory: '-1' is not between"),
        (ONE + "  memory: nan", "line 3: memory: 'nan' is not between"),
        (ONE + "  peakPCIeBw: 10Gb/s", "line 3: peakPCIeBw: '10Gb/s' is not a bandwidth"),
        (ONE + "  count: 1000", "line 3: count: '1000' is not a whole number from 1 to 256"),
        (ONE + "  count: 2\n  cores: 0-2", "line 4: cores: 3 cores do not divide among 2"),
        (ONE + "  nonSupportedNodes:\n  - Relu\n  - Rleu", "line 5: unknown kind of node 'Rleu'"),
        (ONE + '  parameters: |\n    "count":"1"\n    "x":"1"', "line 5: unknown key 'x'"),
        (ONE + "  options: {fast: true}", "line 3: unknown backend option 'fast'"),
        (FILE + "flow: best", "line 8: flow: unknown flow 'best'"),
        (FILE + "partitions:\n- {name: p, device: c}", "line 9: unknown device 'c'"),
        (FILE + "partitions:\n- {name: p, nodes: [fc9]}", "line 9: the model has no node 'fc9'"),
        (FILE + "partitions:\n- {name: p, nodes: [fc0]}", "line 9: node 'relu0' .* no partition"),
        (FILE + "partitions:\n- {name: p}", "line 9: there is no partition 'p'"),
        (FILE + "flow: memory\npartitions:\n- {name: p, nodes: fc0}", "line 10: the flow 'memory'"),
        (
            FILE + "partitions:\n- {name: p, nodes: fc0}\n- {name: q, nodes: fc0}",
            "line 10: node 'fc0' is already in partition 'p'",
        ),
        (
            FILE + "partitions:\n- {name: p, nodes: [fc0, fc1]}\n- {name: q}",
            "line 9: the partitions form a cycle:\n"
            "  node 'fc1' .* in 'p' reads node 'relu0' .* in 'q'\n"
            "  node 'relu0' .* in 'q' reads node 'fc0' .* in 'p'",
        ),
        (
            FILE + "partitions:\n- {name: p, logicalIDs: [0, 1, 2]}",
            "line 9: no device is left for partition 'p'",
        ),
        pytest.param("#" * (5 << 20), "at most 4 MiB", id="huge"),
    ],
)
def test_mistakes(partitions, text, message):
    with pytest.raises(tk.Error, match=f"devices.yaml, (line 1: .*)?{message}"):
        partitions(text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(tk.Error, match=r"absent\.yaml: .*No such file"):
        tk.compile(layers(), devices=tmp_path / "absent.yaml")
