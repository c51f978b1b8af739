from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tensorkiln import _core, _gradients
from tensorkiln._devices import set_devices
from tensorkiln._quantize import QuantizeOptions, set_quantize
from tensorkiln._reading import checked_size, model_source, reading_options
from tensorkiln._torch import exported, is_torch_model

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from os import PathLike
    from typing import Literal

    from numpy.typing import ArrayLike

    from tensorkiln._devices import Devices
    from tensorkiln._reading import Model, Paths


def compile(
    model: Model | _core.ModelSnapshot | Any,
    *,
    example_inputs: Any = None,
    dynamic_shapes: Any = None,
    backend: str = "cpu",
    compute_type: Literal["float32", "bfloat16"] | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    frozen_inputs: Mapping[str, ArrayLike] | None = None,
    initializers: Mapping[str, ArrayLike] | None = None,
    seed: int | None = None,
    ignore_axis_names: bool = False,
    favor_size: bool = False,
    for_generation: bool = True,
    padding_mask: str | None = None,
    replaceable: Literal["all"] | Iterable[str] = (),
    repeats: int = 1,
    devices: Devices | None = None,
    max_dims: Mapping[str, int] | None = None,
    jobs: int = 0,
    profile: _core.Profile | str | PathLike[str] | None = None,
    quantize: QuantizeOptions | None = None,
    gradients: _gradients.Gradients | None = None,
    training: _gradients.Training | None = None,
    plugins: Paths | None = None,
) -> _core.Package:
    """Compiles an ONNX model. The same model and options always give the same package.

    Args:
        model: The path of a file or of a model's folder, a serialized model or an
            `onnx.ModelProto`. A model with external data must be given by its path. It may also be
            a `torch.nn.Module`, an `ExportedProgram` or an `ONNXProgram`, which PyTorch's exporter
            then converts.
        example_inputs: For a module: its arguments, as a tuple, a dict by name, or one tensor.
        dynamic_shapes: For a module: the axes that may vary, as `torch.onnx.export` takes them.
        backend: "cpu", "opencl", "cuda", or "reference" for plain kernels and no optimization.
        compute_type: What matmuls, convolutions and attention multiply in. They sum in float32. The
            default is float32, or what `tune` wrote in the profile.
        dims: Fixes dynamic axes by name. An axis with no name is called "INPUT:AXIS".
        input_shapes: Shapes of inputs whose rank the model does not give, with None for any size.
        frozen_inputs: Inputs that become constants. They are copied.
        initializers: Values to use for these initializers, whose data may then be missing from the
            model's files. They are copied.
        seed: For the random nodes that have none. Each runner then repeats the same results.
        ignore_axis_names: Lets two axes that the model gives one name differ where they meet.
        favor_size: Stores weights at their own size, and makes any larger form as they load.
        for_generation: Gives a decoder the program that a `Generator` runs, too.
        padding_mask: An input of [batch, length] whose zeros mark the positions that are not
            wanted. They are not computed, and outputs have zeros there.
        replaceable: Initializers that other values can replace with no recompiling, or "all" for
            every float one that is not a scalar.
        repeats: How many times a `Session` runs the main program each time that it is asked to.
        devices: Spreads the model over the devices of a YAML file, in place of `backend`. It may
            also be the lists and dicts that such a file would hold.
        max_dims: The largest sizes that a run may give to dynamic axes, named as in `dims`.
        jobs: How many partitions compile at once, or 0 for one on each core.
        profile: Quantizes the model to int8, by this result of `profile` or this file.
        quantize: How to quantize, with a profile or without.
        gradients: Adds outputs that hold gradients.
        training: Makes a package whose runs train the model's weights.
        plugins: Shared libraries that add operators. A runner must be given them too.

    Raises:
        Error: The model cannot be read or compiled, or an option does not fit it.
    """
    options = reading_options(dims, input_shapes, frozen_inputs, plugins)
    options.set_backend(backend)
    if compute_type is not None:
        options.set_compute_type(compute_type)
    for name, value in (initializers or {}).items():
        options.set_initializer(name, value)
    if seed is not None:
        options.set_seed(checked_size(seed))
    options.ignore_axis_names = bool(ignore_axis_names)
    options.favor_size = bool(favor_size)
    options.for_generation = bool(for_generation)
    if padding_mask is not None:
        options.set_padding_mask(padding_mask)
    options.repeats = repeats
    if devices is not None:
        set_devices(options, devices)
    for name, size in (max_dims or {}).items():
        options.set_max_dim(name, checked_size(size))
    options.jobs = jobs
    set_quantize(options, profile, quantize)
    _gradients.set_options(options, gradients, training)
    if replaceable == "all":
        options.all_replaceable = True
    else:
        for name in [replaceable] if isinstance(replaceable, str) else replaceable:
            options.add_replaceable(name)
    if is_torch_model(model):
        with exported(model, example_inputs, dynamic_shapes) as path:
            return _core.compile(path, options)
    if example_inputs is not None or dynamic_shapes is not None:
        raise _core.Error("example_inputs and dynamic_shapes apply only to a torch.nn.Module")
    source = model if isinstance(model, _core.ModelSnapshot) else model_source(model)
    return _core.compile(source, options)
