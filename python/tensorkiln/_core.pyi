from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from typing import Any, Literal, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_Path: TypeAlias = str | PathLike[str]
_Paths: TypeAlias = _Path | Iterable[_Path]

__version__: str

class Error(Exception):
    """Bad input of any kind. The message names the thing and the cause."""

@final
class Anchor:
    """An input or output of a package."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> Literal["tensor", "sequence", "map", "map_sequence"]: ...
    @property
    def optional(self) -> bool:
        """Whether it can be None."""

    @property
    def rank_varies(self) -> bool:
        """Whether an output's rank differs between runs. `shape` is then the longest."""

    @property
    def dtype(self) -> str:
        """Of the tensor, of a sequence's tensors, or of a map's values: "float32", "string"..."""

    @property
    def key_dtype(self) -> str | None:
        """Of a map's keys."""

    @property
    def shape(self) -> tuple[int | str, ...] | None:
        """Of a tensor. A dynamic axis is a string: an input's name for it, or a formula."""

    @property
    def handle(self) -> str:
        """Unique in the package, as the name is not."""

    @property
    def direction(self) -> Literal["input", "output"]: ...
    @property
    def programs(self) -> list[int]:
        """The indices of the programs that use it."""

    @property
    def per_replica(self) -> bool:
        """Whether each replica has data of its own. Weights are shared."""

    @property
    def repeats(self) -> int:
        """How many values pass through it when a `Session` runs its program once."""

    @property
    def is_padding_mask(self) -> bool:
        """Whether it is the input that `compile` was given as `padding_mask`."""

    @property
    def stays_on_host(self) -> bool:
        """Whether the load program leaves the weight in host memory, to be read when needed."""

@final
class Program:
    """Something that a package can run."""

    @property
    def name(self) -> str: ...
    @property
    def role(self) -> Literal["load", "main", "save"]: ...
    @property
    def inputs(self) -> list[int]:
        """Indices into `Package.anchors`."""

    @property
    def outputs(self) -> list[int]: ...

@final
class Layer:
    """One instruction of a package."""

    @property
    def node(self) -> str:
        """The name of the model's node that it came from."""

    @property
    def kernel(self) -> str:
        """Such as "cpu.conv". Kernels may change from release to release."""

    @property
    def type(self) -> str:
        """Of its first result, such as "float32[batch, 7, 7, 512]"."""

    @property
    def inputs(self) -> list[str]:
        """Tensor names, made unique."""

    @property
    def outputs(self) -> list[str]: ...
    @property
    def partition(self) -> int:
        """An index into `Package.partitions`."""

@final
class Placement:
    """What the device file says of a partition and its device. 0 stands for what it leaves out."""

    @property
    def index(self) -> int: ...
    @property
    def cores(self) -> list[int]: ...
    @property
    def threads(self) -> int: ...
    @property
    def memory_limit(self) -> int: ...
    @property
    def contexts(self) -> int: ...
    @property
    def execution_units(self) -> int: ...

@final
class Forecast:
    """What the compiler expects of a partition for one request, with each size at its bound."""

    @property
    def weight_bytes(self) -> int: ...
    @property
    def input_bytes(self) -> int: ...
    @property
    def output_bytes(self) -> int: ...
    @property
    def seconds(self) -> float: ...
    @property
    def reason(self) -> str:
        """Why it is cut where it is, and lies on its device."""

@final
class Partition:
    """The part of a model that runs on one device."""

    @property
    def name(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def backend(self) -> str: ...
    @property
    def memory_bytes(self) -> int: ...
    @property
    def copy_of(self) -> int | None:
        """If it is a copy, which shares out another's requests, the index of that other."""

    @property
    def placement(self) -> Placement: ...
    @property
    def forecast(self) -> Forecast: ...

@final
class DeviceUsage:
    """What one device of a device file has done for a runner."""

    @property
    def device(self) -> str: ...
    @property
    def peak_bytes(self) -> int:
        """Its weights, and the most that each context has held."""

    @property
    def runs(self) -> int: ...

@final
class Package:
    """A compiled model. It is immutable, and threads may share it."""

    @staticmethod
    def load(files: _Paths, *, share_pages: bool = False) -> Package:
        """Reads the package's files and checks them whole.

        `share_pages` maps them in place of copying them, so that processes share their memory.
        They must then not be overwritten in place while the package is in use.
        """

    @staticmethod
    def from_bytes(data: bytes | bytearray | memoryview) -> Package:
        """From the contents of a package's file, which are copied."""

    def to_bytes(self) -> bytes:
        """What `save` would write."""

    @property
    def metadata(self) -> dict[str, str]:
        """The model's metadata properties."""

    @property
    def files(self) -> dict[str, bytes]:
        """From the model's folder, by path: its tokenizer, chat template and configuration."""

    def _model_metadata(self) -> dict[str, Any]: ...
    @property
    def has_assumptions(self) -> bool:
        """Whether a run can raise `NeedsSpecialization`."""

    @staticmethod
    def from_blobs(blobs: Iterable[Blob]) -> Package: ...
    def blobs(self) -> list[Blob]: ...
    def save(self, file: _Path, *, weights_file: _Path | None = None) -> None:
        """Each file appears whole or not at all.

        `weights_file` takes the replaceable weights if there are any, and otherwise all.
        """

    def on_gpus(self, numbers: Iterable[int]) -> Package:
        """The same package on other GPUs. Each backend's lowest device moves to the first."""

    def extract_partition(self, name: str) -> Package:
        """A package that has only this partition, and only its weights.

        Running the partitions in order, with one growing dict of values, runs the model.
        """

    @property
    def partitions(self) -> list[Partition]: ...
    @property
    def anchors(self) -> list[Anchor]: ...
    @property
    def programs(self) -> list[Program]: ...
    @property
    def inputs(self) -> list[Anchor]: ...
    @property
    def outputs(self) -> list[Anchor]: ...
    @property
    def plugins(self) -> list[str]:
        """The names of the plugins that a runner must be given."""

    @property
    def layers(self) -> list[Layer]:
        """What the model became, in the order that it runs."""

class NeedsSpecialization(Error):
    """Kiln must know more about the inputs, and compile again.

    If the error names nothing, it asks for the shapes of all the inputs.
    """

    #: Inputs to give as `frozen_inputs`.
    values: list[str]
    #: Inputs to give as `input_shapes`.
    shapes: list[str]
    ignore_axis_names: bool

class QueueFull(Error):
    """Too many requests are waiting."""

class DeadlineExceeded(Error):
    """The request's timeout has passed."""

class Cancelled(Error):
    """The request was stopped, or its runner was closed."""

@final
class StopSource:
    def request_stop(self) -> None: ...
    @property
    def stop_requested(self) -> bool: ...

@final
class RunnerOptions:
    shares_cores: bool
    def __init__(
        self,
        threads: int,
        replicas: int,
        queue_size: int,
        trace: Trace | None,
        plugins: _Paths | None,
        /,
    ) -> None: ...
    def set_batching(
        self,
        axis: str | int,
        max_size: int,
        timeout: float,
        padding: dict[str, float],
        max_tokens: int,
        /,
    ) -> None: ...

@final
class DeviceTensor:
    """A dense array in a GPU's memory, which other libraries take through DLPack with no copy."""

    def __init__(self, values: object, device: str) -> None:
        """Copies the values to a device such as "cuda:0"."""

    @staticmethod
    def from_dlpack(tensor: object) -> DeviceTensor:
        """Shares the memory of another library's tensor on a GPU."""

    @staticmethod
    def _at_address(
        device: str, dtype: str, shape: Sequence[int], address: int, /
    ) -> DeviceTensor: ...
    @property
    def _address(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def nbytes(self) -> int: ...
    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""

    def assign(self, values: object) -> None:
        """Overwrites the elements with those of an array of the same type and shape."""

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

def device_count(backend: str, /) -> int: ...
def synchronize(device: str, /) -> None: ...

class _Endpoint:
    def run(
        self,
        feeds: Mapping[str, Any],
        *,
        outputs: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        device: str | None = None,
    ) -> dict[str, Any]:
        """Gives the outputs by name, in the model's order. They belong to the caller.

        A tensor is an array of exactly the model's element type, a sequence is a list of arrays,
        a map is a dict, and an empty optional is None. A stream takes the inputs that are left out
        from its state, and keeps the outputs that become its state.

        Args:
            outputs: Arrays to write some or all outputs to, each of exactly its type and shape.
            timeout: Seconds from now, after which the request ends with `DeadlineExceeded`.
            device: A GPU, such as "cuda:0", on which the other outputs are `DeviceTensor`s.
        """

    def _run(
        self,
        feeds: Mapping[str, Any],
        outputs: Mapping[str, Any] | None,
        stop: StopSource | None,
        /,
        device: str | None = None,
    ) -> dict[str, Any]: ...
    def _submit(
        self,
        feeds: Mapping[str, Any],
        outputs: Mapping[str, Any] | None,
        timeout: float | None,
        stop: StopSource,
        done: Callable[[dict[str, Any] | BaseException], object],
        /,
        device: str | None = None,
    ) -> None: ...

class Runner(_Endpoint):
    def __init__(
        self, package: Package, options: RunnerOptions, frozen_inputs: Mapping[str, Any], /
    ) -> None: ...
    def save_checkpoint(self, file: _Path) -> None:
        """Writes a training package's state, as a file to load after a package's."""

    def close(self, *, cancel: bool = False) -> None:
        """Refuses new requests, and waits until those in the queue are finished or cancelled."""

    @property
    def package(self) -> Package: ...
    @property
    def inputs(self) -> list[Anchor]:
        """The package's inputs, less the frozen ones."""

    @property
    def threads(self) -> int:
        """For each replica."""

    def device_usage(self) -> list[DeviceUsage]:
        """Empty unless the package was compiled for a device file."""

    def _statistics(self) -> tuple[dict[str, int], dict[str, float], dict[str, float]]: ...

class Stream(_Endpoint):
    def __init__(
        self, runner: Runner, feedback: dict[str, str], state: Mapping[str, Any], /
    ) -> None: ...
    def state(self) -> dict[str, Any]:
        """A copy of the state, by input name."""

def end_requests(cancel_all: Callable[[], None], /) -> None: ...
def is_package_file(file: _Path, /) -> bool: ...

@final
class TensorProfile:
    """The values that one float tensor took. docs/quantization.md describes each field."""

    @property
    def min(self) -> float: ...
    @property
    def max(self) -> float: ...
    @property
    def histogram(self) -> list[int]: ...
    @property
    def zeros(self) -> int: ...
    @property
    def non_finite(self) -> int: ...
    @property
    def means(self) -> list[float]: ...
    @property
    def mean_squares(self) -> list[float]: ...
    @property
    def mean_axis(self) -> int: ...

@final
class Profile:
    """What quantization needs to know about a model's activations. It is immutable."""

    @staticmethod
    def load(file: _Path) -> Profile: ...
    def save(self, file: _Path) -> None:
        """Writes a YAML file, which appears whole or not at all."""

    def __eq__(self, other: object, /) -> bool: ...
    @property
    def model(self) -> str:
        """A fingerprint of the model's nodes and weights, but not of its input sizes."""

    @property
    def runs(self) -> int: ...
    @property
    def tensors(self) -> dict[str, TensorProfile]:
        """A copy, by the model's own names."""

    @property
    def float_layers(self) -> list[str]:
        """The layers that `tune` chose to keep in float32."""
    @property
    def bfloat16_layers(self) -> list[str]:
        """The layers that `tune` chose to compute in bfloat16."""
    @property
    def compute_type(self) -> str:
        """The default for `compile`'s option of that name."""

@final
class Profiler:
    def __init__(
        self, model: _Path | bytes, options: CompileOptions, bins: int, threads: int, /
    ) -> None: ...
    def add(self, feeds: Mapping[str, Any]) -> None: ...
    def profile(self) -> Profile: ...

@final
class CompileOptions:
    all_replaceable: bool
    favor_size: bool
    for_generation: bool
    ignore_axis_names: bool
    jobs: int
    repeats: int
    def set_initializer(self, name: str, value: ArrayLike, /) -> None: ...
    def set_padding_mask(self, name: str, /) -> None: ...
    def set_seed(self, seed: int, /) -> None: ...
    def set_backend(self, name: str, /) -> None: ...
    def set_compute_type(self, name: str, /) -> None: ...
    def set_shapes(
        self,
        dims: dict[str, int],
        input_shapes: dict[str, list[int | None]],
        frozen_inputs: dict[str, ArrayLike],
        /,
    ) -> None: ...
    def set_plugins(self, libraries: _Paths | None, /) -> None: ...
    def load_devices(self, file: _Path, /) -> None: ...
    def parse_devices(self, yaml: str, /) -> None: ...
    def set_max_dim(self, name: str, size: int, /) -> None: ...
    def add_replaceable(self, name: str, /) -> None: ...

class ModelSnapshot:
    """A private copy of an ONNX file and its external data."""

    def __init__(self, file: _Path, /) -> None: ...

# A name, a type, a shape if the rank is declared, and whether an initializer gives it a value.
_Declared: TypeAlias = tuple[str, str, list[int | str | None] | None, bool]

def read_model_info(
    model: _Path | bytes | ModelSnapshot, /
) -> tuple[dict[str, Any], list[_Declared], list[_Declared], list[str]]:
    """The metadata, the inputs, the outputs and the operators."""

def host_backends() -> list[str]: ...
def compile(model: _Path | bytes | ModelSnapshot, options: CompileOptions, /) -> Package: ...
def set_gradients(options: CompileOptions, gradients: object, /) -> None: ...
def set_training(options: CompileOptions, training: object, /) -> None: ...
def set_quantize(options: CompileOptions, quantize: object, profile: Profile | None) -> None: ...
def quantizable_layers(
    model: _Path | bytes, options: CompileOptions, /
) -> list[tuple[str, str, int, str]]: ...

_Quality: TypeAlias = tuple[float, float | None, float | None, float]

def tune(
    model: _Path | bytes,
    feeds: Iterable[Mapping[str, Any]],
    labels: list[int],
    options: CompileOptions,
    max_error: float | None,
    max_top1_drop: float | None,
    max_metric_drop: float | None,
    ranking_runs: int,
    threads: int,
    progress: Callable[[int, int], None],
    metric: Callable[[list[dict[str, Any]]], float] | None,
    timer: Callable[[Package], float] | None,
) -> tuple[
    Profile,
    list[tuple[str, str, float, bool, str]],
    tuple[_Quality, _Quality, _Quality],
    list[tuple[str, int, int, int, _Quality]],
    Package | None,
]: ...
def read_weights(model: _Path) -> dict[str, NDArray[Any]]:
    """An ONNX file's initializers, which are a checkpoint for a package of that model."""

@final
class Metadata:
    """What a package says of itself."""

    @property
    def anchors(self) -> list[Anchor]: ...
    @property
    def programs(self) -> list[Program]: ...
    @property
    def partitions(self) -> list[Partition]: ...
    def renamed(self, handle: str, name: str) -> Metadata:
        """A copy in which one anchor has another name."""

@final
class Blob:
    """One typed piece of a package file. It is immutable."""

    @staticmethod
    def of_metadata(metadata: Metadata) -> Blob: ...
    @staticmethod
    def of_tensor(name: str, value: ArrayLike) -> Blob: ...
    @staticmethod
    def of_feed(name: str, entries: ArrayLike) -> Blob:
        """A data set for the input of this name, with its entries along axis 0."""

    @staticmethod
    def of_opaque(name: str, data: bytes, *, executable: str = "") -> Blob: ...
    @property
    def kind(
        self,
    ) -> Literal["metadata", "executable", "tensor", "feed", "opaque", "flow", "unknown"]: ...
    @property
    def name(self) -> str: ...
    @property
    def byte_size(self) -> int: ...
    def metadata(self) -> Metadata: ...
    def tensor(self) -> NDArray[Any]:
        """Of a tensor or a feed. It is read-only."""

    def executable(self) -> str:
        """The one that an opaque blob belongs with."""

    def payload(self) -> bytes:
        """An opaque blob's data."""

def read_blobs(file: _Path, *, share_pages: bool = False) -> list[Blob]:
    """Reads the file, and checks every byte of it. `share_pages` is as in `Package.load`."""

def write_blobs(file: _Path, blobs: Iterable[Blob]) -> None:
    """The file appears whole or not at all."""

@final
class Trace:
    """Collects timed events from any number of threads."""

    def __init__(
        self, *, instructions: bool = True, user_events: bool = True, max_events: int = 1_000_000
    ) -> None: ...
    def mark(self, name: str) -> None: ...
    def span(self, name: str) -> AbstractContextManager[None]: ...
    @property
    def dropped(self) -> int:
        """The number of events beyond `max_events`."""

    def clear(self) -> None: ...
    def json(self) -> str:
        """In Chrome's trace format, which Perfetto opens."""

    def save(self, file: _Path) -> None: ...

@final
class DeviceInfo:
    """One device of this machine."""

    @property
    def fast_precisions(self) -> list[str]:
        """float32, and those of bfloat16 and int8 in which it multiplies matrices faster."""
    @property
    def name(self) -> str: ...
    @property
    def backend(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def memory_bytes(self) -> int: ...
    @property
    def threads(self) -> int:
        """Of the host's cores, or 0 for another kind of device."""

@final
class DeviceLease:
    """Devices that are the holder's alone, until it and every session that has it are gone."""

    @property
    def devices(self) -> dict[str, DeviceInfo]:
        """By the package's name for each."""

@final
class DeviceManager:
    """Lists a machine's devices, and hands each to one holder at a time."""

    def __init__(self, *, visible: Iterable[str] = (), host_devices: int = 1) -> None:
        """`host_devices` shares the host's cores among "cpu:0", "cpu:1"..."""

    @property
    def devices(self) -> list[DeviceInfo]: ...
    @property
    def free_devices(self) -> list[DeviceInfo]: ...
    def acquire(self, package: Package, timeout: float | None = 0) -> DeviceLease:
        """All that the package needs. It waits `timeout` seconds, or with None, forever."""

@final
class AnchorFilter:
    """Chooses some of a session's anchors. Filters combine with `&`, `|` and `~`."""

    @staticmethod
    def all() -> AnchorFilter: ...
    @staticmethod
    def by_name(name: str) -> AnchorFilter:
        """By name or by handle."""

    @staticmethod
    def by_program(name: str) -> AnchorFilter: ...
    @staticmethod
    def by_flow(role: Literal["load", "main", "save"]) -> AnchorFilter: ...
    @staticmethod
    def unassigned() -> AnchorFilter:
        """Those that have no callback and no queue yet."""

    def __and__(self, other: AnchorFilter, /) -> AnchorFilter: ...
    def __or__(self, other: AnchorFilter, /) -> AnchorFilter: ...
    def __invert__(self) -> AnchorFilter: ...

@final
class AnchorQueue:
    """Values on their way to or from one anchor. Iterating pops until it is closed and empty."""

    def push(self, value: object, timeout: float | None = None) -> None:
        """Copies the value. Raises `Error` if it is closed, or still full after `timeout`."""

    def pop(self, timeout: float | None = None) -> object:
        """Raises `Error` if it is empty, and is closed or stays so for `timeout`."""

    def close(self) -> None: ...
    def __iter__(self) -> AnchorQueue: ...
    def __next__(self) -> object: ...

@final
class Session:
    """Runs any of a package's programs, with its anchors bound to callbacks or queues.

    Each method that binds replaces what the chosen anchors had, and returns how many they are.
    """

    def __init__(
        self,
        package: Package | _Paths,
        *,
        threads: int = 0,
        devices: DeviceLease | None = None,
        trace: Trace | None = None,
        plugins: _Paths | None = None,
    ) -> None:
        """Runs nothing, so the load program is the caller's to run."""

    def bind_inputs(self, anchors: AnchorFilter, callback: Callable[[Anchor], object]) -> int: ...
    def bind_outputs(
        self, anchors: AnchorFilter, callback: Callable[[Anchor, Any], object]
    ) -> int: ...
    def bind_empty(self, anchors: AnchorFilter) -> int:
        """An output is dropped. An input takes the package's tensor or feed, or else zeros."""

    def skip(self, anchors: AnchorFilter) -> int:
        """Leaves them unassigned, which only an input with a tensor or a feed may be in a run."""

    def input_queue(self, name: str, depth: int = 16) -> AnchorQueue: ...
    def output_queue(self, name: str, depth: int = 16) -> AnchorQueue: ...
    def run(self, program: str) -> bool:
        """Returns False if a feed or a closed queue has run out, or if `stop` was called."""

    def run_flow(self, role: Literal["load", "main", "save"]) -> bool:
        """The same for the program of this role. If there is none, it does nothing."""

    def stop(self) -> None:
        """Ends the runs in progress, and closes every queue."""

    @property
    def package(self) -> Package: ...

class GenerationOptions:
    max_tokens: int | None
    repetition_penalty: float
    temperature: float | None
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    stop_tokens: list[int] | None
    decoder_prompt: list[int] | None

class Generation:
    def next(self) -> int | None: ...
    def cancel(self) -> None: ...
    @property
    def ending(self) -> str: ...
    @property
    def reused_tokens(self) -> int: ...

class Generator:
    def __init__(
        self,
        source: Package | _Paths,
        threads: int,
        cache_bytes: int | None,
        has_half_cache: bool | None,
        plugins: _Paths | None,
        shares_cores: bool,
    ) -> None: ...
    def generate(self, prompt: NDArray[Any], options: GenerationOptions, /) -> Generation: ...
    def logits(self, tokens: NDArray[Any], /) -> NDArray[Any]: ...
    @property
    def package(self) -> Package: ...
    @property
    def vocabulary_size(self) -> int: ...
    @property
    def context_length(self) -> int: ...
    @property
    def stop_tokens(self) -> list[int]: ...
    @property
    def threads(self) -> int: ...
