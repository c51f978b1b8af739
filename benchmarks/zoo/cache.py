"""The cache folder: `$KILN_CACHE`, or `~/.cache/kiln`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def root() -> Path:
    path = Path(os.environ.get("KILN_CACHE") or "~/.cache/kiln").expanduser().resolve()
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder in the cache. The system's may live in memory, and models are large."""
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=root()) as folder:
        yield Path(folder)


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `destination` in one step if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with scratch() as parent:
        folder = parent / destination.name
        folder.mkdir()
        yield folder
        try:
            folder.rename(destination)
        except OSError:
            if not (destination / "model.onnx").exists():  # Otherwise another process won the race.
                raise
