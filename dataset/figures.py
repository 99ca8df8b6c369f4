"""The road users of the synthetic scenes, seen from the side, as shapes in a unit square."""

from typing import Literal, NamedTuple


class Shape(NamedTuple):
    kind: Literal["rectangle", "ellipse", "polygon"]
    paint: str  # "body" and "trim" differ from one figure to the next
    points: tuple[float, ...]  # x, y, x, y, …


class Figure(NamedTuple):
    width: float  # metres
    height: float
    frequency: int
    shapes: tuple[Shape, ...]


def _block(paint: str, *corners: float) -> Shape:
    return Shape("rectangle", paint, corners)


def _outline(paint: str, *points: float) -> Shape:
    return Shape("polygon", paint, points)


def _wheels(width: float, height: float, *centres: float) -> list[Shape]:
    return [
        Shape("ellipse", paint, (x - width * r, 1 - height * (0.5 + r), x + width * r, 1 - height * (0.5 - r)))
        for x in centres
        for paint, r in (("tyre", 0.5), ("metal", 0.22))
    ]


CAR = (
    _outline("body", 0, 0.82, 0, 0.42, 0.14, 0.36, 0.26, 0, 0.62, 0, 0.76, 0.36, 1, 0.48, 1, 0.82),
    _outline("glass", 0.19, 0.36, 0.28, 0.07, 0.43, 0.07, 0.43, 0.36),
    _outline("glass", 0.46, 0.36, 0.46, 0.07, 0.6, 0.07, 0.71, 0.36),
    _block("lamp", 0.95, 0.52, 1, 0.62),
    *_wheels(0.16, 0.44, 0.2, 0.8),
)
BUS = (
    _block("body", 0, 0, 1, 0.87),
    _block("trim", 0, 0.55, 1, 0.64),
    *(_block("glass", 0.03 + 0.135 * pane, 0.14, 0.145 + 0.135 * pane, 0.46) for pane in range(6)),
    _block("glass", 0.87, 0.14, 0.97, 0.8),
    *_wheels(0.11, 0.3, 0.2, 0.75),
)
TRUCK = (
    _block("tyre", 0.02, 0.7, 0.95, 0.84),
    _block("trim", 0, 0, 0.7, 0.72),
    _outline("body", 0.73, 0.84, 0.73, 0.25, 0.92, 0.25, 1, 0.55, 1, 0.84),
    _outline("glass", 0.79, 0.52, 0.79, 0.31, 0.9, 0.31, 0.96, 0.52),
    *_wheels(0.14, 0.3, 0.14, 0.3, 0.85),
)
MOTORBIKE = (
    *_wheels(0.34, 0.42, 0.17, 0.83),
    _outline("body", 0.08, 0.5, 0.55, 0.52, 0.74, 0.38, 0.85, 0.62, 0.6, 0.82, 0.34, 0.82),
    _outline("trim", 0.3, 0.52, 0.4, 0.17, 0.54, 0.19, 0.74, 0.38, 0.7, 0.43, 0.52, 0.33, 0.48, 0.52),
    _outline("tyre", 0.32, 0.5, 0.58, 0.52, 0.54, 0.82, 0.46, 0.82, 0.47, 0.62),
    Shape("ellipse", "body", (0.42, 0, 0.58, 0.2)),
)
PEDESTRIAN = (
    _outline("trim", 0.25, 0.5, 0.75, 0.5, 0.95, 1, 0.66, 1, 0.5, 0.66, 0.34, 1, 0.05, 1),
    _outline("body", 0.24, 0.16, 0.76, 0.16, 1, 0.5, 0.76, 0.54, 0.24, 0.54, 0, 0.5),
    Shape("ellipse", "skin", (0.3, 0, 0.7, 0.17)),
)

FIGURES = {
    "car": Figure(4.2, 1.5, 7, CAR),
    "bus": Figure(9.0, 3.1, 2, BUS),
    "truck": Figure(6.8, 3.2, 2, TRUCK),
    "motorbike": Figure(2.1, 1.7, 4, MOTORBIKE),
    "pedestrian": Figure(0.75, 1.8, 5, PEDESTRIAN),
}
