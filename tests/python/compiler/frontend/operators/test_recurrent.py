import numpy as np
import pytest
from harness import assert_op_refused, check_op, const, op_model, random, run_onnxruntime

LENGTH, BATCH, WIDTH, HIDDEN = 4, 3, 5, 37
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
every_cell = pytest.mark.parametrize("op_type", GATES)


def layer_inputs(op_type, directions=1, lengths=None):
    rows = GATES[op_type] * HIDDEN
    inputs = [
        random(LENGTH, BATCH, WIDTH),
        const(random(directions, rows, WIDTH)),
        const(random(directions, rows, HIDDEN) / 6),
        const(random(directions, 2 * rows)),
        lengths,
        random(directions, BATCH, HIDDEN),
    ]
    if op_type == "LSTM":
        inputs.append(random(directions, BATCH, HIDDEN, seed=1))
    return inputs


def options(op_type, **attributes):
    return {"outputs": 3 if op_type == "LSTM" else 2, "hidden_size": HIDDEN, **attributes}


@every_cell
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("lengths", [None, np.int32([4, 2, 0])])
def test_directions(op_type, direction, lengths):
    inputs = layer_inputs(op_type, 2 if direction == "bidirectional" else 1, lengths)
    check_op(op_type, inputs, dynamic=True, **options(op_type, direction=direction))


@every_cell
def test_batch_first(op_type):
    inputs = layer_inputs(op_type, 2)
    attributes = options(op_type, direction="bidirectional")
    y, *states = run_onnxruntime(*op_model(op_type, inputs, **attributes)).values()
    expected = (y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states))
    swapped = [x.swapaxes(0, 1) if isinstance(x, np.ndarray) else x for x in inputs]
    check_op(op_type, swapped, expected, layout=1, **attributes)


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("RNN", {"clip": 0.5, "activations": ["Relu"]}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5, "activations": ["HardSigmoid", "Softsign"]}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 1.5],
                "activation_beta": [0.7],
            },
        ),
    ],
)
def test_options(op_type, attributes):
    check_op(op_type, layer_inputs(op_type), **options(op_type, **attributes))


def test_peepholes():
    inputs = [*layer_inputs("LSTM", 2), const(random(2, 3 * HIDDEN))]
    check_op("LSTM", inputs, **options("LSTM", direction="bidirectional"))


@every_cell
def test_no_steps_leave_the_state(op_type):
    inputs = layer_inputs(op_type)
    inputs[0] = inputs[0][:0]
    expected = (np.zeros((0, 1, BATCH, HIDDEN), np.float32), *inputs[5:])
    check_op(op_type, inputs, expected, dynamic=True, **options(op_type))


@every_cell
def test_bad_input(op_type):
    inputs = layer_inputs(op_type)
    assert_op_refused(op_type, inputs, "axis 0 of", direction="bidirectional")
    assert_op_refused(op_type, inputs, "'Swish'", activations=["Swish"])
    too_long = layer_inputs(op_type, lengths=np.int32([1, 5, 1]))
    assert_op_refused(op_type, too_long, "sample 1 has a sequence length of 5")
