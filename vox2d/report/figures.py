"""Figures as SVG that stands alone: each has its title, axes and legend inside."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vox2d.grid import Array
from vox2d.report.page import render

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b58900", "#555555", "#56b4e9", "#000000")
LETTER = 6.3  # the mean width of one, at the figures' font size
LONGEST_LABEL = 60

Ticks = Sequence[tuple[float, str]]  # each as a share of its axis, from the left or the top


class Figure(NamedTuple):
    title: str
    svg: str

    @property
    def file_name(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.title.lower()).strip("-")[:100] + ".svg"

    @classmethod
    def draw(cls, template: str, title: str, **values: Any) -> Figure:
        svg = render(template, title=title, colours=COLOURS, **values).decode()
        return cls(title, re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", " ", svg))  # XML has no such characters


def room_for(labels: Sequence[str]) -> int:
    return round(LETTER * max(map(len, map(shortened, labels)), default=0))


def shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"


def map_figure(
    title: str,
    pixels: Array,
    size: tuple[int, int],
    x_axis: tuple[str, Ticks],
    y_axis: tuple[str, Ticks],
    key: tuple[str, float],
    colours: Callable[[Array], Array],
    note: str = "",
) -> Figure:
    """A picture with axes, and a colour bar for the `key`: a quantity's name and its largest value."""
    y_ticks = [(share, shortened(text)) for share, text in y_axis[1]]
    return Figure.draw(
        "map.svg",
        title,
        pixels=pixels,
        width=size[0],
        height=size[1],
        left=room_for([text for _, text in y_ticks]) + 32,
        x_label=x_axis[0],
        x_ticks=x_axis[1],
        y_label=y_axis[0],
        y_ticks=y_ticks,
        key=key[0],
        most=f"{key[1]:.3g}",
        bar=colours(np.linspace(1, 0, 64)[:, None]),
        note=note,
    )


def confusion_figure(title: str, classes: Sequence[str], counts: Sequence[Sequence[int]]) -> Figure:
    shares = np.array(counts) / np.maximum(np.sum(counts, axis=1, keepdims=True), 1)
    return Figure.draw(
        "confusion.svg",
        title,
        classes=list(map(shortened, classes)),
        counts=counts,
        shares=shares.round(2).tolist(),
        room=room_for(classes),
        side=max(36, 170 // len(classes)),
    )
