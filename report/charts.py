"""The report's charts, as SVG."""

import io
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..common.units import FIGURES
from ..search.findings import Findings
from ..search.journal import Record
from ..search.ranking import front
from ..search.sampling import SampledStage
from ..space import BUILT_IN

BLUE, GREY, BASELINES = "#2563eb", "#9ca3af", {"fcos": "#d97706", "nas-fcos": "#9333ea"}
STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}
MAX_VECTOR_POINTS = 1000  # more are drawn as a picture, which keeps the page small


def _chart(draw: Callable[..., None]) -> Callable[..., bytes]:
    @wraps(draw)
    def chart(*args: Any) -> bytes:
        with rc_context(STYLE):
            draw(figure := Figure((10, 3.3), layout="constrained"), *args)
            figure.savefig(file := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        return file.getvalue()

    return chart


def _dots(axes: Axes, points: Sequence[Sequence[float]], **style: Any) -> None:
    if points:
        axes.plot(*zip(*points), "o", markersize=3.5, rasterized=len(points) > MAX_VECTOR_POINTS, **style)


def _legend(axes: Axes) -> None:
    """Below the panel, where its marks cannot be taken for data."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=4, columnspacing=1, handlelength=1.3)


def _stages(figure: Figure, found: Findings) -> list[tuple[Axes, list[Record]]]:
    """A panel for each stage that has begun, with its trials."""
    sampled = [stage for stage in found.stages if isinstance(stage, SampledStage)]
    bases = [stage.base(found.records, found.limits) for stage in sampled]
    trials = {stage.title: own for stage, base in zip(sampled, bases) if (own := stage.trials(found.records, base))}
    panels = figure.subplots(1, max(len(trials), 1), squeeze=False)[0]
    for axes, title in zip(panels, trials):
        axes.set_title(title)
    return list(zip(panels, trials.values()))


def _finished(records: Sequence[Record]) -> list[tuple[Record, float]]:
    return [(r, r.reward) for r in records if r.status == "ok" and r.reward is not None]


@_chart
def best_so_far(figure: Figure, found: Findings) -> None:
    for axes, records in _stages(figure, found):
        points = [(r.clock / 60, reward) for r, reward in _finished(records) if r.sample is not None]
        _dots(axes, points, color=GREY, label="finished trial")
        if points:
            times, rewards = zip(*points)
            axes.step(times, list(accumulate(rewards, max)), where="post", color=BLUE, label="best so far")
        for record, reward in _finished(records):
            if record.name in BASELINES:
                style: Any = {"color": BASELINES[record.name], "label": f"as in {record.name}"}
                axes.axhline(reward, linestyle="--", linewidth=1, **style)
        axes.set(xlabel="minutes", ylabel="reward")
        _legend(axes)


@_chart
def controller_progress(figure: Figure, found: Findings) -> None:
    """At the first rung where there is one: every candidate is measured there, whether or not it ran on."""
    for axes, records in _stages(figure, found):
        sampled = sorted((r for r in records if r.sample is not None and r.reward), key=lambda r: r.sample or 0)
        first = [(r.sample or 0, r.rungs[0][1] if r.rungs else r.reward or 0) for r in sampled]
        _dots(axes, [p for p, r in zip(first, sampled) if r.status == "stopped"], color=GREY, label="stopped early")
        _dots(axes, [p for p, r in zip(first, sampled) if r.status == "ok"], color=BLUE, label="ran to the end")
        if len(first) > (window := max(4, len(first) // 8)):
            samples, rewards = np.array(first).T
            mean = np.convolve(rewards, np.ones(window) / window, "valid")
            axes.plot(samples[window - 1 :], mean, color="black", linewidth=1.2, label=f"mean of {window}")
        pruned = sampled and sampled[0].rungs
        axes.set(xlabel="sample", ylabel=f"reward at step {pruned[0][0]}" if pruned else "reward")
        axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        _legend(axes)


@_chart
def fronts(figure: Figure, found: Findings) -> None:
    boards, limits = {stage.title: board for stage in found.stages if (board := found.boards[stage.name])}, found.limits
    for axes, (title, board) in zip(figure.subplots(1, len(boards), squeeze=False)[0], boards.items()):
        scale = 100 if board[0].aps else 1
        place = {
            standing.architecture: (limits.cost(standing.architecture)["latency"], scale * standing.merit)
            for standing in board
        }
        # Halving drops designs early, and their AP does not compare with that of the others.
        steps = board[0].record.steps
        even = [standing for standing in board if standing.record.steps == steps]
        dropped = [place[standing.architecture] for standing in board if standing.record.steps != steps]
        _dots(axes, [place[standing.architecture] for standing in even], color=GREY)
        _dots(axes, dropped, color=GREY, fillstyle="none", label="trained for less")
        best = [place[standing.architecture] for standing in reversed(front(even, limits))]
        axes.step(*zip(*best), "o-", where="post", color=BLUE, markersize=4, label="front")
        for standing in board:
            if standing.name in BUILT_IN:
                axes.plot(
                    *place[standing.architecture],
                    "D",
                    color=BASELINES[standing.name],
                    markersize=5,
                    label=standing.name,
                )
        if limits.latency <= max(latency for latency, _ in place.values()):
            axes.axvline(limits.latency, color="black", linestyle=":", linewidth=1, label="limit")
        axes.set(title=title, xlabel="ms", ylabel="AP, points" if board[0].aps else "reward")
        _legend(axes)


@_chart
def training_curves(figure: Figure, history: Sequence[dict[str, Any]]) -> None:
    losses, accuracy = figure.subplots(1, 2)
    epochs = [entry["epoch"] for entry in history]
    for term in history[0]["losses"]:
        losses.plot(epochs, [entry["losses"][term] for entry in history], "o-", markersize=3.5, label=term)
    for metric in (key for key in (*FIGURES, "AP50") if key in history[0]):
        accuracy.plot(epochs, [100 * entry[metric] for entry in history], "o-", markersize=3.5, label=metric)
    for axes, title in ((losses, "Training loss"), (accuracy, "Validation, points")):
        axes.set(title=title, xlabel="epoch", ylim=(0, 1.05 * axes.dataLim.ymax or 1))
        _legend(axes)
