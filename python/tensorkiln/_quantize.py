from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tensorkiln import _core
from tensorkiln._reading import model_source, reading_options

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike
    from typing import Literal

    from numpy.typing import ArrayLike

    from tensorkiln._reading import Model, Paths


@dataclass(frozen=True, kw_only=True)
class QuantizeOptions:
    """How `compile` quantizes.

    A profile, or dynamic activations, make layers compute in integers. `weights` and `tables` only
    change how constants are stored.

    Attributes:
        activations: Where the scale of a matrix product's input comes from: the profile ("static"),
            or each row as the model runs ("dynamic", which needs no profile). With a profile,
            "auto" is dynamic if the model has attention or layer norms.
        schema: How an activation's range is laid over the integers.
        per_channel: Whether each output channel of a layer has a scale of its own.
        calibration: How an activation's range is read from its histogram.
        correct_bias: Moves each bias by the mean error that rounding its layer's weights causes.
        weights: The type of the weights of layers that compute in float.
        block_size: How many int4 weights share a scale.
        tables: The type of embedding tables. Each row gets a scale and an offset.
        float_kinds: Operators to leave alone, by ONNX's names or Glow's.
        float_layers: Layers to leave alone, by the names that `quantizable_layers` gives.
        assert_all_quantized: Quantizes even the layers that are better left in float, and makes it
            an error that any other cannot be quantized.
    """

    activations: Literal["auto", "static", "dynamic"] = "auto"
    schema: Literal[
        "asymmetric", "symmetric", "symmetric_with_uint8", "symmetric_with_power2_scale"
    ] = "asymmetric"
    precision: Literal["int8", "int16"] = "int8"
    bias_precision: Literal["int8", "int16", "int32"] = "int32"
    per_channel: bool = True
    calibration: Literal["min_max", "kl", "percentile", "least_error"] = "least_error"
    percentile: float = 99.99
    correct_bias: bool = True
    weights: Literal["float16", "bfloat16", "int8", "int4"] | None = None
    block_size: int = 32
    tables: Literal["uint8", "uint4"] | None = None
    float_kinds: Sequence[str] = ()
    float_layers: Sequence[str] = ()
    assert_all_quantized: bool = False


@dataclass(frozen=True, kw_only=True)
class QuantizableLayer:
    """A convolution, or a product with constant weights.

    Attributes:
        name: The model's name for the node or, if it has none, for its result.
        kind: ONNX's name for the operator.
        reason: Empty if the layer is quantized, and otherwise why it is not.
    """

    name: str
    kind: str
    weight_count: int
    reason: str


def quantizable_layers(
    model: Model,
    *,
    profile: _core.Profile | str | PathLike[str] | None = None,
    quantize: QuantizeOptions | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    frozen_inputs: Mapping[str, ArrayLike] | None = None,
    plugins: Paths | None = None,
) -> list[QuantizableLayer]:
    """A model's layers, in the order that they run, and what `compile` would do to each."""
    options = reading_options(dims, input_shapes, frozen_inputs, plugins)
    set_quantize(options, profile, quantize)
    return [
        QuantizableLayer(name=name, kind=kind, weight_count=count, reason=reason)
        for name, kind, count, reason in _core.quantizable_layers(model_source(model), options)
    ]


def set_quantize(
    options: _core.CompileOptions,
    profile: _core.Profile | str | PathLike[str] | None,
    quantize: QuantizeOptions | None,
) -> None:
    """Fills the options from the two arguments of `compile`."""
    if not isinstance(quantize, QuantizeOptions | None):
        raise TypeError(f"quantize must be a QuantizeOptions, not {type(quantize).__name__}")
    if profile is not None and not isinstance(profile, _core.Profile):
        profile = _core.Profile.load(profile)
    _core.set_quantize(options, quantize or QuantizeOptions(), profile)
