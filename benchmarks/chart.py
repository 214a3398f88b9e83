#!/usr/bin/env python3
"""Draws ratios from sheaf-bench's -json output as an SVG bar chart. docs/benchmarks.md describes the list of bars."""

import argparse
import json
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

# The background is clear, and both have a contrast of over 4 to 1 with white and with near black.
INK, BAR = "#767676", "#2a7ab9"
STYLE: dict[Any, Any] = {
    "font.size": 11,
    "svg.fonttype": "none",
    "svg.hashsalt": "sheaf",
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.edgecolor": INK,
    "axes.labelcolor": INK,
}


class Bar(NamedTuple):
    label: str
    peer: str
    ratio: float


class Panel(NamedTuple):
    hardware: str
    bars: list[Bar]


def fastest(case: dict[str, Any], pattern: str) -> dict[str, Any]:
    """Of the measurements whose names match, the fastest that neither gave up nor failed its check."""
    named = [one for one in case["measurements"] if fnmatchcase(one["implementation"], pattern)]
    right: list[dict[str, Any]] = [one for one in named if one.get("right", True) and "failure" not in one]
    if not right:
        names = [one["implementation"] for one in case["measurements"]]
        raise ValueError(f"{case['work']}, {case['problem']} has no right result of {pattern!r} among {names}")
    return min(right, key=lambda one: float(one["seconds"]))


def read_bar(wanted: dict[str, str], cases: list[dict[str, Any]]) -> Bar:
    found = [case for case in cases if (case["work"], case["problem"]) == (wanted["work"], wanted["problem"])]
    if len(found) != 1:
        raise ValueError(f"the results have {len(found)} cases of {wanted['work']}, {wanted['problem']}, not one")
    own, peer = fastest(found[0], wanted.get("sheaf", "sheaf")), fastest(found[0], wanted["peer"])
    label = wanted.get("label", f"{wanted['work']}, {wanted['problem']}")
    return Bar(label, wanted.get("peer_label", peer["implementation"]), peer["seconds"] / own["seconds"])


def read_panel(wanted: dict[str, Any], folder: Path) -> Panel:
    reports = [json.loads((folder / name).read_bytes()) for name in wanted["results"]]
    devices = sorted({report["device"] for report in reports})
    if len(devices) != 1:
        raise ValueError(f"a panel's results must be from one device, not {devices}")
    cases = [case for report in reports for case in report["cases"]]
    return Panel(wanted.get("hardware", devices[0]), [read_bar(bar, cases) for bar in wanted["bars"]])


def draw(panels: list[Panel], path: Path) -> None:
    heights = [len(panel.bars) for panel in panels]
    figure = Figure(figsize=(8.5, 0.29 * sum(heights) + 0.45 * len(panels) + 0.5), layout="constrained")
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    longest = max(bar.ratio for panel in panels for bar in panel.bars)
    for axes, (hardware, bars) in zip(all_axes, panels, strict=True):
        axes.barh(range(len(bars)), [bar.ratio for bar in bars], 0.65, color=BAR)
        for place, bar in enumerate(bars):
            text = f"{bar.ratio:.1f}\N{MULTIPLICATION SIGN} {bar.peer}"
            axes.annotate(text, (max(bar.ratio, 1), place), (5, 0), textcoords="offset points", va="center")
        axes.axvline(1, color=INK, linestyle=":")
        axes.set(xlim=(0, 1.35 * max(longest, 1)), ylim=(len(bars) - 0.5, -0.5))
        axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
        axes.set_title(hardware, loc="left", fontsize="medium", fontweight="bold")
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    all_axes[-1].set_xlabel("Times as fast as the peer named; the dotted line is equal speed")
    figure.savefig(path, format="svg", transparent=True, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bars", type=Path, help="a TOML file that lists the panels, their results and their bars")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    try:
        wanted = tomllib.loads(arguments.bars.read_text())
        panels = [read_panel(panel, arguments.bars.parent) for panel in wanted["panel"]]
        with matplotlib.rc_context(STYLE):
            draw(panels, arguments.chart)
    except KeyError as error:
        sys.exit(f"chart.py: {arguments.bars} or its results lack the key {error}")
    except (OSError, ValueError) as error:
        sys.exit(f"chart.py: {error}")


if __name__ == "__main__":
    main()
