"""Validation AP of one of truth.py's designs under changes to the training recipe, each for the same time. It resumes.

Pin it to one core. The unchanged recipe's figures are truth.py's.
"""

import argparse
from functools import partial
from pathlib import Path

from harness import kept
from truth import DESIGNS, trained


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="+", help="each is settings with spaces between, such as 'head.reach=1'")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the trainings")
    parser.add_argument("--design", choices=DESIGNS, default="full")
    parser.add_argument("--budget", default="10m")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "recipes.jsonl")
    args = parser.parse_args()
    for change in args.changes:
        name = f"{args.data.name}, {args.budget}: {args.design}, seed {args.seed}, {change}"
        work = partial(trained, args, args.runs / name, DESIGNS[args.design], args.seed, *change.split())
        print(kept(args.results, name, work))


if __name__ == "__main__":
    main()
