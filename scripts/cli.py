"""The nasfcos command. Each subcommand is a module with `configure`, `execute` and `show`."""

import argparse
import json
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from nasfcos.common.errors import MissingStep, UserError, is_out_of_memory
from nasfcos.common.files import escape_what_stdout_cannot_encode
from nasfcos.common.machine import keep_freed_memory
from nasfcos.common.process import yield_idle_threads
from nasfcos.scripts.options import DEFAULT_RUN, given_settings
from nasfcos.scripts.output import showing_messages

COMMANDS = {
    "auto": "auto",
    "check": "check",
    "cache": "cache_features",
    "search": "run_search",
    "genotype": "export_genotype",
    "score": "score",
    "describe": "describe",
    "train": "train",
    "eval": "evaluate",
    "compare": "compare",
    "predict": "predict",
    "report": "report",
    "export": "export",
    "frames": "frames",
}
USER_ERROR, INTERRUPTED = 2, 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("nasfcos", description="Architecture search for object detectors.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, module_name in COMMANDS.items():
        module = import_module(f"nasfcos.scripts.{module_name}")
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog="Any setting can follow as key=value, for example proxy.steps=100.",
            allow_abbrev=False,
        )
        module.configure(command)
        command.add_argument("--json", action="store_true", help="print only JSON on standard output")
        command.set_defaults(command=module)
    return parser


def _hint(args: argparse.Namespace, command: str) -> str:
    """The command to run next, as it has to be typed."""
    run = [] if getattr(args, "run", DEFAULT_RUN) == DEFAULT_RUN else ["--run", args.run]
    return command and "\nNext: " + shlex.join(["nasfcos", command, *run])


def main(words: Sequence[str] | None = None) -> int:
    args, overrides = build_parser().parse_known_args(words)
    keep_freed_memory()
    yield_idle_threads()
    escape_what_stdout_cannot_encode()
    try:
        with showing_messages(), redirect_stdout(sys.stderr):  # whatever a library prints is not a result
            result = args.command.execute(args, given_settings(args, overrides))
    except (UserError, OSError) as error:
        print(f"nasfcos: {error}{_hint(args, error.step if isinstance(error, MissingStep) else '')}", file=sys.stderr)
        return USER_ERROR
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        print("nasfcos: out of memory. Lower train.batch or train.size; in a search, proxy.batch.", file=sys.stderr)
        return USER_ERROR
    except KeyboardInterrupt:
        print("nasfcos: interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return INTERRUPTED
    if not result:  # under torchrun, the first process reports for all
        return 0
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        args.command.show(result)
        if hint := _hint(args, getattr(args.command, "NEXT", "")):
            print(hint.strip())
    return 0
