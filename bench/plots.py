"""Draws the measurements as small SVG files: medians, with their quartiles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from figures import Measurement, Spread, number_text, size_text

COLOURS = {"gpuferry": "#d55e00", "raw": "#222222", "libgpuarray": "#0072b2", "PyOpenCL": "#009e73",
           "StarPU": "#cc79a7"}
WIDTH, LEFT, RIGHT, TOP = 560, 50, 450, 35


def colour(name: str) -> str:
    return COLOURS.get(name.split()[0], "#888888")


def text(x: float, y: float, words: str, anchor: str = "start", fill: str = "#222222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def picture(title: str, height: int, shapes: list[str]) -> str:
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
                      'font-family="sans-serif" font-size="11">', '<rect width="100%" height="100%" fill="white"/>',
                      text(10, 18, title), *shapes, "</svg>\n"])


def curves(title: str, labels: list[str], measurements: list[Measurement]) -> str:
    """Bandwidth, with one measurement for each label."""
    bottom = 235
    series = {name: [Spread.of(one.speeds(name)) for one in measurements] for name in measurements[0].names()}
    highest = max(figure.high for figures in series.values() for figure in figures)
    step = next(each for each in (digit * 10 ** math.floor(math.log10(highest / 5)) for digit in (1, 2, 5, 10))
                if 5 * each >= highest)
    steps = math.ceil(highest / step)
    xs = [LEFT + (RIGHT - LEFT) * index / max(len(labels) - 1, 1) for index in range(len(labels))]

    def y(value: float) -> float:
        return float(bottom - (bottom - TOP) * value / step / steps)

    def points(values: list[float]) -> list[str]:
        return [f"{xs[index]:.0f},{y(value):.0f}" for index, value in enumerate(values)]

    every = 2 if max(map(len, labels)) > 4 and len(labels) > 7 else 1
    shapes = [text(xs[index], bottom + 16, labels[index], "middle") for index in range(0, len(labels), every)]
    for level in (index * step for index in range(steps + 1)):
        shapes += [f'<path d="M{LEFT} {y(level):.0f}H{RIGHT}" stroke="#dddddd"/>',
                   text(LEFT - 6, y(level) + 4, f"{level:g}", "end")]
    for place, (name, figures) in enumerate(series.items()):
        band = points([each.low for each in figures]) + points([each.high for each in figures])[::-1]
        shapes += [f'<polygon points="{" ".join(band)}" fill="{colour(name)}" opacity=".15"/>',
                   f'<polyline points="{" ".join(points([each.median for each in figures]))}" fill="none" '
                   f'stroke="{colour(name)}" stroke-width="2"/>',
                   text(RIGHT + 14, TOP + 10 + 16 * place, name, fill=colour(name))]
    return picture(title, bottom + 28, shapes)


def bars(title: str, measurements: list[Measurement]) -> str:
    """Time for each operation, on a logarithmic scale."""
    left, y, shapes = 190, TOP, []
    times = [time for one in measurements for name in one.names() for time in one.times(name)]
    least = min(times) / 2

    def x(time: float) -> float:
        return left + (RIGHT - left) * math.log(time / least) / math.log(max(times) / least)

    for one in measurements:
        shapes.append(text(10, y + 10, one.case))
        for name in one.names():
            figure = Spread.of(one.times(name))
            shapes += [text(left - 6, y + 10, name, "end"),
                       f'<path d="M{left} {y + 6}H{x(figure.median):.0f}" stroke="{colour(name)}" stroke-width="11"/>',
                       f'<path d="M{x(figure.low):.0f} {y + 6}H{x(figure.high):.0f}" stroke="#999999"/>',
                       text(x(figure.high) + 5, y + 10, f"{number_text(figure.median)} ns")]
            y += 14
        y += 10
    return picture(title, y, shapes)


def draw(run: str, where: str, measurements: list[Measurement]) -> Iterator[tuple[str, str]]:
    """The names and contents of the files for one run."""
    if run.endswith(("calls", "threads")):
        yield run, bars(f"Time for each operation, logarithmic: {where}", measurements)
    elif run == "offsets":
        yield run, curves(f"Write of {size_text(measurements[0].size)} by offset within a page, GB/s: {where}",
                          [one.case.split()[-1] for one in measurements], measurements)
    elif run != "vendors" and not run.startswith("files"):
        for case in dict.fromkeys(one.case for one in measurements):
            sweep = [one for one in measurements if one.case == case]
            yield (case.replace(",", "").replace(" ", "-") if run == "sizes" else run,
                   curves(f"{case.capitalize()}, GB/s: {where}", [size_text(one.size) for one in sweep], sweep))
