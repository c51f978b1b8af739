"""Time and peak memory of profiling ResNet-50, against ONNX Runtime's entropy calibration."""

import argparse
import shutil
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import options, probes, report
from benchmarks.common import MIB, BenchmarkError, progress
from benchmarks.int8 import data as datasets
from benchmarks.zoo import cache
from benchmarks.zoo.catalog import MODELS

_MODEL = "resnet50"


def configure(parser: argparse.ArgumentParser) -> None:
    datasets.add_argument(parser)
    options.add_selection(parser, "--engines", ("kiln", "onnxruntime"))
    parser.add_argument(
        "--images",
        type=options.count,
        default=100,
        help="at most 100, for which ONNX Runtime needs 12 GiB (default: 100)",
    )
    parser.add_argument(
        "--repeats",
        type=options.count,
        default=10,
        help="how often Kiln's longer run repeats them; 1 skips it (default: 10)",
    )
    parser.add_argument("--kiln", metavar="PROGRAM", help="the command (default: kiln, on PATH)")


def run(args: argparse.Namespace) -> bool:
    model = MODELS[_MODEL].fetch()
    rows = []

    def record(label: str, images: object, found: dict[str, float]) -> None:
        seconds, peak = found["exited"] - found["started"], found["peak_bytes"] / MIB
        rows.append([label, str(images), f"{seconds:.1f}", f"{peak:.0f}"])
        progress("  ".join(rows[-1]))

    with cache.scratch() as folder:
        files: list[Path] = []
        for feeds in islice(args.data.calibration(_MODEL), args.images):
            files.append(folder / f"{len(files)}.npy")
            np.save(files[-1], feeds["image"])

        if "kiln" in args.engines:
            if not (program := args.kiln or shutil.which("kiln")):
                raise BenchmarkError("the command kiln is not on PATH, and --kiln is not given")
            profile = folder / "profile.yaml"
            for repeats in sorted({1, args.repeats}):
                dataset = f"image,npy,file,{_listed(files * repeats, folder)},{folder}"
                command = ("profile", model, "--input-dataset", dataset, "-o", profile)
                found = probes.measure_command(program, *command)
                record("`kiln profile`", len(files) * repeats, found)
            flags = ("--profile", profile, "--calibration", "kl", "-o", folder / "model.kiln")
            found = probes.measure_command(program, "compile", model, *flags)
            record("Then `kiln compile --calibration kl`", "", found)
        if "onnxruntime" in args.engines:
            found = probes.measure_script("entropy_calibration", model, folder, "image", *files)
            record("ONNX Runtime's entropy calibration", len(files), found)

    print(f"{report.processor()}. Whole processes, on every core, reading the same .npy files.\n")
    print(report.table(["ResNet-50", "Images", "Seconds", "Peak, MiB"], rows))
    return True


def _listed(files: list[Path], folder: Path) -> Path:
    listing = folder / "list.txt"
    listing.write_text("".join(f"{file.name}\n" for file in files))
    return listing
