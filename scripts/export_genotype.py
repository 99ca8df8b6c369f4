"""Write another of the run's genotypes to a file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from nasfcos.scripts import options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--rank", type=options.positive, default=1, metavar="K", help="on the leaderboard")
    parser.add_argument("--stage", choices=["fpn", "head"], help="whose leaderboard; default: the last stage's")
    options.add_run(parser)


def execute(args: Namespace, given: options.Json) -> options.Json:
    from nasfcos.workflow.results import export_genotype

    return export_genotype(args.run, given, args.output, args.rank, args.stage)


def show(result: options.Json) -> None:
    print(f"Wrote rank {result['rank']} (trial {result['trial']}, reward {result['reward']:.4f}) to {result['path']}.")
