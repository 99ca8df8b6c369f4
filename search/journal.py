"""trials.jsonl: the only record of a search. It is appended to, and replayed to resume."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import UserError, check_format
from ..common.garbage import uncollected
from ..space import Architecture, to_genotype
from ..space.genotype import parse_architecture

FORMAT = 2
MAX_BYTES = 5 * 10**8  # about 400,000 trials


class FinalsPlan(NamedTuple):
    """What a round of finals was planned to be."""

    steps: int
    seeds: int
    designs: int


@dataclass(frozen=True)
class Record:
    trial: int
    stage: str
    name: str | None  # a baseline's or a finalist's
    sample: int | None  # a candidate's place in its controller's sequence
    architecture: Architecture
    status: str
    steps: int
    reward: float | None
    losses: dict[str, float] | None
    seconds: float
    clock: float  # the search's seconds so far, over all its runs
    # Format 1 ends here.
    seed: int | None = None
    rate: float = 1
    ap: float | None = None
    rungs: Sequence[tuple[int, float]] = ()  # steps, and the reward there
    cost: dict[str, float] | None = None
    budget: float | None = None  # of the command that ran it
    finals: FinalsPlan | None = None  # only in the finals

    def to_json(self, base: Architecture) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name not in ("architecture", "finals")}
        return {"format": FORMAT, **values, "field": self.finals, "genotype": to_genotype(self.architecture, base)}


def _parse(line: bytes, base: Architecture, where: str) -> Record:
    try:
        values = json.loads(line)
        check_format(where, values.pop("format"), FORMAT)
        finals = (stored := values.pop("field", None)) and FinalsPlan(*stored)
        architecture = parse_architecture(values.pop("genotype"), base, where)
        return Record(**values | {"architecture": architecture, "finals": finals})
    except ValueError, KeyError, TypeError, AttributeError:
        raise UserError(f"{where} is damaged. Delete that line, and its trial will be run again.") from None


class Journal:
    def __init__(self, path: Path, base: Architecture) -> None:
        self.path, self.base = path, base
        if path.exists() and path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB. Search in another run.")
        # Whatever follows the last newline was torn by a kill or a full disk.
        whole, newline, _ = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self._end = len(whole + newline)
        lines = enumerate(whole.splitlines(), 1)
        with uncollected():
            self.records = [_parse(line, base, f"{path}, line {number},") for number, line in lines if line.strip()]

    def append(self, record: Record) -> None:
        with self.path.open("ab") as file:
            file.truncate(self._end)
            written = file.write(json.dumps(record.to_json(self.base)).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self._end += written
        self.records.append(record)
