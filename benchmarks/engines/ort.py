# mypy: disable-error-code="import-untyped"
"""ONNX Runtime: a peer for speed, and the reference for answers."""

import logging
from pathlib import Path

import onnxruntime

from benchmarks.engines import Run, Settings, Transformer, Workload
from benchmarks.zoo import cache

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)  # Errors only.


def version() -> str:
    return str(onnxruntime.__version__)


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return options


def open_session(path: Path, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def runner(session: onnxruntime.InferenceSession) -> Run:
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))


def load(path: Path, threads: int) -> Run:
    """With the default settings."""
    return runner(open_session(path, session_options(threads)))


def settings(workload: Workload) -> Settings:
    def load_static(path: Path, threads: int) -> Run:
        options = session_options(threads)
        for name, size in workload.sizes.items():
            options.add_free_dimension_override_by_name(name, size)
        return runner(open_session(path, options))

    found: Settings = {"static shapes": lambda threads: load_static(workload.path, threads)}
    if (transformer := workload.transformer) is not None:
        found["transformer optimizer, static shapes"] = lambda threads: load_static(
            fused(workload.path, transformer), threads
        )
    return found


def save_prepacked(path: Path, destination: Path) -> None:
    """Saves the optimized graph and its packed weights: ONNX Runtime's quickest way to start."""
    options = session_options(1)
    options.optimized_model_filepath = str(destination)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", destination.name + ".data"
    )
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    open_session(path, options)


def fused(path: Path, transformer: Transformer) -> Path:
    """The transformer optimizer's version of a zoo model, cached because it is slow to make."""
    folder = path.parent / f"onnxruntime-{version()}"
    if not folder.exists():
        from onnxruntime.transformers.optimizer import optimize_model

        logging.disable(logging.WARNING)  # It warns about each pattern that it does not find.
        try:
            # Level 0 runs only its own fusions; the session applies the general ones on loading.
            optimized = optimize_model(
                str(path),
                model_type=transformer.family,
                num_heads=transformer.heads,
                hidden_size=transformer.hidden_size,
                opt_level=0,
            )
            with cache.staged(folder) as staging:
                optimized.save_model_to_file(str(staging / "model.onnx"))
        finally:
            logging.disable(logging.NOTSET)
    return folder / "model.onnx"
