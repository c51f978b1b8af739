"""Attention becomes one instruction, however an exporter wrote it."""

import numpy as np
import pytest
from harness import const, random
from onnx import TensorProto
from sheet import Sheet

F = np.float32
BATCH, HEADS, LENGTH, WIDTH = 2, 3, 6, 8
SCORES = [BATCH, HEADS, LENGTH, LENGTH]
# No key is visible to the first query.
VISIBLE = np.tri(LENGTH, k=-1, dtype=bool)


def reshaped(add, x, *shape):
    return add("Reshape", x, const(shape))


def scale_after_bias(add, scores):
    return add("Softmax", add("Mul", add("Add", scores, random(*SCORES[1:])), const(0.3, F)))


def a_scale_for_each_head(add, scores):
    return two_biases(add, add("Mul", scores, const(random(HEADS, 1, 1))))


def two_biases(add, scores):
    biased = add("Add", random(1, *SCORES[1:]), add("Div", scores, const(3, F)))
    return add("Softmax", add("Add", biased, random(BATCH, 1, 1, LENGTH)))


def windows(add, scores):
    grouped = reshaped(add, add("Add", scores, random(*SCORES[1:])), 1, *SCORES)
    masked = add("Add", grouped, random(1, BATCH, 1, LENGTH, LENGTH))
    return add("Softmax", reshaped(add, masked, *SCORES))


def heads_in_the_batch(add, scores):
    flat = reshaped(add, add("Add", scores, random(BATCH, 1, 1, LENGTH)), -1, LENGTH, LENGTH)
    return reshaped(add, add("Softmax", flat), *SCORES)


def finite_fill(add, scores):
    return add("Softmax", add("Where", ~VISIBLE, const(-1e4, F), scores))


def bias_then_fill(add, scores):
    biased = add("Add", scores, random(*SCORES[1:]))
    return add("Softmax", add("Where", VISIBLE, biased, const(-1e9, F)))


def guarded(add, scores):
    p = add("Softmax", add("Add", scores, np.where(VISIBLE, F(0), F(-np.inf))))
    return add("Where", add("IsNaN", p), const(0, F), p)


SPELLINGS = [
    scale_after_bias,
    a_scale_for_each_head,
    two_biases,
    windows,
    heads_in_the_batch,
    finite_fill,
    bias_then_fill,
    guarded,
]


def attend(add, spelling, dtype=F, shared_heads=HEADS):
    q = random(BATCH, HEADS, LENGTH, WIDTH, dtype=dtype)
    k = random(BATCH, shared_heads, WIDTH, LENGTH, dtype=dtype)
    v = random(BATCH, shared_heads, LENGTH, WIDTH, dtype=dtype, seed=1)
    add("MatMul", spelling(add, add("MatMul", q, k)), v)
    return add


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("shared_heads", [HEADS, 1])
def test_spelling(spelling, shared_heads):
    kernels = attend(Sheet(), spelling, shared_heads=shared_heads).kernels()
    assert "cpu.attention" in kernels
    assert "softmax" not in kernels


def test_half_floats_with_a_softmax_in_single_precision():
    def widened(add, scores):
        p = add("Softmax", add("Cast", scores, to=TensorProto.FLOAT))
        return add("Cast", p, to=TensorProto.FLOAT16)

    assert "cpu.attention" in attend(Sheet(), widened, np.float16).kernels()


def test_weights_that_are_also_an_output_stay_apart():
    def shown(add, scores):
        p = add("Softmax", scores)
        add("Neg", p)
        return p

    assert "cpu.attention" not in attend(Sheet(), shown).kernels()


def test_a_finite_fill_outweighs_scores_that_are_lower_still():
    def sunk(add, scores):
        return finite_fill(add, add("Add", scores, np.full(LENGTH, -2e4, F)))

    assert "cpu.attention" in attend(Sheet(), sunk).kernels()
