# SPDX-License-Identifier: GPL-2.0
"""Turns samples into Markdown tables, JSON and a plot."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.drivers import BASELINE, DRIVERS
from bench.measures import Bound
from bench.rows import SPEED, TABLES, Figure, Row


@dataclass
class Line:
    """The samples of one figure, by driver."""

    row: Row
    figure: Figure
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)

    def is_bound(self, driver: str) -> bool:
        return any(isinstance(value, Bound) for value in self.samples.get(driver, []))

    def advantage(self, driver: str) -> float | None:
        """How many times better than the baseline the driver's median is."""
        if driver == BASELINE or not (self.samples.get(driver) and self.samples.get(BASELINE)):
            return None
        if self.is_bound(driver) or self.is_bound(BASELINE):
            return None
        ours, theirs = (statistics.median(self.samples[name]) for name in (driver, BASELINE))
        if ours <= 0 or theirs <= 0:
            return None
        return ours / theirs if self.figure.more_is_better else theirs / ours

    def cell(self, driver: str) -> str:
        values = self.samples.get(driver, [])
        parts = [_number(statistics.median(values))] if values else []
        if self.is_bound(driver):
            parts = [f"<{_number(max(values))}"]
        elif len(values) > 1:
            parts.append(f"({_number(min(values))}–{_number(max(values))})")
        if advantage := self.advantage(driver):
            parts.append(f"**{advantage:.1f}×**")
        if driver in self.failures:
            parts.append(f"{self.failures[driver]} failed")
        return " ".join(parts) or ("n/a" if driver in self.samples else "")


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _columns(lines: list[Line]) -> list[str]:
    return [driver for driver in DRIVERS if any(driver in line.samples for line in lines)]


def markdown(lines: list[Line], setting: dict[str, str]) -> str:
    text = [f"- {name}: {value}" for name, value in setting.items()]
    text += ["", f"Each cell gives the median, the range, and how many times better than {BASELINE} the median is.",
             "A cell with < had too few messages for more than a bound."]
    for table in TABLES:
        if own := [line for line in lines if line.row.table == table]:
            columns = _columns(own)
            text += ["", f"### {table}", "", f"| | Unit | {' | '.join(columns)} |", "|---" * (2 + len(columns)) + "|"]
            text += [f"| {' | '.join([line.figure.title, line.figure.unit, *map(line.cell, columns)])} |"
                     for line in own]
    return "\n".join(text) + "\n"


def write_json(lines: list[Line], setting: dict[str, str], path: Path) -> None:
    results = [{"row": line.row.name, **asdict(line.figure), "samples": line.samples, "failures": line.failures}
               for line in lines]
    path.write_text(json.dumps({"setting": setting, "results": results}, indent=1, ensure_ascii=False) + "\n")


def write_plot(lines: list[Line], path: Path) -> bool:
    """Draws the speed table as ratios to the baseline. Returns False if there is no ratio to draw."""
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    lines = [line for line in lines if line.row.table == SPEED and any(map(line.advantage, line.samples))]
    if not lines:
        return False
    drivers = [driver for driver in _columns(lines) if driver != BASELINE]
    bars = [(line, driver, ratio) for line in lines for driver in drivers if (ratio := line.advantage(driver))]
    places = [index + 0.8 * lines.index(line) for index, (line, _, _) in enumerate(bars)]

    canvas = Canvas(figsize=(8, 1.2 + 0.17 * places[-1]), layout="constrained")
    axes = canvas.add_subplot()
    for driver in drivers:
        own = [(place, ratio) for place, (_, name, ratio) in zip(places, bars) if name == driver]
        if own:
            drawn = axes.barh(*zip(*own), height=0.95, label=driver, color=f"C{list(DRIVERS).index(driver)}")
            axes.bar_label(drawn, fmt="%.1f×", padding=2, fontsize=7)
    axes.set_yticks([statistics.mean(place for place, bar in zip(places, bars) if bar[0] is line) for line in lines],
                    [line.figure.title for line in lines], fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"Times better than {BASELINE}")
    axes.margins(x=0.08, y=0.01)
    axes.invert_yaxis()
    axes.legend(fontsize=8)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "softhca"}):
        canvas.savefig(path, metadata={"Date": None})
    return True
