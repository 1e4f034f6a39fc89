"""Line charts, and scores with their intervals. Drawn by templates: exact, small and quick to load."""

from collections.abc import Mapping, Sequence

import numpy as np

from vox2d.grid import Array
from vox2d.report.figures import Figure, room_for, shortened

WIDTH, HEIGHT = 300, 200
MOST_POINTS = 400

Values = Sequence[float] | Array


def chart(
    title: str,
    x_label: str,
    y_label: str,
    series: Mapping[str, Sequence[Values]],
    unit_square: bool = False,
    same_axes: bool = False,
    log_x: bool = False,
    dots: bool = False,
) -> Figure:
    """Each series is [xs, ys]. With `log_x`, the x values are powers of ten."""
    points = {name: np.array(xy, float) for name, xy in series.items()}
    points = {name: xy[:, np.isfinite(xy).all(axis=0)] for name, xy in points.items()}
    xs, ys = np.array([[0, 1], [0, 1]]) if unit_square else np.hstack(list(points.values()))
    x_ticks, y_ticks = (
        round_ticks(xs.min(), xs.max(), whole=not dots),
        round_ticks(ys.min(initial=0), ys.max(initial=0)),
    )
    if diagonal := unit_square or same_axes:
        x_ticks = y_ticks = round_ticks(min(xs.min(), ys.min()), max(xs.max(), ys.max()))

    def across(x: Array) -> Array:
        return np.interp(x, x_ticks[[0, -1]], [0, WIDTH]).round(1)

    def down(y: Array) -> Array:
        return np.interp(y, y_ticks[[0, -1]], [HEIGHT, 0]).round(1)

    lines = []
    for name, xy in points.items():
        x, y = xy[
            :, np.linspace(0, xy.shape[1] - 1, np.clip(xy.shape[1], 2, MOST_POINTS)).round().astype(int)
        ]
        lines.append((shortened(name), [f"{a:g},{b:g}" for a, b in zip(across(x), down(y), strict=True)]))
    x_texts = [f"{10**tick if log_x else tick:,.10g}" for tick in x_ticks]
    y_texts = [f"{tick:,.6g}" for tick in y_ticks]
    return Figure.draw(
        "chart.svg",
        title,
        x_label=shortened(x_label),
        y_label=shortened(y_label),
        lines=lines,
        x_ticks=list(zip(across(x_ticks), x_texts, strict=True)),
        y_ticks=list(zip(down(y_ticks), y_texts, strict=True)),
        diagonal=diagonal,
        dots=dots,
        legend_width=room_for(list(series)),
        overhang=room_for(x_texts[-1:]) // 2,
    )


def interval_chart(
    title: str, x_label: str, rows: Mapping[str, Sequence[float]], kinds: Mapping[str, str], chance: float
) -> Figure:
    """Each row is a score with its interval's ends. Its kind gives it a colour."""
    values = [chance, *(value for row in rows.values() for value in row)]
    ticks, legend = round_ticks(min(values), max(values)), sorted({kinds[name] for name in rows})

    def across(x: Values) -> list[float]:
        return np.interp(x, ticks[[0, -1]], [0, WIDTH]).round(1).tolist()

    return Figure.draw(
        "intervals.svg",
        title,
        x_label=x_label,
        rows=[(shortened(name), legend.index(kinds[name]), *across(row)) for name, row in rows.items()],
        ticks=list(zip(across(ticks), (f"{tick:.6g}" for tick in ticks), strict=True)),
        chance=across([chance])[0],
        legend=legend,
        left=room_for(list(rows)) + 16,
    )


def round_ticks(low: float, high: float, whole: bool = False) -> Array:
    rough = max((high - low) / 5 or 1, whole)
    step = min(s for s in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10]) if s >= rough)
    first = np.floor(low / step)
    return np.arange(first, max(np.ceil(high / step), first + 1) + 1) * step
