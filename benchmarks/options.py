"""Command-line options that several commands share."""

import argparse
from collections.abc import Iterable


def add_selection(parser: argparse.ArgumentParser, flag: str, choices: Iterable[str]) -> None:
    """An option that takes some of `choices`, and defaults to all of them."""
    names = list(choices)
    parser.add_argument(
        flag,
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help=f"any of {', '.join(names)} (default: all)",
    )


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {value}")
    return value
