"""Runs the stages of a search in turn. The same call resumes it, and larger totals extend it."""

from collections.abc import Sequence

from ..common.errors import UserError
from .bench import Bench
from .findings import Findings
from .quota import Allowance
from .stage import Stage


def run_stages(bench: Bench, chosen: Sequence[Stage], trials: int) -> Findings:
    """After each stage, genotype.json holds the best design so far."""
    if not bench.costs.is_the_runs:  # another table lacks the parts of some designs
        bench.costs.prepare(record.architecture for record in bench.records)
    for stage in chosen:
        bench.write_costs()
        stage.run(bench, Allowance(bench, stage, chosen, trials))
        bench.write_costs()
        found = Findings(bench.stages, bench.records, bench.limits)
        if not found.boards[stage.name] and any(record.stage == stage.name for record in bench.records):
            raise UserError(
                "Every trial diverged or ran out of memory. Search in another run with a lower proxy.lr or proxy.batch."
            )
        if not found.result:
            raise UserError("No design that was tried fits the limits. Search with more trials or a longer budget.")
        found.write_genotype(bench.run.genotype, found.result, bench.settings)
    return found
