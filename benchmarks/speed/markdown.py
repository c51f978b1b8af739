"""The speed results as Markdown."""

from benchmarks import report
from benchmarks.answers import TOLERANCE
from benchmarks.speed.results import ENGINE_TITLES, Results, Row, mean_speedup


def render(results: Results) -> str:
    versions = ", ".join(f"{ENGINE_TITLES[e]} {v}" for e, v in results.versions.items())
    subject = ENGINE_TITLES[next(iter(results.versions))]
    parts = [
        f"{results.processor}. {versions}.\n"
        f"Best times in fp32 at batch 1, with answers checked to {TOLERANCE:.0e} of the largest "
        f"output. Ratios above 1 mean that {subject} is faster."
    ]
    for threads, rows in results.by_threads().items():
        parts += [f"### {report.threads(threads)}", _table(results, rows)]
    parts.append("\n".join(f"- {note}" for note in _notes(results)))
    return "\n\n".join(parts)


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"


def _table(results: Results, rows: list[Row]) -> str:
    subject, *peers = results.versions
    columns = {
        "Model": [row.title for row in rows] + ["Geometric mean"],
        "GFLOP": [f"{row.gflop:.2f}" for row in rows] + [""],
    }
    for engine in results.versions:
        columns[f"{ENGINE_TITLES[engine]}, ms"] = [
            report.milliseconds(row.timings[engine].seconds) if engine in row.timings else "failed"
            for row in rows
        ] + [""]
    for peer in peers:
        speedups = [row.speedup(subject, peer) for row in rows]
        speedups.append(mean_speedup(rows, subject, peer))
        columns[f"vs {ENGINE_TITLES[peer]}"] = list(map(_ratio, speedups))
    if peak := results.peak_gflops_per_core:
        columns[f"{ENGINE_TITLES[subject]}, share of peak"] = [
            f"{row.gflop / row.timings[subject].seconds / (peak * row.threads):.0%}"
            if subject in row.timings
            else "-"
            for row in rows
        ] + [""]
    lines = list(zip(*columns.values(), strict=True))
    return report.table(list(columns), lines if peers else lines[:-1])


def _notes(results: Results) -> list[str]:
    notes = []
    if peak := results.peak_gflops_per_core:
        notes.append(
            f"Peak is {peak:g} GFLOP/s a core. GFLOP counts convolutions and matrix products done "
            "directly and in full, so Winograd, or skipping unread rows, can pass 100%."
        )
    if random := dict.fromkeys(row.title for row in results.rows if row.random_weights):
        notes.append(f"Random weights: {', '.join(random)}.")
    for engine in results.versions:
        notes += _settings_note(results, engine)
    for row in results.rows:
        for engine, problem in row.failures.items():
            where = f"{row.title}, {report.threads(row.threads)}"
            notes.append(f"{ENGINE_TITLES[engine]} failed on {where}: {' '.join(problem.split())}")
    return notes


def _settings_note(results: Results, engine: str) -> list[str]:
    """Says which of the engine's settings were the fastest, and where."""
    places: dict[str, list[str]] = {}
    for row in results.rows:
        if timing := row.timings.get(engine):
            places.setdefault(timing.settings, []).append(f"{row.case} on {row.threads}")
    if not places:
        return []
    usual = max(places, key=lambda label: len(places[label]))
    others = [f"; {label} for {', '.join(at)}" for label, at in places.items() if label != usual]
    return [f"{ENGINE_TITLES[engine]} settings: {usual}{''.join(others)}."]
