"""The Python names that users may rely on. A release can add to them, and never take one away."""

import inspect

import pytest
import tensorkiln as tk
from tensorkiln import onnx_backend

# Each class that is no dataclass, and its public members.
CLASSES = {
    "Anchor": """
        direction dtype handle is_padding_mask key_dtype kind name optional per_replica programs
        rank_varies repeats shape stays_on_host
    """,
    "AnchorFilter": "all by_flow by_name by_program unassigned",
    "AnchorQueue": "close pop push",
    "Blob": """
        byte_size executable kind metadata name of_feed of_metadata of_opaque of_tensor payload
        tensor
    """,
    "DeviceInfo": "backend description fast_precisions memory_bytes name threads",
    "DeviceLease": "devices",
    "DeviceManager": "acquire devices free_devices",
    "DeviceTensor": "assign device dtype from_dlpack nbytes numpy shape",
    "DeviceUsage": "device peak_bytes runs",
    "Forecast": "input_bytes output_bytes reason seconds weight_bytes",
    "Generation": "cancel close ending reused_tokens",
    "Generator": "context_length generate logits package stop_tokens threads vocabulary_size",
    "Layer": "inputs kernel node outputs partition type",
    "Metadata": "anchors partitions programs renamed",
    "Package": """
        anchors blobs extract_partition files from_blobs from_bytes has_assumptions inputs layers
        load metadata on_gpus outputs partitions plugins programs save to_bytes
    """,
    "Partition": "backend copy_of device forecast memory_bytes name placement",
    "Placement": "contexts cores execution_units index memory_limit threads",
    "Profile": "bfloat16_layers compute_type float_layers load model runs save tensors",
    "Program": "inputs name outputs role",
    "Runner": """
        close device_usage inputs package run run_async save_checkpoint statistics stream threads
    """,
    "Session": """
        bind_empty bind_inputs bind_outputs input_queue output_queue package run run_flow skip stop
    """,
    "Stream": "run run_async state",
    "TensorProfile": "histogram max mean_axis mean_squares means min non_finite zeros",
    "Trace": "clear dropped json mark save span",
}
ERRORS = "Cancelled DeadlineExceeded Error NeedsSpecialization QueueFull"
# The parameters of functions and the fields of dataclasses. Those after * are given by name.
SIGNATURES = {
    "Adagrad": "learning_rate * epsilon weight_decay",
    "Adam": "learning_rate * beta1 beta2 decoupled_weight_decay epsilon weight_decay",
    "Batching": "axis * max_size max_tokens padding timeout",
    "Gradients": "of wrt *",
    "Latency": "* max mean p50 p90 p99",
    "LayerHarm": "* harm keeps_float kind name precision",
    "Quality": "* error score seconds top1",
    "QuantizableLayer": "* kind name reason weight_count",
    "QuantizeOptions": """
        * activations assert_all_quantized bias_precision block_size calibration correct_bias
        float_kinds float_layers per_channel percentile precision schema tables weights
    """,
    "Runner": "package * batching frozen_inputs plugins queue_size replicas shares_cores "
    "threads trace",
    "SGD": "learning_rate * momentum nesterov weight_decay",
    "Statistics": "* cancelled completed expired failed latency queue_time refused runs waiting",
    "TradeOff": "* bfloat16_layers float32_layers integer_layers quality title",
    "Training": "loss weights optimizer * assign unit_rows",
    "Tuning": "* in_float layers package profile trade_offs tuned untuned",
    "compile": """
        model * backend compute_type devices dims dynamic_shapes example_inputs favor_size
        for_generation frozen_inputs gradients ignore_axis_names initializers input_shapes jobs
        max_dims padding_mask plugins profile quantize repeats replaceable seed training
    """,
    "profile": "model feeds * bins dims frozen_inputs input_shapes plugins progress threads",
    "quantizable_layers": "model * dims frozen_inputs input_shapes plugins profile quantize",
    "tune": """
        model feeds * compute_type dims frozen_inputs input_shapes labels max_error max_metric_drop
        max_top1_drop metric plugins profile progress quantize ranking_runs threads timer
    """,
}
FUNCTIONS = "read_blobs read_weights write_blobs"
# These follow ONNX Runtime, which decides their members.
FROM_ONNX_RUNTIME = """
    ExecutionMode ExecutionOrder GraphOptimizationLevel IOBinding InferenceSession ModelMetadata
    NodeArg OrtValue RunOptions SessionOptions disable_telemetry_events enable_telemetry_events
    get_all_providers get_available_providers get_device set_default_logger_severity
    set_default_logger_verbosity get_build_info get_version_string preload_dlls set_seed
    replace_onnxruntime
"""


def public(names):
    return sorted(name for name in names if not name.startswith("_"))


def test_the_module_has_exactly_these_names():
    expected = {*CLASSES, *SIGNATURES, *f"{ERRORS} {FUNCTIONS} {FROM_ONNX_RUNTIME}".split()}
    assert set(tk.__all__) == expected | {"__version__"}
    modules = {"capi", "onnx_backend", "ort_provider", "ray", "serve", "text", "transformers"}
    assert set(public(dir(tk))) - modules == expected
    assert all(getattr(tk, name).__name__ == name for name in expected)


def test_the_onnx_backend_has_exactly_these_names():
    expected = "Backend PreparedModel is_compatible prepare run_model run_node supports_device"
    assert onnx_backend.__all__ == expected.split()


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_exactly_these_members(name):
    assert public(dir(getattr(tk, name))) == CLASSES[name].split()


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_has_exactly_these_parameters(name):
    parameters = inspect.signature(getattr(tk, name)).parameters.values()
    by_position = [each.name for each in parameters if each.kind != each.KEYWORD_ONLY]
    by_name = sorted(each.name for each in parameters if each.kind == each.KEYWORD_ONLY)
    assert [*by_position, "*", *by_name] == SIGNATURES[name].split()
