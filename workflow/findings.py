"""The genotype and report steps. They only read the search's files."""

from pathlib import Path
from typing import Any

from ..common.errors import InvalidValue, MissingStep, UserError, unknown
from ..common.files import read_json
from ..search.findings import Findings
from ..search.limits import Limits
from ..settings.layers import build_settings
from .advice import advice
from .context import Context

LIMITS = "search.max_latency", "search.max_flops", "search.max_slowdown"


def export_genotype(context: Context, path: Path, rank: int, stage: str | None) -> dict[str, Any]:
    """Ranks count the designs within the limits or, with a `stage` and no new limit, its leaderboard's rows."""
    run, settings = context.run, context.stated()
    found = Findings.read(context.stages_for(settings), run, build_settings(context.stored()))
    if not any(found.boards.values()):
        raise MissingStep(f"{run.folder} has no finished trial to export.", "search")
    if stage and stage not in found.boards:
        raise unknown("stage", stage, found.boards)
    limited = any(key in context.given for key in LIMITS)
    found.limits = limits = Limits(settings.search, found.limits.plain, found.limits.costs)
    if not limits.costs and (limited or any(record.cost for record in found.records)):
        raise MissingStep(f"{run.folder} has no costs.json. A search measures the costs again.", "search")
    standings = found.boards[stage] if stage else [*found.within(limits)]
    if not (standings := [each for each in standings if not limited or limits.allows(each.architecture)]):
        times = [limits.cost(each.architecture).get("latency", 0) for board in found.boards.values() for each in board]
        fastest = f" The fastest takes {min(times):.1f} ms." if limited else ""
        raise UserError(f"No such design of {run.folder} is within the limits.{fastest} Search again under them.")
    if not 0 < rank <= len(standings):
        raise InvalidValue(f"There is no rank {rank}: the run has ranks 1 to {len(standings)}.")
    found.write_genotype(path, standings[rank - 1], settings)
    return {"path": str(path), "rank": rank, **found.describe(standings[rank - 1])}


def report(context: Context) -> dict[str, Any]:
    run, settings = context.run, context.stated()
    if not (run.journal.exists() or run.training_history.exists()):
        raise MissingStep(f"{run.folder} has neither trials nor a training.", "auto")
    from ..report.page import write_report  # matplotlib is slow to import

    found = Findings.read(context.stages_for(settings), run, settings)
    history = read_json(run.training_history) if run.training_history.exists() else []
    verdict = write_report(run, settings, found, history, None if run.checkpoint.exists() else advice(run, history))
    return {"path": str(run.report), "verdict": verdict}
