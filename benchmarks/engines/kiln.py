# mypy: disable-error-code="import-not-found"
"""Kiln, through its Python module."""

from pathlib import Path
from typing import Any

from benchmarks.engines import Run, Settings, Workload
from benchmarks.zoo import cache


def version() -> str:
    import tensorkiln

    return str(getattr(tensorkiln, "__version__", "(unversioned)"))


def compile_model(path: Path, **options: Any) -> Any:
    """A package in which every size that the model leaves dynamic stays dynamic."""
    import tensorkiln

    return tensorkiln.compile(str(path), **options)


def load(package: Any, threads: int) -> Run:
    """`package` is a `tensorkiln.Package`, or the path of a saved one."""
    import tensorkiln

    source = str(package) if isinstance(package, Path) else package
    run: Run = tensorkiln.Runner(source, threads=threads).run
    return run


def settings(workload: Workload) -> Settings:
    """Kiln runs a saved package. Unlike its peers, it is not told the shapes in advance."""
    import tensorkiln

    with cache.scratch() as folder:
        compile_model(workload.path).save(folder / "model.kiln")
        package = tensorkiln.Package.load(folder / "model.kiln")
    return {"dynamic shapes": lambda threads: load(package, threads)}
