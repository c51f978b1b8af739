"""A Triton model repository: NAME/config.pbtxt, and NAME/VERSION/model.onnx."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorkiln._core import Error
from tensorkiln._serving import Batching
from tensorkiln.serve import _triton_config
from tensorkiln.serve._model import Model, log, open_package
from tensorkiln.serve._tensors import config_type, dims_of

if TYPE_CHECKING:
    from collections.abc import Mapping

    from tensorkiln._core import Package

_PLATFORMS = ("", "onnxruntime", "onnxruntime_onnx", "kiln")


class Repository:
    def __init__(self, folder: Path, options: Mapping[str, Any]) -> None:
        """`options` are for each runner, where its configuration says nothing."""
        self._folder, self._options = folder, options

    def names(self) -> list[str]:
        return sorted(path.name for path in _folders_in(self._folder))

    def read(self, name: str) -> list[Model]:
        """The versions that its policy chooses, in ascending order."""
        try:
            return self._read(self._folder / name)
        except (Error, OSError, UnicodeError) as error:
            raise Error(f"model '{name}': {error}") from None

    def _read(self, folder: Path) -> list[Model]:
        file = folder / "config.pbtxt"
        config, ignored = _triton_config.parse(file.read_text("utf-8-sig") if file.exists() else "")
        if config.name not in ("", folder.name):
            raise Error(f"config.pbtxt names it '{config.name}', which is not its folder's name")
        for platform in {config.platform, config.backend} - {*_PLATFORMS}:
            raise Error(f"it is for '{platform}', and Kiln serves only ONNX models and packages")
        options = {**self._options, **_runner_options(config, ignored)}
        for key in ignored:
            log.warning("model '%s': config.pbtxt has '%s', which is ignored", folder.name, key)
        models = []
        for number, path in _chosen_versions(folder, config.version_policy):
            package = open_package(_model_file(path, config), options.get("plugins"))
            _check_tensors(config, package)
            models.append(Model(folder.name, package, options, str(number), config.max_batch_size))
        return models


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]


def _runner_options(config: Any, ignored: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if config.HasField("dynamic_batching"):
        batching = config.dynamic_batching
        if config.max_batch_size > 0:
            timeout = batching.max_queue_delay_microseconds / 1e6
            options["batching"] = Batching(0, max_size=config.max_batch_size, timeout=timeout)
        else:
            ignored.append("dynamic_batching with no max_batch_size")
        if size := batching.default_queue_policy.max_queue_size:
            options["queue_size"] = size
    if config.instance_group:
        options["replicas"] = sum(max(group.count, 1) for group in config.instance_group)
    kinds = {_triton_config.KINDS[group.kind] for group in config.instance_group}
    ignored += [f"instance_group.kind: {kind}" for kind in kinds - {"KIND_AUTO", "KIND_CPU"}]
    for parameter in config.parameters:
        value = parameter.value.string_value
        if parameter.key != "intra_op_thread_count":
            ignored.append(f"parameters.{parameter.key}")
        elif value.isdecimal():
            options["threads"] = int(value)
        else:
            raise Error(f"intra_op_thread_count must be a whole number, not '{value}'")
    return options


def _chosen_versions(folder: Path, policy: Any) -> list[tuple[int, Path]]:
    found = {int(path.name): path for path in _folders_in(folder) if path.name.isdecimal()}
    numbers = sorted(found)
    if policy.HasField("specific"):
        numbers = sorted({*policy.specific.versions})
        for number in {*numbers} - found.keys():
            raise Error(f"version_policy names version {number}, which has no folder")
    elif not policy.HasField("all"):
        numbers = numbers[-max(policy.latest.num_versions, 1) :]
    if not numbers:
        raise Error("it has no folder for a version, such as '1'")
    return [(number, found[number]) for number in numbers]


def _model_file(folder: Path, config: Any) -> Path:
    named = config.default_model_filename
    if Path(named).name != named or named == "..":
        raise Error(f"default_model_filename must be a plain name, not '{named}'")
    names = [named] if named else ["model.kiln", "model.onnx"]
    for name in names:
        if (folder / name).exists():
            return Path(folder / name)
    raise Error(f"version {folder.name} has no {' or '.join(names)}")


def _check_tensors(config: Any, package: Package) -> None:
    batch = [-1] if config.max_batch_size > 0 else []
    for role, anchors in (("input", package.inputs), ("output", package.outputs)):
        by_name = {anchor.name: anchor for anchor in anchors}
        for tensor in getattr(config, role):
            if (anchor := by_name.get(tensor.name)) is None:
                raise Error(f"config.pbtxt has the {role} '{tensor.name}', which the model lacks")
            kind, dims = _triton_config.DATA_TYPES[tensor.data_type], [*batch, *tensor.dims]
            own = dims_of(anchor)
            # A configuration cannot have empty dims, and writes [1] for them.
            fits = dims == [*own, 1] or (
                len(dims) == len(own)
                and all(a == b or -1 in (a, b) for a, b in zip(dims, own, strict=True))
            )
            if (tensor.data_type and kind != config_type(anchor)) or (tensor.dims and not fits):
                raise Error(
                    f"config.pbtxt has {role} '{tensor.name}' as {kind} {dims}, "
                    f"but the model's is {config_type(anchor)} {own}"
                )
