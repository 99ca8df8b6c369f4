"""What a search found, from its journal alone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..search.journal import Journal, Record
from ..search.ranking import leaderboard, write_genotype
from ..settings.errors import UserError
from ..settings.layers import Layer, build_settings
from ..settings.run import Run
from ..space import BUILT_IN, Stage
from .opening import stored_layer

SHOWN = 5


def _rows(ranking: Sequence[Record]) -> list[dict[str, Any]]:
    """The best few, and the baselines wherever they came."""
    return [{"rank": rank, **r.to_json()} for rank, r in enumerate(ranking, 1) if rank <= SHOWN or r.name in BUILT_IN]


def search_results(run: Run, records: Sequence[Record]) -> dict[str, Any]:
    seconds = max(record.clock for record in records)
    return {
        "genotype": str(run.genotype),
        "trials": len(records),
        "failed": sum(record.reward is None for record in records),
        "seconds": seconds,
        "trials_a_minute": 60 * len(records) / seconds,
        "leaderboard": {stage: _rows(ranking) for stage, ranking in leaderboard(records).items()},
    }


def export_genotype(run: Run, given: Layer, path: Path, rank: int = 1, stage: Stage | None = None) -> dict[str, Any]:
    """Ranks are those of the leaderboard: among heads on the best pyramid or, for the FPN stage, among pyramids."""
    board = leaderboard(Journal(run.journal).records)
    ranking = board[stage] if stage else board["head"] or board["fpn"]
    if not ranking:
        raise UserError(f"{run.folder} has no finished trial to export. Run `nasfcos search` first.")
    if rank > len(ranking):
        raise UserError(f"There is no rank {rank}: the run has ranks 1 to {len(ranking)}.")
    write_genotype(path, ranking[rank - 1], build_settings(stored_layer(run.settings), given))
    return {"path": str(path), "rank": rank, **ranking[rank - 1].to_json()}
