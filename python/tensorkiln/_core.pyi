from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, final

from numpy.typing import ArrayLike, NDArray

_Path: TypeAlias = str | PathLike[str]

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

@final
class Package:
    """A compiled model. It is immutable, and threads may share it."""

    @staticmethod
    def load(files: _Path | Sequence[_Path]) -> Package:
        """Maps the package's files and checks them whole."""

    def save(self, file: _Path, weights_file: _Path | None = None) -> None:
        """Each file appears whole or not at all.

        `weights_file` takes the replaceable weights if there are any, and otherwise all.
        """

    @property
    def anchors(self) -> list[Anchor]: ...
    @property
    def programs(self) -> list[Program]: ...
    @property
    def inputs(self) -> list[Anchor]: ...
    @property
    def outputs(self) -> list[Anchor]: ...
    @property
    def layers(self) -> list[Layer]:
        """What the model became, in the order that it runs."""

class Runner:
    """Runs a package. Any number of threads may call `run` at once."""

    def __init__(self, package: Package | _Path | Sequence[_Path], threads: int = 0) -> None:
        """`threads` share each request. With 0, every core that the process may use."""

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Gives every output by name, in the model's order. The outputs belong to the caller.

        A tensor is an array of exactly the model's element type, a sequence is a list of arrays,
        a map is a dict, and an empty optional is None.
        """

    def save_checkpoint(self, file: _Path) -> None:
        """Writes a training package's state, as a file to load after a package's."""

    @property
    def package(self) -> Package: ...
    @property
    def threads(self) -> int: ...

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
        """The layers that `tune` chose to keep in float."""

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
    repeats: int
    def set_backend(self, name: str, /) -> None: ...
    def set_shapes(
        self,
        dims: dict[str, int],
        input_shapes: dict[str, list[int | None]],
        frozen_inputs: dict[str, ArrayLike],
        /,
    ) -> None: ...
    def add_replaceable(self, name: str, /) -> None: ...

def compile(model: _Path | bytes, options: CompileOptions, /) -> Package: ...
def set_gradients(options: CompileOptions, of: str, wrt: list[str], /) -> None: ...
def set_training(
    options: CompileOptions,
    loss: str,
    weights: list[str],
    unit_rows: list[str],
    assign: dict[str, str],
    /,
) -> None: ...
def use_sgd(options: CompileOptions, optimizer: object, /) -> None: ...
def use_adagrad(options: CompileOptions, optimizer: object, /) -> None: ...
def use_adam(options: CompileOptions, optimizer: object, /) -> None: ...
def read_weights(model: _Path) -> dict[str, NDArray[Any]]:
    """An ONNX file's initializers, which are a checkpoint for a package of that model."""
