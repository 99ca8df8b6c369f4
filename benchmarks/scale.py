"""Prints the CPU time and peak memory of jobs at one size and at ten times that."""

import argparse
import json
import sys
import time
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from harness import blotches, hardware, timed_json, uniform_design

from nasfcos.cache.extract import backbone_rows
from nasfcos.cache.store import write_cache
from nasfcos.search.journal import Journal
from nasfcos.settings.layers import build_settings, parse_overrides, read_layer, write_settings
from nasfcos.settings.run import Run
from nasfcos.space import PYRAMIDS, Architecture
from nasfcos.workflow import Experiment

CHEAP = ("preset=demo", "device=cpu", "backbone.name=resnet18.a1_in1k", "cache.size=64")
# A process starts with the peak memory of its parent, so a small one stands between this script and the command.
METER = """
import json, resource, subprocess, sys
if limit := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
done = subprocess.run([sys.executable, *sys.argv[2:]], capture_output=True, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([done.returncode, done.stdout, done.stderr, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024]))
"""


class Usage(NamedTuple):
    status: int
    out: str
    err: str
    seconds: float
    peak: int  # bytes, on Linux

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s of CPU, {self.peak / 1e6:.0f} MB"


def metered(*words: object, memory: int = 0) -> Usage:
    """Run Python with these arguments, and with at most `memory` bytes to allocate."""
    return Usage(*timed_json("-c", METER, memory, *words)[0])


def command(*words: object, memory: int = 0) -> tuple[Any, Usage]:
    usage = metered("-m", "nasfcos.scripts", *words, "--json", memory=memory)
    if usage.status:
        sys.exit(usage.err)
    return json.loads(usage.out), usage


def checking(args: argparse.Namespace, folder: Path) -> None:
    for count in args.images, 10 * args.images:
        print(f"check, {count} images: {command('check', '--data', blotches(folder, count))[1]}")


def caching(args: argparse.Namespace, folder: Path) -> None:
    for count in args.images, 10 * args.images:
        result, usage = command("cache", "--run", folder / f"run-{count}", "--data", blotches(folder, count), *CHEAP)
        print(f"cache, {count} images: {usage}, for a file of {result['bytes'] / 1e6:.0f} MB")


def reopening(args: argparse.Namespace, folder: Path) -> None:
    data = blotches(folder, count := 12, (4000, 3000))
    size = sum(path.stat().st_size for path in data.iterdir()) / count
    for turn in "first", "later":
        start = time.process_time()
        Experiment(folder / "reopened", data, {"preset": "cpu"}).context.open()
        each = (time.process_time() - start) / count
        print(f"a run's {turn} command, a 12-megapixel JPEG of {size / 1e6:.1f} MB: {each * 1e3:.1f} ms of CPU")


def streaming(args: argparse.Namespace, folder: Path) -> None:
    """A cache larger than the memory allowed. Its rows repeat the features of a few images, to spare the backbone."""
    run, memory = Run(folder / "streamed"), int(args.memory * 1e9)
    given = parse_overrides([*CHEAP, "cache.size=256", "cache.val_images=16", "proxy.steps=8", "proxy.batch=8"])
    context = Experiment(run.folder, blotches(folder, 10 * args.images), given).context
    settings, dataset = context.open()
    header = context.extraction(settings).header
    maps, truth = next(backbone_rows(dataset.splits["train"][:7], header, settings, torch.device("cpu")))
    rows = [([x[[n]] for x in maps], [truth[n]]) for n in range(7)]
    write_cache(run.features, header, (rows[number % len(rows)] for number in range(header.images)))
    write_settings(run.settings, settings)
    print(f"a cache of {run.features.stat().st_size / 1e9:.1f} GB")
    whole = metered("-c", "import sys; open(sys.argv[1], 'rb').read()", run.features, memory=memory)
    print(f"reading it whole within {args.memory} GB: {whole.err.splitlines()[-1] if whole.status else 'it fits'}")
    (genotypes := folder / "genotypes.json").write_text(json.dumps({name: name for name in ("fcos", "nas-fcos")}))
    for limit, title in (0, "no limit"), (memory, f"within {args.memory} GB"):
        words = "--run", run.folder, "--stage", "fpn", "--genotypes", genotypes, "--workers", 1, "--device", "cpu"
        result, usage = command("score", *words, memory=limit)
        print(f"score, {title}: rewards {[trial['reward'] for trial in result['trials']]}, {usage}")


def short_search(run: Run, data: Path) -> tuple[object, ...]:
    """The command for a search whose trials take next to no time. It wants their number after it."""
    tiny = "proxy.steps=5", "train.size=64", "search.runtime=torch", "search.round=16", "search.screen=8"
    return "search", "--run", run.folder, "--data", data, *CHEAP, *tiny, "--stage", "fpn", "--workers", 1, "--trials"


def lengthen_journal(run: Run, count: int) -> None:
    """Made-up trials after a real search's first ones. Resuming replays the controller, and then runs one more."""
    base, random = Architecture.of(build_settings(read_layer(run.settings))), np.random.default_rng(0)
    records = Journal(run.journal, base).records
    baselines, model = [record for record in records if record.sample is None], records[-1]
    made_up = (
        replace(
            model,
            trial=n + len(baselines),
            sample=n,
            architecture=uniform_design(random, base, [PYRAMIDS]),
            reward=reward,
            clock=n + 9,
        )
        for n, reward in enumerate(random.normal(-2, 0.1, count).tolist())
    )
    run.journal.write_text("".join(json.dumps(record.to_json(base)) + "\n" for record in chain(baselines, made_up)))


def journals(args: argparse.Namespace, folder: Path) -> None:
    search = short_search(run := Run(folder / "journal"), blotches(folder, 100))
    command(*search, 1)
    for count in args.trials, 10 * args.trials:
        lengthen_journal(run, count)
        print(f"resume, {count} trials: {command(*search, count + 1)[1]}")
        usage = command("report", "--run", run.folder)[1]
        print(f"report, {count} trials: {usage}, for a page of {run.report.stat().st_size / 1e6:.1f} MB", flush=True)


PARTS = {part.__name__: part for part in (checking, caching, reopening, streaming, journals)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--images", type=int, default=2000, help="in the smaller job")
    parser.add_argument("--trials", type=int, default=3000, help="in the shorter journal")
    parser.add_argument("--memory", type=float, default=2, help="GB that `score` may allocate while streaming")
    args = parser.parse_args()
    print(hardware("cpu"))
    with TemporaryDirectory() as folder:
        for name in args.only:
            PARTS[name](args, Path(folder))


if __name__ == "__main__":
    main()
