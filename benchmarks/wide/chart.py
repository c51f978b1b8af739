"""Each architecture's speed-up as bars in an SVG chart, from the least to the greatest."""

import math

from benchmarks import report, svg
from benchmarks.wide.measure import Result

_COLORS = (svg.ORANGE, svg.BLUE, svg.GRAY)

# In pixels.
_LEFT, _TOP, _PLOT_HEIGHT, _LABEL_HEIGHT = 48, 72, 220, 120
_PITCH, _GAP = 13, 3
_MIN_WIDTH = 640


def render(results: list[Result], machine: str) -> str:
    counts = list(results[0].seconds)
    highest = math.ceil(2 * max(r.speedup(n) for r in results for n in counts)) / 2
    unit, floor = _PLOT_HEIGHT / highest, _TOP + _PLOT_HEIGHT
    right = _LEFT + len(results) * _PITCH
    bar = (_PITCH - _GAP) / len(counts)
    colors = {threads: _COLORS[index % len(_COLORS)] for index, threads in enumerate(counts)}

    heading = "Kiln's speed over the faster of ONNX Runtime and OpenVINO, in fp32"
    shapes = [
        svg.text(16, 24, heading, 'font-size="15" font-weight="bold"'),
        svg.text(16, 42, machine, 'fill="#555"'),
    ]
    for index, threads in enumerate(counts):
        x = 16 + 100 * index
        shapes += [
            svg.box(x, 52, 12, 12, colors[threads]),
            svg.text(x + 18, 62, report.threads(threads)),
        ]
    for column, result in enumerate(sorted(results, key=lambda r: r.speedup(counts[0]))):
        x = _LEFT + column * _PITCH
        for index, threads in enumerate(counts):
            height = result.speedup(threads) * unit
            shapes.append(svg.box(x + index * bar, floor - height, bar, height, colors[threads]))
        turned = f'transform="rotate(-90 {x + 9} {floor + 6})" text-anchor="end" font-size="10"'
        shapes.append(svg.text(x + 9, floor + 6, result.name, turned))
    for half in range(int(2 * highest) + 1):
        y = floor - half / 2 * unit
        shapes.append(svg.text(_LEFT - 6, y + 4, f"{half / 2:g}x", 'text-anchor="end"'))
        shapes.append(svg.box(_LEFT, y, right - _LEFT, 1, "black" if half == 2 else "#0002"))
    return svg.document(max(right + 16, _MIN_WIDTH), floor + _LABEL_HEIGHT, heading, shapes)
