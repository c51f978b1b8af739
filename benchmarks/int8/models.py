# mypy: disable-error-code="import-not-found, import-untyped"
"""Each engine's int8 form of a zoo model. What is slow to make is cached beside the model."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.common import Tensors, progress
from benchmarks.engines import kiln, openvino, ort
from benchmarks.int8.data import Data, takes_images
from benchmarks.speed.suite import CASES
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS


def cached(model: str, name: str, data: Data, fill: Callable[[Path], object]) -> Path:
    """A folder beside the model, which `fill` is given if it does not exist yet."""
    folder = MODELS[model].fetch().parent / f"int8-{data.digest()}" / name
    if not folder.exists():
        progress(f"  making {name} for {model}, once")
        with cache.staged(folder) as staging:
            fill(staging)
    return folder


def kiln_package(model: str, data: Data, folder: Path) -> Path:
    """Compiled afresh with the default options, and with every dynamic size left dynamic."""
    import tensorkiln

    source = MODELS[model].fetch()

    def profile(staging: Path) -> None:
        tensorkiln.profile(source, data.calibration(model)).save(staging / "profile.yaml")

    profiled = cached(model, f"kiln-{kiln.version()}", data, profile)
    package = folder / f"{model}-int8.kiln"
    tensorkiln.compile(source, profile=profiled / "profile.yaml").save(package)
    return package


def ort_name(label: str) -> str:
    return f"onnxruntime-{ort.version()}-{label.lower().replace(' ', '-')}"


def ort_models(model: str, data: Data) -> dict[str, Path]:
    """By a label for the report: static forms for images and dynamic ones for text, as ONNX
    Runtime advises. Without VNNI, sums of uint8 times int8 saturate unless weights have 7 bits.
    """
    recipes: dict[str, Callable[[Path], None]]
    if takes_images(model):
        static = partial(_ort_static, model, data)
        recipes = {
            "QDQ uint8": partial(static, form="QDQ"),
            "QDQ uint8 7-bit": partial(static, form="QDQ", reduce_range=True),
            "QDQ int8": partial(static, form="QDQ", activations="QInt8"),
            "QOperator uint8 per tensor": partial(static, form="QOperator", per_channel=False),
        }
    else:
        dynamic = partial(_ort_dynamic, model)
        recipes = {
            "dynamic": partial(dynamic, fused=False),
            "dynamic fused": partial(dynamic, fused=True),
            "dynamic fused 7-bit": partial(dynamic, fused=True, seven_bits_per_channel=True),
        }
    paths = {}
    logging.disable(logging.WARNING)  # It warns about each tensor that it leaves in float.
    try:
        for label, recipe in recipes.items():
            paths[label] = cached(model, ort_name(label), data, recipe) / "model.onnx"
    finally:
        logging.disable(logging.NOTSET)
    return paths


def openvino_model(model: str, data: Data) -> Path:
    def quantize(folder: Path) -> None:
        source, feeds = MODELS[model].fetch(), list(data.calibration(model))
        openvino.quantize(
            source, feeds, folder / "model.xml", is_transformer=not takes_images(model)
        )

    return cached(model, f"nncf-{metadata.version('nncf')}", data, quantize) / "model.xml"


class _Reader:
    """ONNX Runtime's CalibrationDataReader."""

    def __init__(self, feeds: Iterator[Tensors]) -> None:
        self._feeds = feeds

    def get_next(self) -> Any:
        return next(self._feeds, None)


def _ort_static(
    model: str,
    data: Data,
    folder: Path,
    *,
    form: str,
    activations: str = "QUInt8",
    per_channel: bool = True,
    reduce_range: bool = False,
) -> None:
    from onnxruntime import quantization

    with cache.scratch() as scratch:
        prepared = scratch / "prepared.onnx"
        quantization.quant_pre_process(MODELS[model].fetch(), prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            folder / "model.onnx",
            _Reader(data.calibration(model)),
            quant_format=quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            per_channel=per_channel,
            reduce_range=reduce_range,
        )


def _ort_dynamic(
    model: str, folder: Path, *, fused: bool, seven_bits_per_channel: bool = False
) -> None:
    import onnx
    from onnxruntime import quantization

    source = MODELS[model].fetch()
    transformer = next(case.transformer for case in CASES.values() if case.model == model)
    if fused and transformer is not None:
        source = ort.fused(source, transformer)
    quantization.quantize_dynamic(
        onnx.load(source),  # Given a path, it writes a file beside it.
        folder / "model.onnx",
        per_channel=seven_bits_per_channel,
        reduce_range=seven_bits_per_channel,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
