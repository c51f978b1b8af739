# mypy: disable-error-code="import-untyped"
"""entropy_calibration.py MODEL FOLDER INPUT FILE...: ONNX Runtime's, with its defaults."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.quantization import CalibrationMethod, create_calibrator


class Reader:
    def __init__(self, name: str, files: tuple[str, ...]) -> None:
        self._feeds = ({name: np.load(file)} for file in files)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def main(model: str, folder: str, name: str, *files: str) -> None:
    onnxruntime.disable_telemetry_events()
    link = Path(folder) / "linked.onnx"  # It writes a file beside the model.
    link.symlink_to(model)
    calibrator = create_calibrator(
        link,
        augmented_model_path=str(Path(folder) / "augmented.onnx"),
        calibrate_method=CalibrationMethod.Entropy,
    )
    calibrator.collect_data(Reader(name, files))
    calibrator.compute_data()


if __name__ == "__main__":
    main(*sys.argv[1:])
