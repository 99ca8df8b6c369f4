"""Search pyramids, then heads, and write genotype.json. Run again, it resumes or extends."""

import sys
from argparse import ArgumentParser, Namespace

try:
    from nasfcos.scripts import cli, options
except ModuleNotFoundError:
    sys.exit("nasfcos is not installed in this Python. In the checkout, run: pip install -e .")

TITLES = {"fpn": "Pyramids, under the FCOS head", "head": "Heads, on the best pyramid"}


def configure(parser: ArgumentParser) -> None:
    limit = parser.add_mutually_exclusive_group()
    limit.add_argument("--trials", type=options.positive, metavar="N", help="candidates to sample in all")
    limit.add_argument("--budget", type=options.duration, metavar="TIME", help="time to search in all, such as 30m")
    parser.add_argument("--stage", choices=TITLES, help="run only this stage")
    options.add_workers(parser)
    options.add_data(parser)
    options.add_run(parser)
    options.add_compute(parser)


def execute(args: Namespace, given: options.Json) -> options.Json:
    from nasfcos.settings.clock import process_start
    from nasfcos.space import STAGES
    from nasfcos.workflow.searching import search

    stages = [args.stage] if args.stage else STAGES
    return search(args.run, given, args.trials, args.budget, stages, args.workers, args.address, process_start())


def show(result: options.Json) -> None:
    from nasfcos.settings.console import show_table

    for stage, rows in result["leaderboard"].items():
        if rows:
            table = [
                [row["rank"], row["name"] or f"trial {row['trial']}"]
                + [f"{value:.4f}" for value in (row["reward"], *row["losses"].values())]
                for row in rows
            ]
            show_table(TITLES[stage], ["rank", "design", "reward", *rows[0]["losses"]], table)
    print(
        f"{result['trials']} trials ({result['failed']} failed) in {result['seconds'] / 60:.1f} min, "
        f"{result['trials_a_minute']:.1f} a minute. The best is in {result['genotype']}. Next: nasfcos train"
    )


if __name__ == "__main__":
    sys.exit(cli.main(["search", *sys.argv[1:]]))
