"""State that stays on a GPU: a stream's, and a generator's cache."""

import numpy as np
import pytest
import tensorkiln as tk
from decoders import (
    DEPTH,
    FORMS,
    GROUPS,
    LAYERS,
    WINDOW,
    Decoder,
    prompt,
    step_feeds,
    write_translator,
)
from harness import assert_same, make_model, node, random

TOKENS = prompt(WINDOW + 30)


def on_both(source, gpu, **options):
    packages = [tk.compile(source, backend=backend, **options) for backend in (gpu, "cpu")]
    return [tk.Generator(tk.Package.from_bytes(package.to_bytes())) for package in packages]


@pytest.mark.parametrize("form", FORMS)
def test_a_generator_gives_the_cpus_logits_and_tokens(gpu, form):
    device, host = on_both(Decoder(form).model(), gpu)
    assert_same(device.logits(TOKENS), host.logits(TOKENS), atol=2e-3)
    requests = [device.generate(TOKENS[:length], max_tokens=8) for length in (1, 30, 70)]
    expected = [list(host.generate(TOKENS[:length], max_tokens=8)) for length in (1, 30, 70)]
    assert [list(request) for request in requests] == expected


def test_int4_weights_and_a_cache_of_16_bits(gpu):
    options = {"quantize": tk.QuantizeOptions(weights="int4")}
    packages = [tk.compile(Decoder("concat").model(), backend=b, **options) for b in (gpu, "cpu")]
    device, host = (tk.Generator(package, cache_type="float16") for package in packages)
    assert_same(device.logits(TOKENS), host.logits(TOKENS), atol=2e-2)


def test_an_encoder_and_its_decoder(gpu, tmp_path):
    write_translator(tmp_path)
    device, host = (list(each.generate(TOKENS, max_tokens=9)) for each in on_both(tmp_path, gpu))
    assert device == host


def test_a_stream_of_any_model_keeps_its_state(gpu):
    x = random(5)
    model = make_model([node("Add", "x sum", "next")], {"x": x, "sum": x}, "next")
    first = tk.DeviceTensor(x, f"{gpu}:0")
    stream = tk.Runner(tk.compile(model, backend=gpu)).stream({"next": "sum"}, {"sum": first})
    first.assign(-x)
    for _ in range(3):
        stream.run({"x": x})
    assert_same(stream.state(), {"sum": 4 * x})


def test_a_decoders_stream_gives_what_the_cpus_does(gpu):
    model = Decoder("concat").model()
    results = []
    for backend in (gpu, "cpu"):
        package = tk.compile(model, backend=backend)
        pasts = {a.name: a.name.replace("present", "past_key_values") for a in package.outputs[1:]}
        stream = tk.Runner(package).stream(pasts)
        logits = [stream.run(step_feeds(model, TOKENS[:30], 0))["logits"]]
        for past in range(30, 35):
            feeds = step_feeds(model, [TOKENS[past]], past)
            logits.append(
                stream.run({k: feeds[k] for k in feeds.keys() - pasts.values()})["logits"]
            )
        results.append([logits, stream.state()])
    assert_same(*results, atol=2e-3)


COPIED = """
import ctypes
copied = ctypes.CDLL("libcuda.so.1").mock_copied_bytes
"""


def test_a_generator_copies_none_of_its_cache(mock_cuda, in_process):
    code = f"""{COPIED}
generator = tk.Generator(sys.argv[1])
for length in (1, 500):
    before = copied()
    list(generator.generate([length % 7] * length, max_tokens=1))
    prompt, before = copied() - before, copied()
    list(generator.generate([length % 5 + 9] * length, max_tokens=51))
    print((copied() - before - prompt) // 50)
"""
    printed = in_process(tk.compile(Decoder("concat").model(), backend="cuda"), code, **mock_cuda)
    short, long = map(int, printed.split())
    assert 0 < short <= long < short + LAYERS * GROUPS * DEPTH * 2 * 4, printed


def test_a_stream_copies_none_of_its_state(mock_cuda, in_process):
    inputs = {"x": np.zeros(1, np.float32), "sum": np.zeros(100_000, np.float32)}
    code = f"""{COPIED}
stream = runner.stream({{"next": "sum"}}, {{"sum": np.zeros(100_000, np.float32)}})
stream.run({{"x": np.float32([1])}})
before = copied()
stream.run({{"x": np.float32([1])}})
print(copied() - before)
"""
    model = make_model([node("Add", "x sum", "next")], inputs, "next")
    assert 0 < int(in_process(tk.compile(model, backend="cuda"), code, **mock_cuda)) < 100
