"""Requests: how they end, what they share, and that none changes another's tokens."""

import collections
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorkiln as tk
from decoders import CONTEXT, DEPTH, GROUPS, LAYERS, VOCABULARY, Decoder, prompt
from harness import const

PAGE_BYTES = 32 * LAYERS * GROUPS * (DEPTH + 32) * 4


@pytest.fixture(scope="module")
def package():
    return tk.compile(Decoder("concat").model())


@pytest.fixture
def generator(package):
    return tk.Generator(package, threads=2)


def alone(package, tokens, **options):
    return list(tk.Generator(package, threads=1).generate(tokens, **options))


def test_greedy_tokens_are_the_largest_logits(generator):
    tokens = list(generator.generate(prompt(5), max_tokens=300))
    assert generator.logits(prompt(5) + tokens[:-1])[4:].argmax(1).tolist() == tokens


def test_endings(generator):
    options = {"temperature": 50, "seed": 1}
    tokens = list(generator.generate(prompt(5), max_tokens=9, **options))
    stopped = generator.generate(prompt(5), stop_tokens=[tokens[6]], **options)
    assert stopped.ending is None
    assert (list(stopped), stopped.ending) == (tokens[:6], "stop")
    full = generator.generate(prompt(CONTEXT - 2))
    assert (len(list(full)), full.ending) == (3, "length")
    assert list(generator.generate(prompt(5), max_tokens=0)) == []
    cancelled = generator.generate(prompt(5))
    next(cancelled)
    cancelled.cancel()
    assert (list(cancelled), cancelled.ending) == ([], "cancelled")


@pytest.mark.parametrize("form", ["concat", "distances", "grouped"])
@pytest.mark.parametrize("cache_type", ["float32", "float16"])
def test_logits_have_the_same_bits_in_any_chunks_and_on_any_threads(form, cache_type):
    package = tk.compile(Decoder(form).model())
    whole = tk.Generator(package, threads=1, cache_type=cache_type).logits(prompt(CONTEXT))
    generator = tk.Generator(package, threads=3, cache_type=cache_type)
    # These leave the long prompt only a part of each step.
    others = [generator.generate(prompt(n)) for n in (1, 2, 300)]
    np.testing.assert_array_equal(generator.logits(prompt(CONTEXT)), whole)
    np.testing.assert_array_equal(generator.logits(prompt(CONTEXT)[:513]), whole[:513])
    assert len(others) == 3


@pytest.mark.parametrize("pages", [1000, 12])
def test_concurrent_requests_get_their_own_tokens_even_when_they_must_wait(package, pages):
    requests = [
        (
            prompt(70)[: 9 * n + 1] + prompt(n % 3 * 90, seed=n),
            {"max_tokens": 60, "seed": n, "temperature": n},
        )
        for n in range(10)
    ]
    generator = tk.Generator(package, threads=2, cache_bytes=pages * PAGE_BYTES)
    with ThreadPoolExecutor(len(requests)) as pool:
        results = pool.map(lambda each: list(generator.generate(each[0], **each[1])), requests)
    assert list(results) == [alone(package, tokens, **options) for tokens, options in requests]


def test_a_prefix_is_not_computed_again(package, generator):
    first = prompt(70)
    first += list(generator.generate(first, max_tokens=10))
    for kept, reused in [(80, 79), (50, 50), (64, 64), (0, 0)]:
        tokens = [*first[:kept], (first[kept % 80] + 1) % VOCABULARY, 7]
        generation = generator.generate(tokens, max_tokens=5)
        assert list(generation) == alone(package, tokens, max_tokens=5)
        assert generation.reused_tokens == reused


def test_memory_stays_flat_over_many_chats(generator):
    def resident_after(chats):
        for seed in chats:
            list(generator.generate(prompt(40, seed), max_tokens=2))
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    warm = resident_after(range(200))
    assert resident_after(range(200, 1200)) - warm < 50 * PAGE_BYTES


def test_a_request_that_outgrows_the_cache_fails_alone(package):
    generator = tk.Generator(package, cache_bytes=2 * PAGE_BYTES)
    with pytest.raises(tk.Error, match=r"65 tokens do not fit .* holds 64; raise cache_bytes"):
        generator.generate(prompt(65))
    long, short = generator.generate(prompt(30)), generator.generate(prompt(9), max_tokens=5)
    assert list(short) == alone(package, prompt(9), max_tokens=5)
    with pytest.raises(tk.Error, match="65 tokens do not fit"):
        list(long)
    assert long.ending == "error"


class Faulty(Decoder):
    """Token 0 is out of a table's range, and token 1 makes every number NaN."""

    def _norm(self, x):
        gains = const([[np.nan]] + [[1]] * (VOCABULARY - 2), np.float32)
        rows = self("Sub", "input_ids", const(1))
        rows = self("Where", self("Less", rows, const(0)), const(VOCABULARY), rows)
        return self("Mul", super()._norm(x), self("Gather", gains, rows))


def test_a_failing_request_leaves_the_others_in_its_batch_alone():
    package = tk.compile(Faulty("concat").model())
    generator = tk.Generator(package)
    good, outside, spoiled = (generator.generate([5, 6, n], max_tokens=4) for n in (7, 0, 1))
    assert list(good) == alone(package, [5, 6, 7], max_tokens=4)
    with pytest.raises(tk.Error, match="out of range"):
        next(outside)
    with pytest.raises(tk.Error, match=r"a logit of -?nan"):
        next(spoiled)
    # The spoiled request's page holds this prefix, and NaN after it.
    assert list(generator.generate([5, 6, 8], max_tokens=4)) == alone(
        package, [5, 6, 8], max_tokens=4
    )


def test_an_interrupt_loses_no_token(package, generator):
    def interrupt(*_):
        raise InterruptedError

    expected = alone(package, prompt(5))
    previous = signal.signal(signal.SIGUSR1, interrupt)
    generation = generator.generate(prompt(5))
    try:
        with pytest.raises(InterruptedError):
            threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            while True:
                generator.logits(prompt(CONTEXT))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert list(generation) == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top_k": 3},
        {"top_p": 0.5},
        {"min_p": 0.2},
        {"top_k": 5, "top_p": 0.8},
        {"repetition_penalty": 3},
    ],
    ids=str,
)
def test_sampling_follows_the_filtered_distribution(generator, options):
    start, temperature, draws = prompt(200), 2, 1500
    logits = generator.logits(start)[-1].astype(np.float64)
    penalty = options.get("repetition_penalty", 1)
    logits[start] = np.where(logits[start] > 0, logits[start] / penalty, logits[start] * penalty)
    odds = np.exp((logits - logits.max()) / temperature)
    order = np.argsort(-odds)
    odds[order[options.get("top_k", VOCABULARY) :]] = 0
    odds[order[np.cumsum(odds[order]) - odds[order] >= options.get("top_p", 2) * odds.sum()]] = 0
    odds[odds < options.get("min_p", 0)] = 0
    chances = odds / odds.sum()

    options |= {"temperature": temperature, "max_tokens": 1}
    counts = collections.Counter(
        next(generator.generate(start, seed=n, **options)) for n in range(draws)
    )
    seen = np.array([counts[token] for token in range(VOCABULARY)])
    assert not seen[chances == 0].any()
    assert (abs(seen - draws * chances) <= 4.5 * np.sqrt(draws * chances) + 2).all()


@pytest.mark.parametrize(
    ("tokens", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([1, VOCABULARY], {}, "token 300, at index 1 of the prompt, is out of range"),
        ([-1], {}, "token -1"),
        ([2**70], {}, "at most 64 bits"),
        ([1] * (CONTEXT + 1), {}, "601 tokens, but the model's context holds 600"),
        ([1.5], {}, "tokens must be integers"),
        ("hello", {}, "tokens, not text"),
        ([[1], [2]], {}, "one sequence"),
        (np.ones((3, 4)), {}, "the model has no encoder"),
        ([1], {"max_tokens": -1}, "max_tokens must be 0 or more"),
        ([1], {"temperature": float("nan")}, "temperature must be 0 or more"),
        ([1], {"top_p": 0}, "top_p must be above 0"),
        ([1], {"top_k": -1}, "top_k must be 0 or more"),
        ([1], {"min_p": 2}, "min_p must be from 0 to 1"),
        ([1], {"repetition_penalty": 0}, "repetition_penalty must be above 0"),
        ([1], {"stop_tokens": [999]}, "of stop_tokens, is out of range"),
        ([1], {"decoder_prompt": [1]}, "only to a model with an encoder"),
    ],
)
def test_bad_requests(generator, tokens, options, message):
    with pytest.raises(tk.Error, match=message):
        generator.generate(tokens, **options)
