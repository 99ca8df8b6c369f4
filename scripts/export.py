"""Write the trained model as one ONNX file, checked against PyTorch on validation images."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from nasfcos.common.units import points
from nasfcos.scripts import options, output

COLUMNS = {"AP": "AP", "AP50": "AP50", "AP_small": "AP small", "recall50_small": "recall small"}


def size(text: str) -> int | tuple[int, int]:
    width, by, height = text.lower().partition("x")
    return (options.positive(width), options.positive(height)) if by else options.positive(text)


def drop(text: str) -> float:
    if not 0 <= float(text) <= 100:
        raise ArgumentTypeError(f"{text!r} is not from 0 to 100")
    return float(text)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: the run's model.onnx")
    parser.add_argument("--precision", default="float32", help="float32, float16 or int8; default: %(default)s")
    parser.add_argument("--size", type=size, help="the shorter side, or a fixed WIDTHxHEIGHT; default: as trained")
    parser.add_argument("--fixed", action="store_true", help="fix the input at the data's commonest shape")
    parser.add_argument("--dynamic-batch", action="store_true", help="take any number of images at once")
    parser.add_argument("--winograd", action="store_true", help="make float32 faster in ONNX Runtime on a CPU")
    parser.add_argument("--images", type=options.positive, metavar="N", help="validation images to use; default: all")
    help = "AP points that may be lost; default: 0.1, 0.2 or 1, by precision"
    parser.add_argument("--max-drop", type=drop, metavar="POINTS", help=help)
    options.add(parser, "model", "data", "run", "compute")


def execute(args: Namespace, given: options.Json) -> options.Json:
    names = "model", "output", "precision", "size", "fixed", "images", "max_drop", "dynamic_batch", "winograd"
    return options.experiment(args, given).export(**{name: getattr(args, name) for name in names}).to_json()


def show(result: options.Json) -> None:
    columns = output.with_own_figure(COLUMNS, result["rows"][0])
    cells = [
        [
            "{runtime} {precision}".format_map(row),
            row["size"],
            *(points(row[key]) for key in columns),
            f"{row['latency_ms']:.1f}",
        ]
        for row in result["rows"]
    ]
    output.show_table(f"{result['images']} validation images", ["", "size", *columns.values(), "ms"], cells)
    width, height = result["timed_image"]
    print(f"Times are for a {width}x{height} image on {result['threads']} thread(s), with pre- and post-processing.")
    print("The model is {model} ({megabytes:.1f} MB).".format_map(result))
