"""The speed results as an SVG bar chart, with a panel for each thread count."""

from benchmarks import report, svg
from benchmarks.speed.results import ENGINE_TITLES, Results, Row

_COLORS = {"kiln": svg.ORANGE, "onnxruntime": svg.GRAY, "openvino": svg.BLUE}

# In pixels.
_MARGIN = 16
_HEADER = 100
_LABEL_WIDTH = 170
_PANEL_WIDTH = 340
_LONGEST_BAR = 265
_BAR_HEIGHT = 13
_ROW_GAP = 12
_MIN_WIDTH = 640


def render(results: Results) -> str:
    engines = list(results.versions)
    baseline = "onnxruntime" if "onnxruntime" in engines else engines[0]
    panels = results.by_threads()
    titles = [row.title for row in next(iter(panels.values()))]
    pitch = len(engines) * _BAR_HEIGHT + _ROW_GAP
    width = max(_MIN_WIDTH, _LABEL_WIDTH + len(panels) * _PANEL_WIDTH)
    bottom = _HEADER + len(titles) * pitch
    longest = max(row.speedup(e, baseline) or 1 for row in results.rows for e in engines)
    unit = _LONGEST_BAR / longest

    heading = f"Speed relative to {ENGINE_TITLES[baseline]}, fp32, batch 1 (longer is faster)"
    shapes = [
        svg.text(_MARGIN, 24, heading, 'font-size="15" font-weight="bold"'),
        svg.text(_MARGIN, 42, results.processor, 'fill="#555"'),
    ]
    for index, engine in enumerate(engines):
        x = _MARGIN + 190 * index
        shapes.append(_bar(x, 53, _BAR_HEIGHT, engine))
        shapes.append(svg.text(x + 18, 63, f"{ENGINE_TITLES[engine]} {results.versions[engine]}"))
    for index, title in enumerate(titles):
        y = _HEADER + index * pitch + (pitch - _ROW_GAP) / 2 + 4
        shapes.append(svg.text(_LABEL_WIDTH - 10, y, title, 'text-anchor="end"'))
    for panel, (threads, rows) in enumerate(panels.items()):
        x = _LABEL_WIDTH + panel * _PANEL_WIDTH
        shapes.append(svg.text(x, _HEADER - 10, report.threads(threads), 'font-weight="bold"'))
        shapes.append(f'<path d="M{x + unit:.1f} {_HEADER - 4}V{bottom - 8}" stroke="#ddd"/>')
        for index, row in enumerate(rows):
            shapes += _bars(row, engines, baseline, x, _HEADER + index * pitch, unit)

    return svg.document(width, bottom + _MARGIN, heading, shapes)


def _bars(row: Row, engines: list[str], baseline: str, x: int, top: int, unit: float) -> list[str]:
    shapes = []
    for index, engine in enumerate(engines):
        y = top + index * _BAR_HEIGHT
        speedup = row.speedup(engine, baseline)
        length = (speedup or 0) * unit
        timing = row.timings.get(engine)
        label = f"{report.milliseconds(timing.seconds)} ms" if timing else "failed"
        shapes += [
            _bar(x, y, length, engine),
            svg.text(x + length + 4, y + 10, label, 'font-size="10"'),
        ]
    return shapes


def _bar(x: float, y: float, length: float, engine: str) -> str:
    return svg.box(x, y, length, _BAR_HEIGHT - 1, _COLORS[engine])
