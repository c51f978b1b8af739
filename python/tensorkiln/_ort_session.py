"""ONNX Runtime's `InferenceSession`, over `compile` and `Runner`."""

from __future__ import annotations

import os
import time
import warnings
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from tensorkiln import _core
from tensorkiln._compile import compile
from tensorkiln._core import Cancelled, Error, ModelSnapshot, NeedsSpecialization, Package
from tensorkiln._ort_errors import (
    InvalidArgument,
    InvalidProtobuf,
    MissingInput,
    ModelRefused,
    NoSuchFile,
    RunFailed,
    Terminated,
)
from tensorkiln._ort_model import (
    Declarations,
    ModelMetadata,
    NodeArg,
    describe_anchor,
    dtype_of,
    read_declarations,
)
from tensorkiln._ort_options import RunOptions, SessionOptions, process_options
from tensorkiln._ort_providers import choose_gpu, describe_providers
from tensorkiln._ort_values import IOBinding, OrtValue
from tensorkiln._runner import Runner
from tensorkiln._specialize import Specializer

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from tensorkiln._ort_providers import Providers

_Result = TypeVar("_Result")

COMPILE_OPTIONS = frozenset(compile.__kwdefaults__ or ())
# ONNX Runtime's own keywords. Kiln heeds only `enable_fallback`.
_ORT_KEYWORDS = frozenset({"disabled_optimizers", "enable_fallback", "read_config_from_model"})
_STATIC_CACHE_OPERATORS = frozenset({"GroupQueryAttention", "TensorScatter"})
_PACKAGE_MAGIC = b"\x89KILN"


class InferenceSession:
    """Compiles an ONNX model, or opens a package, and runs it as ONNX Runtime's session does.

    It also takes the keywords of `compile`, such as `quantize`.
    """

    #: Options of `compile` for each session of this class.
    _defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._options = options = sess_options or SessionOptions()
        is_bytes = isinstance(path_or_bytes, bytes)
        # Libraries read these private attributes of ONNX Runtime's session.
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if is_bytes else None
        self._sess_options = options

        for name in kwargs.keys() - COMPILE_OPTIONS - _ORT_KEYWORDS:
            warnings.warn(f"InferenceSession has no option '{name}'", stacklevel=2)
        self._given = {name: kwargs[name] for name in kwargs.keys() & COMPILE_OPTIONS}
        self._chosen = {**process_options, **self._defaults, **self._given}
        self._enable_fallback = bool(int(kwargs.get("enable_fallback", 1)))
        if options.optimized_model_filepath:
            message = "Kiln writes no optimized model; save tensorkiln.compile(model) instead"
            warnings.warn(message, stacklevel=2)
        self._trace = _core.Trace() if options.enable_profiling else None
        self._profiling_start = time.time_ns() if options.enable_profiling else 0
        self._source = path_or_bytes
        self._load_or_fall_back(choose_gpu(providers, provider_options))

    def _load_or_fall_back(self, gpu: int | None) -> None:
        if gpu is None or not self._enable_fallback:
            self._load(gpu)
            return
        try:
            self._load(gpu)
        except Error as error:
            self._load(None)
            warnings.warn(f"the model runs on the CPU, since CUDA failed: {error}", stacklevel=3)

    def _load(self, gpu: int | None) -> None:
        """`gpu` is the number of a CUDA device. If this raises, the session is as it was."""
        options, chosen = self._options, dict(self._chosen)
        more = chosen.get("plugins") or []
        more = [more] if isinstance(more, str | os.PathLike) else more
        plugins = chosen["plugins"] = [*options._plugins, *more]
        threads = max(options.intra_op_num_threads, 0)

        def load(package: Package, **more: Any) -> Runner:
            placed = package if gpu is None else package.on_gpus([gpu])
            return Runner(placed, threads=threads, trace=self._trace, plugins=plugins, **more)

        specializer: Specializer | None = None
        runner: Runner | None
        package = _open_package(self._source)
        if package is not None:
            if self._given:
                name = min(self._given)
                raise Error(f"the model is compiled already, so '{name}' does not apply")
            if gpu is not None and all(part.backend != "cuda" for part in package.partitions):
                raise Error("the package was not compiled for the backend 'cuda'")
            runner = load(package, frozen_inputs=options._initializers)
            declared = _declarations_of(package)
        else:
            if gpu is not None and chosen.setdefault("backend", "cuda") != "cuda":
                raise Error(f"the backend '{chosen['backend']}' was asked for too")
            model, declared = _open_model(self._source)
            chosen["dims"] = _apply_dims(declared, options._dims) | dict(chosen.get("dims") or {})
            chosen["initializers"] = options._initializers | dict(chosen.get("initializers") or {})
            # Only a decoder's step can append to a buffer that is both past and present.
            if gpu is None and declared.operators & _STATIC_CACHE_OPERATORS:
                chosen.setdefault("for_generation", True)
            with _raising(ModelRefused):
                specializer = Specializer(model, load, **chosen)
            runner = specializer.general
            if runner is not None:
                _complete_outputs(declared, runner.package)
                if not (declared.overridable or runner.package.has_assumptions):
                    specializer = None  # Its copy of the model will never be needed.

        self._runner, self._specializer, self._declared = runner, specializer, declared
        self._gpu = gpu
        self._providers = self.get_providers()
        self._provider_options = self.get_provider_options()
        self._output_names = [arg.name for arg in self._declared.outputs]
        self._overridable = {arg.name for arg in self._declared.overridable}
        fed = self._declared.inputs + self._declared.overridable
        self._dtypes = {arg.name: dtype_of(arg) for arg in fed}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or with None all. A list takes its input's element type."""
        return self._run(output_names, input_feed, None, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)`. The error is empty if the run succeeded."""
        names = self._checked(output_names)
        feeds = self._converted(input_feed)
        stop = run_options._stop if run_options else _core.StopSource()

        def finish(outcome: dict[str, Any] | BaseException) -> None:
            if isinstance(outcome, NeedsSpecialization) and self._specializer is not None:
                try:
                    outcome = self._specialized(feeds, lambda r, fed: r._run(fed, None, stop))
                except Error as error:
                    outcome = error
            if isinstance(outcome, dict):
                callback([outcome[name] for name in names], user_data, "")
            else:
                callback([], user_data, str(outcome))

        if self._runner is not None and self._overridable.isdisjoint(feeds):
            self._runner._submit(feeds, None, None, stop, finish)
        else:
            self._specialized(feeds, lambda r, fed: r._submit(fed, None, None, stop, finish))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(v) for v in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._run(
            lambda names, feeds, memory, gpu: self._run(names, feeds, memory, run_options, gpu)
        )

    def get_inputs(self) -> list[NodeArg]:
        return list(self._declared.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._declared.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Feeding one of these a new value compiles the model again."""
        return list(self._declared.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._declared.metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(describe_providers(self._gpu))

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return describe_providers(self._gpu)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Compiles the model again, if they name another device."""
        if (gpu := choose_gpu(providers, provider_options)) != self._gpu:
            self._load_or_fall_back(gpu)

    def disable_fallback(self) -> None:
        """Has `set_providers` raise, where it would warn and use the CPU."""
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def end_profiling(self) -> str:
        """Writes a profile in ONNX Runtime's format and gives its path, or "" if there is none."""
        if self._trace is None:
            return ""
        path = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        from tensorkiln._ort_profile import save_profile

        save_profile(self._trace, path)
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start

    def _run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        memory: Mapping[str, Any] | None,
        run_options: RunOptions | None,
        device: str | None = None,
    ) -> list[Any]:
        names = self._checked(output_names) if output_names else self._output_names
        feeds = self._converted(input_feed)
        stop = run_options._stop if run_options else None
        try:
            if self._trace is None:
                outputs = self._outputs(feeds, memory, stop, device)
            else:
                with self._trace.span("model_run"):
                    outputs = self._outputs(feeds, memory, stop, device)
        except Cancelled as error:
            raise Terminated(*error.args) from None
        except Error as error:
            if type(error) is not Error:
                raise
            required = (arg for arg in self._declared.inputs if not arg.type.startswith("optional"))
            is_missing = any(arg.name not in feeds for arg in required)
            raise (MissingInput if is_missing else RunFailed)(*error.args) from None
        return [outputs[name] for name in names]

    def _outputs(
        self,
        feeds: Mapping[str, Any],
        memory: Mapping[str, Any] | None,
        stop: _core.StopSource | None,
        device: str | None,
    ) -> dict[str, Any]:
        if self._runner is not None and self._overridable.isdisjoint(feeds):
            try:
                return self._runner._run(feeds, memory, stop, device)
            except NeedsSpecialization:
                if self._specializer is None:
                    raise
        return self._specialized(feeds, lambda r, fed: r._run(fed, memory, stop, device))

    def _checked(self, output_names: Sequence[str] | None) -> Sequence[str]:
        for name in output_names or ():
            if name not in self._output_names:
                known = ", ".join(map(repr, self._output_names))
                raise InvalidArgument(f"the model has no output '{name}'; its outputs are {known}")
        return output_names or self._output_names

    def _specialized(
        self, feeds: Mapping[str, Any], call: Callable[[Runner, Mapping[str, Any]], _Result]
    ) -> _Result:
        assert self._specializer is not None
        return self._specializer.run(feeds, call, self._overridable.intersection(feeds))

    def _converted(self, feeds: Mapping[str, Any]) -> Mapping[str, Any]:
        for value in feeds.values():
            if type(value) is not np.ndarray:
                return {name: self._convert(name, fed) for name, fed in feeds.items()}
        return feeds

    def _convert(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value._value
        dtype = self._dtypes.get(name)
        if dtype is None or not isinstance(value, list):
            return value
        try:
            return np.array(value, object if dtype == "string" else dtype)
        except (ValueError, TypeError, OverflowError) as error:
            message = f"input '{name}': cannot make {dtype} of this list: {error}"
            raise InvalidArgument(message) from None


@contextmanager
def _raising(kind: type[Error]) -> Iterator[None]:
    """Turns a plain `Error` into one of ONNX Runtime's kinds."""
    try:
        yield
    except Error as error:
        if type(error) is not Error:
            raise
        raise kind(*error.args) from None


def _open_package(source: str | os.PathLike[str] | bytes) -> Package | None:
    """None if the source is an ONNX model."""
    if isinstance(source, bytes):
        with _raising(InvalidProtobuf):
            return Package.from_bytes(source) if source.startswith(_PACKAGE_MAGIC) else None
    with _raising(InvalidProtobuf if os.path.exists(source) else NoSuchFile):
        return Package.load(source) if _core.is_package_file(source) else None


def _open_model(
    source: str | os.PathLike[str] | bytes,
) -> tuple[ModelSnapshot | bytes, Declarations]:
    with _raising(InvalidProtobuf):
        model = source if isinstance(source, bytes) else ModelSnapshot(source)
        return model, read_declarations(model)


def _declarations_of(package: Package) -> Declarations:
    return Declarations(
        ModelMetadata(**package._model_metadata()),
        inputs=[describe_anchor(anchor) for anchor in package.inputs],
        outputs=[describe_anchor(anchor) for anchor in package.outputs],
    )


def _apply_dims(declared: Declarations, overrides: Mapping[str, int]) -> dict[str, int]:
    """Fixes the declared axes. Gives the overrides that an input has, as the others are ignored."""
    used = {size for arg in declared.inputs for size in arg.shape}
    dims = {name: size for name, size in overrides.items() if name in used}
    for arg in declared.inputs + declared.outputs:
        arg.shape = [dims.get(size, size) if isinstance(size, str) else size for size in arg.shape]
    return dims


def _complete_outputs(declared: Declarations, package: Package) -> None:
    """Fills in what the model leaves undeclared."""
    inferred = {anchor.name: describe_anchor(anchor) for anchor in package.outputs}
    declared.outputs = [
        inferred[arg.name] if not arg.type or arg.name in declared.unranked else arg
        for arg in declared.outputs
    ]
