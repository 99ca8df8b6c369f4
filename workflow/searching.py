"""The cache, search and score steps."""

import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any

from ..cache.features import Extraction
from ..cache.header import read_cache_header
from ..cache.several import Caches
from ..common.errors import unknown
from ..common.log import log, progress
from ..costs.table import read_costs
from ..engine.events import scalars
from ..proxy.jobs import Job, Outcome, pyramid_work
from ..search.bench import Bench
from ..search.driver import run_stages
from ..search.finals import Finals
from ..search.findings import Findings, refuse_strangers_genotype
from ..search.journal import Journal
from ..search.limits import Limits
from ..search.protocol import check_protocol, record_protocol
from ..search.stages import HeadStage, PyramidStage
from ..settings.layers import write_settings
from ..settings.schema import Settings
from ..space import Architecture, parse_genotype, to_genotype
from ..space.genotype import read_named_genotypes
from ..trainer.plan import input_size, shrunk_objects
from ..workers.pool import Pool, open_pool
from .context import Context
from .sizing import preset_for


def _extraction(context: Context, settings: Settings, own: bool = True) -> Extraction:
    """If they are to be the run's `own`, the settings have to suit its trials."""
    extraction, proxy = context.extraction(settings), settings.proxy
    Limits(settings.search, Architecture.of(settings), None)  # which refuses a mistyped operation
    if own:
        check_protocol(context.run, extraction)
    features = settings.backbone.name if settings.search.space != "wide" else "the wide space"
    log.info(
        f"Preset {settings.preset}: {features} at {settings.cache.size} px; a trial is {proxy.steps} "
        f"steps of {proxy.batch} on {len(extraction.train)} images, scored on {len(extraction.val)}."
    )
    for line in shrunk_objects(
        extraction.train, min(settings.cache.size, input_size(settings.train, extraction.train))
    ):
        log.warning(line)
    return extraction


def cache(context: Context) -> dict[str, Any]:
    with context.run.locked():
        settings, _ = context.open()
        path = (extraction := _extraction(context, settings)).ensure(context.run)
        write_settings(context.run.settings, settings)
    return {"path": str(path), "bytes": path.stat().st_size, **asdict(extraction.header)}


def search(
    context: Context,
    trials: int | None,
    budget: float | None,
    stage: str | None,
    workers: int | None,
    address: str | None,
    start: float,
) -> dict[str, Any]:
    """`start` is when the budget began to run, on `time.monotonic`'s scale."""
    from ..costs.profiler import Profiler

    with (run := context.run).locked():
        settings, dataset = context.open(partial(preset_for, budget=budget))
        stages = context.stages_for(settings)
        if stage and stage not in (names := [each.name for each in stages]):
            raise unknown("stage", stage, names)
        refuse_strangers_genotype(run.genotype)
        extraction, images = _extraction(context, settings), dataset.splits["train"]
        base = replace(Architecture.of(settings), size=input_size(settings.train, images))
        _, *typical = median_low((image.width / image.height, image.height, image.width) for image in images)
        task, stored = context.task_for(settings), read_costs(run.costs, base)
        costs = Profiler(base, len(dataset.classes), (typical[0], typical[1]), settings, stored, task)
        if settings.search.space != "wide":
            Limits(settings.search, base, costs).check_possible()
            extraction.ensure(run)
        write_settings(run.settings, settings)
        record_protocol(run, extraction)

        journal = Journal(run.journal, base)
        start -= max((record.clock for record in journal.records), default=0)
        chosen = [
            s for s in stages if (s.name == stage if stage else s.name != Finals.name or settings.search.finalists)
        ]
        with open_pool(run, settings, workers, address) as pool, scalars(run.events / "search") as plot:
            shared = run, settings, task, stages, extraction.header, Caches(run, extraction, base.size)
            bench = Bench(*shared, journal, costs, pool, lambda: time.monotonic() - start, budget, plot)
            found = run_stages(bench, chosen, settings.search.trials if trials is None else trials)
    return {"genotype": str(run.genotype), **found.summary()}


def score(context: Context, stage: str, genotypes: Path, workers: int | None, address: str | None) -> dict[str, Any]:
    """One fresh trial for each genotype. The journal is neither read nor written."""
    run, outcomes = context.run, dict[str, Outcome]()
    if stage not in (names := [PyramidStage.name, HeadStage.name]):
        raise unknown("stage", stage, names)
    with run.locked():
        settings, _ = context.open()
        designs = read_named_genotypes(genotypes, base := Architecture.of(settings))
        extraction, task = _extraction(context, settings, own=False), context.task_for(settings)
        cached = extraction.ensure(run, own=not run.settings.exists()).name
        if not run.settings.exists():
            write_settings(run.settings, settings)
        with open_pool(run, settings, workers, address, len(designs)) as pool:
            if stage == HeadStage.name:
                cached = _some_pyramid(context, extraction, cached, pool)
            else:
                designs = {name: replace(design, head=base.head) for name, design in designs.items()}
            with progress("Scoring") as advance:

                def done(name: str, outcome: Outcome) -> None:
                    outcomes[name] = outcome
                    advance(len(outcomes) / len(designs))

                for name, design in designs.items():
                    job = Job(task, design, cached, settings.proxy.steps, settings.seed)
                    pool.submit(job, partial(done, name))
                pool.drain()
    return {
        "steps": settings.proxy.steps,
        "batch": settings.proxy.batch,
        "size": settings.cache.size,
        "val_images": len(extraction.val),
        "trials": [{"name": name, **outcomes[name].figures()} for name in designs],
    }


def _some_pyramid(context: Context, taps: Extraction, cached: str, pool: Pool) -> str:
    """The run's own if it can serve, so that other seeds and rates are scored on the same levels."""
    path, design = context.run.pyramid, Architecture.of(taps.settings)
    if held := read_cache_header(path):
        design = parse_genotype(to_genotype(design) | {"fpn": held.fpn}, design, str(path))
    elif path.exists():  # damaged, or of an earlier format
        found = Findings.read(context.stages_for(taps.settings), context.run, taps.settings)
        design = HeadStage().base(found.records, found.limits)
    job, header = pyramid_work(context.task_for(taps.settings), design, cached, taps.header, taps.settings)
    if not held or held.source != header.source:
        pool.cache_pyramid(job, header)
    return path.name
