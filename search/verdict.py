"""Whether the search paid: the result's gain over each baseline, and how sure that is."""

from collections.abc import Sequence
from typing import Any

from ..space import BUILT_IN
from .limits import Limits
from .ranking import Entry

CONFIDENCE = 0.95


def _gains(winner: Entry, baselines: dict[str, Entry], finalists: Sequence[Entry]) -> dict[str, dict[str, Any]]:
    """Intervals from the seeds' variance, pooled over designs, and widened for having picked the best of several."""
    from scipy.special import stdtrit

    freedom = sum(len(entry.aps) - 1 for entry in finalists)
    squares = sum((ap - entry.merit) ** 2 for entry in finalists for ap in entry.aps)
    rivals = max(1, len(finalists) - len(baselines))
    spread = freedom and stdtrit(freedom, 1 - (1 - CONFIDENCE) / 2 / rivals) * (squares / freedom) ** 0.5
    return {
        name: {
            "gain": winner.merit - entry.merit,
            "margin": float(spread * (1 / len(winner.aps) + 1 / len(entry.aps)) ** 0.5) if freedom else None,
        }
        for name, entry in baselines.items()
        if entry is not winner
    }


def _phrase(name: str, gain: float, margin: float | None) -> str:
    return f"{100 * gain:+.1f}{'' if margin is None else f' ± {100 * margin:.1f}'} points against {name}"


def verdict(finalists: Sequence[Entry], limits: Limits) -> dict[str, Any] | None:
    """None until both baselines and a design within the limits have been through the finals."""
    baselines = {name: entry for name, known in BUILT_IN.items() for entry in finalists if entry.genotype == known}
    winner = next((entry for entry in finalists if limits.allows(entry.genotype)), None)
    if winner is None or len(baselines) < len(BUILT_IN):
        return None
    gains = _gains(winner, baselines, finalists)
    proven = {name for name, g in gains.items() if g["margin"] is not None and g["gain"] > g["margin"]}
    rivals = [name for name in gains if limits.allows(BUILT_IN[name]) or gains[name]["gain"] > 0]
    if winner.genotype in BUILT_IN.values():
        outcome, headline = "baseline", f"No searched design beat {winner.name}, which is therefore the result."
    elif proven == gains.keys():
        outcome, headline = "better", "The searched design beats both baselines."
    elif len(rivals) == len(gains):
        unsure = " and ".join(name for name in gains if name not in proven)
        outcome, headline = "unproven", f"The searched design leads, but its gain over {unsure} could be chance."
    else:
        ahead = " and ".join(name for name in gains if name not in rivals)
        outcome, headline = "limited", f"The searched design is the best within the limits; {ahead} scored higher."
    figures = "; ".join(_phrase(name, **gain) for name, gain in gains.items())
    return {
        "outcome": outcome,
        "headline": headline,
        "detail": f"AP {100 * winner.merit:.1f} after {winner.record.steps} steps on frozen features: {figures}.",
        "winner": winner.name,
        "ap": winner.merit,
        "seeds": len(winner.aps),
        "gains": gains,
    }
