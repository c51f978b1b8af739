"""A decoder's cache in a stream, and in a buffer that is both past and present."""

from pathlib import Path

import numpy as np
import pytest
import tensorkiln as tk
from decoders import DEPTH, FORMS, GROUPS, VOCABULARY, Decoder, prompt, step_feeds
from harness import assert_same, const


class Twins:
    """A stream, and a caller who passes the state on by hand."""

    def __init__(self, form, rows=1, room=0):
        self.model, self.rows, self.past = Decoder(form).model(), rows, 0
        package = tk.compile(self.model)
        self.trace = tk.Trace()
        self.runner = tk.Runner(package)
        self.feedback = {
            each.name: each.name.replace("present", "past_key_values")
            for each in package.outputs[1:]
        }
        first = self.feeds([])
        self.state = {name: first[name] for name in self.feedback.values()}
        if room:
            self.state = dict.fromkeys(
                self.state, np.zeros((rows, GROUPS, room, DEPTH), np.float32)
            )
        self.stream = tk.Runner(package, trace=self.trace).stream(self.feedback, self.state)

    def feeds(self, tokens):
        feeds = step_feeds(self.model, tokens, self.past)
        feeds = {name: x.repeat(self.rows, 0) for name, x in feeds.items()}
        feeds["input_ids"] = (feeds["input_ids"] + np.arange(self.rows)[:, None]) % VOCABULARY
        return feeds

    def request(self, tokens):
        return {name: x for name, x in self.feeds(tokens).items() if name not in self.state}

    def step(self, tokens, outputs=None, **changes):
        request = self.request(tokens) | changes
        expected = self.runner.run(request | self.state)
        self.state = {name: expected.pop(output) for output, name in self.feedback.items()}
        self.past += len(tokens)
        assert_same(self.stream.run(request, outputs=outputs), expected, atol=2e-3)

    def has_appended_in_place(self, folder):
        self.trace.save(folder / "trace.json")
        return "cached_attention" in (folder / "trace.json").read_text()


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_a_stream_gives_what_the_model_does(form, rows, tmp_path):
    twins = Twins(form, rows)
    for count in [1] * 3 + [1 if form in ("scatter", "grouped", "borrowed") else 25] + [1] * 45:
        twins.step(prompt(count, seed=twins.past))
    assert_same(twins.stream.state(), twins.state, atol=2e-3)
    assert twins.has_appended_in_place(tmp_path)


@pytest.mark.parametrize("form", ["grouped", "borrowed"])
def test_a_static_cache_fills_up_and_then_grows(form, tmp_path):
    twins = Twins(form, rows=2, room=270)
    twins.step(prompt(250))
    twins.step([1])
    assert twins.has_appended_in_place(tmp_path)
    for token in range(24):
        twins.step([token])
    assert_same(twins.stream.state(), twins.state, atol=2e-3)


def test_rows_of_a_static_cache_have_their_own_lengths(tmp_path):
    twins = Twins("scatter", rows=3)
    twins.step(prompt(300))
    for starts in np.array([[300, 7, 256], [301, 8, 0]]):
        places = {"write_indices": starts, "nonpad_kv_seqlen": starts + 1}
        twins.step([4], position_ids=starts[:, None], **places)
    assert_same(twins.stream.state(), twins.state, atol=2e-3)
    assert twins.has_appended_in_place(tmp_path)


def test_a_static_cache_changes_no_state_that_the_caller_holds():
    twins = Twins("scatter")
    first = twins.state
    twins.step([1])
    second, expected = twins.stream.state(), twins.state
    twins.step([2])
    assert not any(x.any() for x in first.values())
    assert_same(second, expected, atol=2e-3)


def test_a_masked_key_or_another_position_goes_to_the_model():
    twins = Twins("concat")
    for token in range(3):
        twins.step([token])
    twins.step([5], attention_mask=np.array([[1, 0, 1, 1]]))
    twins.step([6])
    twins.step([7], position_ids=np.array([[50]]))
    memory = np.empty((1, 1, VOCABULARY), np.float32)
    twins.step([8], outputs={"logits": memory})


@pytest.mark.parametrize("form", ["concat", "scatter"])
def test_a_failed_step_leaves_the_state(form):
    twins = Twins(form)
    for token in range(3):
        twins.step([token])
    with pytest.raises(tk.Error, match="Gather"):
        twins.stream.run(twins.request([1]) | {"input_ids": np.array([[VOCABULARY]])})
    twins.step([4])
    assert_same(twins.stream.state(), twins.state, atol=2e-3)


def test_a_failure_after_attention_leaves_a_static_cache():
    decoder = Decoder("scatter")
    nine_rows = const(np.zeros((9, VOCABULARY), np.float32))
    decoder.logits = decoder(
        "Add",
        decoder.logits,
        decoder("Gather", nine_rows, decoder("ArgMax", decoder.logits, axis=2, keepdims=0)),
    )
    model = decoder.model()
    feeds = step_feeds(model, [200], 0)
    cache = {n.replace("past_key_values", "present"): x for n, x in feeds.items() if "past" in n}
    with pytest.raises(tk.Error, match="out of range"):
        tk.Runner(tk.compile(model)).run(feeds, outputs=cache)
    assert not any(x.any() for x in cache.values())


def test_one_buffer_is_both_past_and_present(tmp_path):
    model = Decoder("grouped").model()
    options = tk.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = tk.InferenceSession(model.SerializeToString(), options)
    pasts = [each.name for each in session.get_inputs() if each.name.startswith("past")]
    buffers = {name: np.zeros((1, GROUPS, 8, DEPTH), np.float32) for name in pasts}
    binding = session.io_binding()
    binding.bind_output("logits")
    for name, buffer in buffers.items():
        value = tk.OrtValue.ortvalue_from_numpy(buffer)
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), value)
    logits = []
    for past, token in enumerate(prompt(8)):
        for name, x in step_feeds(model, [token], past).items():
            if name not in buffers:
                binding.bind_cpu_input(name, x)
        session.run_with_iobinding(binding)
        logits.append(binding.copy_outputs_to_cpu()[0][0, 0])
    assert_same(np.array(logits), tk.Generator(tk.compile(model)).logits(prompt(8)), atol=2e-3)
    profile = Path(session.end_profiling()).read_text()
    assert "cached_attention" in profile
    assert "gather_nd" not in profile

    for name, x in step_feeds(model, [1], 8).items():
        if name not in buffers:
            binding.bind_cpu_input(name, x)
    with pytest.raises(tk.Error, match=r"the memory given for it has \[1, 2, 8, 16\]"):
        session.run_with_iobinding(binding)
