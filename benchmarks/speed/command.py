"""Check answers, then time Kiln, ONNX Runtime and OpenVINO in turn."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks import options, report
from benchmarks.speed import chart, markdown
from benchmarks.speed.measure import ENGINES, measure
from benchmarks.speed.results import Results
from benchmarks.speed.suite import CASES


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--models", CASES)
    options.add_selection(parser, "--engines", ENGINES)
    parser.add_argument(
        "--threads", type=options.count, nargs="+", default=[1, 2], help="default: 1 2"
    )
    parser.add_argument(
        "--seconds", type=float, default=2.5, help="for each case and thread count (default: 2.5)"
    )
    parser.add_argument(
        "--peak", type=float, metavar="GFLOPS", help="one core's fp32 peak; adds a share of it"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw an SVG chart here")


def run(args: argparse.Namespace) -> bool:
    versions = {name: engine.version() for name, engine in ENGINES.items() if name in args.engines}
    thread_counts = sorted(set(args.threads))
    rows = [
        row
        for case in dict.fromkeys(args.models)
        for row in measure(case, list(versions), thread_counts, args.seconds)
    ]
    results = Results(report.processor(), versions, args.peak, rows)
    print(markdown.render(results))
    if args.json:
        args.json.write_text(json.dumps(asdict(results), indent=2) + "\n")
    if args.chart:
        args.chart.write_text(chart.render(results))
    return not any(row.failures for row in rows)
