"""Check and time many architectures and single blocks, against the faster peer."""

import argparse
import subprocess
from pathlib import Path
from statistics import geometric_mean

from benchmarks import options, report
from benchmarks.common import REPOSITORY, BenchmarkError
from benchmarks.engines import kiln, openvino, ort
from benchmarks.speed.results import ENGINE_TITLES
from benchmarks.wide import chart
from benchmarks.wide.measure import Result, measure
from benchmarks.zoo import cache
from benchmarks.zoo.environment import export_python

#: Modules of `benchmarks.wide.export`.
SETS = ("architectures", "more_architectures", "held_out", "blocks")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--sets", SETS)
    parser.add_argument("--models", nargs="+", default=[], metavar="NAME", help="default: all")
    parser.add_argument(
        "--threads", type=options.count, nargs="+", default=[1, 2], help="default: 1 2"
    )
    parser.add_argument(
        "--seconds", type=float, default=1.5, help="for each model and thread count (default: 1.5)"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the architectures in SVG")


def run(args: argparse.Namespace) -> bool:
    folders = {name: exported(name, args.models) for name in dict.fromkeys(args.sets)}
    if unknown := set(args.models) - {f.name for each in folders.values() for f in each}:
        raise BenchmarkError(f"these sets have no model called {', '.join(sorted(unknown))}")
    counts = sorted(set(args.threads))
    machine = (
        f"{report.processor()}. Kiln {kiln.version()}, ONNX Runtime {ort.version()}, "
        f"OpenVINO {openvino.version()}."
    )
    print(machine)
    all_right, charted = True, []
    for name in filter(folders.get, folders):
        results = [measure(folder, counts, args.seconds) for folder in folders[name]]
        timed = [result for result in results if not result.failure]
        print(f"\n### {name}\n\n{_table(timed, counts) if timed else ''}", flush=True)
        for result in results:
            if result.failure:
                all_right = False
                print(f"- Kiln failed on {result.name}: {' '.join(result.failure.split())}")
        charted += timed if name != "blocks" else []
    if args.chart:
        if not charted:
            raise BenchmarkError("--chart needs a set of architectures")
        args.chart.write_text(chart.render(charted, machine))
    return all_right


def exported(name: str, models: list[str]) -> list[Path]:
    """The folders of a set's models, or of those that are named."""
    folder = cache.root() / "models" / "wide" / name
    command = [str(export_python()), "-m", "benchmarks.wide.export", name, str(folder), *models]
    if subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.DEVNULL, check=False).returncode:
        raise BenchmarkError(f"some of the set '{name}' could not be exported")
    return [each for each in sorted(folder.glob("*")) if not models or each.name in models]


def _table(results: list[Result], counts: list[int]) -> str:
    def time(result: Result, engine: str) -> str:
        seconds = result.seconds[counts[0]].get(engine)
        return "-" if seconds is None else report.milliseconds(seconds)

    header = ["Model", *(f"{title}, ms" for title in ENGINE_TITLES.values())]
    header += [f"Speed-up, {report.threads(count)}" for count in counts]
    rows = [
        [r.name, *(time(r, e) for e in ENGINE_TITLES), *(f"{r.speedup(n):.2f}x" for n in counts)]
        for r in results
    ]
    for title, summarize in (("Geometric mean", geometric_mean), ("Least", min)):
        figures = (summarize([r.speedup(n) for r in results]) for n in counts)
        rows.append([title, *[""] * len(ENGINE_TITLES), *(f"{x:.2f}x" for x in figures)])
    return f"{report.table(header, rows)}\n\nTimes are on {report.threads(counts[0])}."
