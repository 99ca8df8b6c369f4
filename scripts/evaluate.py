"""Measure a model's COCO AP, or a reader's accuracy, and draw its errors."""

from argparse import ArgumentParser, Namespace

from nasfcos.common.units import points
from nasfcos.scripts import options, output

COLUMNS = {"AP": "AP", "AP50": "AP50", "AP75": "AP75", "AP_small": "small", "AP_medium": "medium", "AP_large": "large"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--split", help="train, val or test; default: test, where the data has one")
    parser.add_argument("--no-pictures", action="store_true", help="write the JSON files only")
    options.add(parser, "model", "reader", "data", "run", "compute")


def execute(args: Namespace, given: options.Json) -> options.Json:
    return options.experiment(args, given).evaluate(args.split, args.model, not args.no_pictures, args.reader).to_json()


def show(result: options.Json) -> None:
    if "AP" in result:
        _show_detections(result)
    if confusions := result.get("confusions"):
        rows = [[row["label"] or "(nothing)", row["read"] or "(nothing)", row["count"]] for row in confusions]
        output.show_table("The commonest confusions", ["label", "read as", "times"], rows)
    print(output.summary(result))
    if counts := ", ".join(f"{kind} {count}" for kind, count in result.get("label_errors", {}).items()):
        print(f"Labels to look at, likeliest errors first, are in label_errors.json: {counts}.")
    print(f"The files are in {result['folder']}.")


def _show_detections(result: options.Json) -> None:
    rows = [(f"all {result['images']} images", result)]
    if crowded := result["crowded"]:
        rows.append((f"{crowded['images']} crowded", crowded))
    rows += [(f"  {name}", metrics) for name, metrics in result["by_class"].items()]
    rows += [(f"  {name}", each) for name, each in result.get("by_stuff", {}).items() if each["PQ"] is not None]
    columns = output.with_own_figure(COLUMNS | {"AR_small": "AR small"}, result)
    cells = [[name, *(points(row.get(key)) for key in columns)] for name, row in rows]
    output.show_table(f"The {result['split']} split", ["", *columns.values()], cells)
