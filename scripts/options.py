"""Options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nasfcos.common.clock import parse_duration, process_start
from nasfcos.common.errors import UserError

if TYPE_CHECKING:
    from nasfcos.workflow import Experiment

Json = dict[str, Any]
DEFAULT_RUN = "runs/default"
SETTING_OF = {
    "data": "data.path",
    "task": "task",
    "device": "device",
    "preset": "preset",
    "seed": "seed",
    "backbone": "backbone.name",
    "max_latency": "search.max_latency",
    "max_flops": "search.max_flops",
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except UserError as error:
        raise ArgumentTypeError(str(error)) from None


TASK = {"--task": {"help": "boxes, masks, keypoints, panoptic or text; default: the run's or the model's, else boxes"}}
# The groups of options that several commands share.
GROUPS: dict[str, Json] = {
    "run": {"--run": {"default": DEFAULT_RUN, "metavar": "DIR", "help": "default: %(default)s"}},
    "data": {"--data": {"action": "append", "metavar": "PATH", "help": "labelled images; may be repeated"}} | TASK,
    "task": TASK,
    "compute": {
        "--device": {"help": "cpu, cuda, cuda:1, mps; default: the best present"},
        "--preset": {"help": "demo, cpu, small or paper; default: chosen for the data and device"},
        "--seed": {"type": int},
        "--backbone": {"help": "a timm model's name, or a file of weights"},
    },
    "model": {"--model": {"type": Path, "metavar": "FILE", "help": "default: the run's model.safetensors"}},
    "reader": {"--reader": {"type": Path, "metavar": "MODEL", "help": "also read the text of each detection"}},
    "from": {"--from": {"dest": "from_model", "metavar": "MODEL", "help": "go on from a trained model's weights"}},
    "workers": {
        "--workers": {"type": positive, "metavar": "N", "help": "trials at once; default: as many as fit"},
        "--address": {"help": "an existing Ray cluster"},
    },
    "limits": {
        "--max-latency": {"type": float, "metavar": "MS", "help": "for one image; default: plain FCOS's"},
        "--max-flops": {"type": float, "metavar": "GFLOPS", "help": "for one image, backbone included"},
    },
}


def add(parser: ArgumentParser, *groups: str) -> None:
    for flag, keywords in (option for group in groups for option in GROUPS[group].items()):
        parser.add_argument(flag, **keywords)


def given_settings(args: Namespace, overrides: Sequence[str]) -> Json:
    from nasfcos.settings.layers import parse_overrides

    given = {key: value for option, key in SETTING_OF.items() if (value := getattr(args, option, None)) is not None}
    if Path(given.get("backbone.name", "")).is_file():
        given["backbone.weights"] = given.pop("backbone.name")
    return given | parse_overrides(overrides)


def experiment(args: Namespace, given: Json) -> Experiment:
    from nasfcos.workflow import Experiment

    return Experiment(getattr(args, "run", DEFAULT_RUN), settings=given, started=process_start())
