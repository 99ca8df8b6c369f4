"""From truth.py's results: how well each proxy ranks the trained designs, and a plot of AP against latency."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter
from scipy.stats import kendalltau

from nasfcos.search.halving import promise

Table = dict[str, dict[str, Any]]


def tables(path: Path) -> dict[str, Table]:
    """The finished designs of each dataset, budget and machine."""
    found: dict[str, Table] = defaultdict(lambda: defaultdict(lambda: {"APs": []}))
    for line in map(json.loads, path.read_text().splitlines()):
        setting, _, name = line["name"].partition(": ")
        row = found[f"{setting}; {line['machine']}"][name.rpartition(", ")[0]]
        row["APs"] += [100 * line["AP"]] if "AP" in line else []
        row |= {key: line[key] for key in ("ms", "proxies") if line.get(key)}
    return {title: {name: row for name, row in rows.items() if "proxies" in row} for title, rows in found.items()}


def plot(found: dict[str, Table], path: Path) -> None:
    figure = Figure((7, 3.6 * len(found)), layout="constrained")
    for axes, (title, table) in zip(figure.subplots(len(found), squeeze=False).flat, found.items()):
        for rank, (name, row) in enumerate(sorted(table.items(), key=lambda item: min(item[1]["APs"]))):
            axes.plot([row["ms"]] * len(row["APs"]), row["APs"], "o-", color="C0")
            offset = 6, -9 if rank % 2 else 1  # so that neighbours' names do not overlap
            label = name.replace(", 256 px", ",\n256 px")  # the longest names, which would cross other points
            axes.annotate(label, (row["ms"], min(row["APs"])), offset, textcoords="offset points", size=9)
        axes.margins(y=0.1)
        axes.set(title=title.partition(";")[0], xlabel="Latency, ms", ylabel="Validation AP", xscale="log")
        axes.set_xticks([12, 25, 50, 100, 200, 400, 800, 1600], minor=False)
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.set_xlim(min(row["ms"] for row in table.values()) / 1.2, max(row["ms"] for row in table.values()) * 3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results") / "truth.jsonl")
    parser.add_argument("--plot", type=Path, help="an image file to write")
    args = parser.parse_args()
    found = {title: table for title, table in tables(args.results).items() if len(table) > 2}
    for title, table in found.items():
        print(f"{title}; {len(table)} designs")
        rows = list(table.values())
        for proxy in rows[0]["proxies"]:
            merits = [[row["proxies"][proxy] for row in rows]]
            if proxy.startswith("AP"):  # its power was fitted to designs 0 to 5, 7 and 9 on `traffic`
                merits.append([promise(row["proxies"][proxy], row["ms"]) for row in rows])
            taus = (f"{kendalltau(each, [fmean(row['APs']) for row in rows])[0]:.2f}" for each in merits)
            print(f"  {proxy}: tau {', and allowing for latency '.join(taus)}")
    if args.plot:
        plot(found, args.plot)


if __name__ == "__main__":
    main()
