"""Exceptions for mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Names the cause and the way out. Commands print it without a traceback and exit with 2."""


class InvalidValue(UserError, ValueError):
    """A setting, a name or an argument that cannot be used."""


class WrongKind(InvalidValue):
    """A reader where a detector is needed, or the other way round."""


class MissingStep(UserError):
    """A step needs the result of an earlier one."""

    def __init__(self, message: str, step: str = "") -> None:
        super().__init__(message)
        self.step = step  # the command, and the method of `Experiment`, that makes it


class MissingWeights(UserError):
    """A published model's weights can be neither found nor downloaded."""


class RunBusy(UserError):
    """Another process is writing the run."""


class Diverged(UserError):
    """A training's loss or weights are no longer finite."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InvalidValue:
    """The error for a mistyped name, with the nearest valid one."""
    names = list(valid)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(names)}." if len(names) <= 20 else ""
    return InvalidValue(f"Unknown {kind} {name!r}.{hint}{listing}")


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's allocators, the CUDA driver and cuBLAS each say it in their own words."""
    signs = "out of memory", "can't allocate memory", "ALLOC_FAILED"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def check_format(where: object, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise UserError(f"{where} has format {found}; this release reads up to {newest}. Upgrade nasfcos.")
