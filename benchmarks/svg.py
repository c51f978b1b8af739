"""Pieces of the SVG charts."""

from collections.abc import Iterable
from xml.sax.saxutils import escape

# From Okabe and Ito's palette, which color-blind readers can tell apart.
ORANGE, GRAY, BLUE = "#d55e00", "#999999", "#0072b2"


def document(width: int, height: int, title: str, shapes: Iterable[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">'
    )
    paper = box(0, 0, width, height, "white")
    return "\n".join([opening, f"<title>{escape(title)}</title>", paper, *shapes, "</svg>", ""])


def box(x: float, y: float, width: float, height: float, color: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{color}"/>'


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'
