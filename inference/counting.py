"""What tracks amount to: MOT text files, objects by class, and crossings of lines by direction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..common.errors import InvalidValue
from ..common.outputs import Outputs
from ..tasks.text.decoding import Ballot
from .frame import Frame
from .pipeline import Writer
from .tables import Table, moment, table
from .tracking import patience
from .writers import described

CROSSINGS = "crossings.csv"
COLUMNS = "file", "line", "track", "class", "direction", "frame", "seconds"
MARGIN = 0.1  # of a box's shorter side, by which its centre must clear a line: that of a parked car trembles


class Line(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def of(cls, numbers: str | Sequence[float]) -> Line:
        try:
            line = cls(*map(float, numbers.split(",") if isinstance(numbers, str) else numbers))
            if np.isfinite(line).all() and line[:2] != line[2:]:
                return line
        except TypeError, ValueError:
            pass
        raise InvalidValue(f"A line is two different points in the frame's pixels, as X1,Y1,X2,Y2, not {numbers!r}.")

    def place(self, point: np.ndarray) -> tuple[float, float]:
        """How far along it a point lies, from 0 to 1 between its ends, and how many pixels to its side."""
        (across, down), (x, y) = np.subtract(self[2:], self[:2]), point - self[:2]
        length = np.hypot(across, down)
        return (x * across + y * down) / length**2, (y * across - x * down) / length

    def direction(self, side: float) -> str:
        """Of a movement that ends on this side, as the picture shows it."""
        across, down = np.subtract(self[2:], self[:2]) * np.sign(side)
        return ("down" if across > 0 else "up") if abs(across) >= abs(down) else ("left" if down > 0 else "right")


@dataclass
class Passage:
    """One object's way through the picture."""

    first: dict[str, Any]  # when it was first seen
    seen: int = 0  # the frame's number
    ballot: Ballot = field(default_factory=Ballot)
    colours: Counter[str | None] = field(default_factory=Counter)
    votes: Counter[int] = field(default_factory=Counter)  # the sum of its scores for each class
    places: dict[int, tuple[float, float]] = field(default_factory=dict)  # where it last was clear of each line
    crossings: list[dict[str, Any]] = field(default_factory=list)


class Counts:
    """A track counts once, under the class that it was given most. Its rows are written when it has ended."""

    def __init__(
        self, outputs: Outputs, classes: Sequence[str], lines: Sequence[Line], passages: Table | None = None
    ) -> None:
        """With a reader, each track also gets a row among the `passages`."""
        self.outputs, self.classes, self.lines, self.passages = outputs, classes, lines, passages
        self.texts: list[dict[str, Any]] = []
        self.tracks, self.crossings = Counter[str](), [dict[str, Counter[str]]() for _ in lines]
        self._passages: dict[int, Passage] = {}

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        with ExitStack() as stack:
            if self.lines:
                columns = (*COLUMNS, "text") if self.passages else COLUMNS
                self._table = stack.enter_context(table(self.outputs, CROSSINGS, columns))
            self._sequence: Any = None
            self._mot = stack.enter_context(ExitStack())
            yield self._write
            self._end(list(self._passages))

    def _write(self, frame: Frame) -> None:
        assert frame.tracks is not None
        if frame.sequence() != self._sequence:
            self._begin(frame)
        found = frame.found.take(frame.tracks > 0)
        for row, (track, box, score, label) in enumerate(zip(frame.tracks[frame.tracks > 0].tolist(), *found)):
            sides = ",".join(f"{side:.2f}" for side in (*box[:2] + 1, *box[2:] - box[:2]))  # MOT counts from 1
            print(frame.number + 1, track, sides, f"{score:.4f},-1,-1,-1", sep=",", file=self._file)
            passage = self._passages.setdefault(track, Passage(moment(frame)))
            passage.seen, passage.votes[int(label)] = frame.number, passage.votes[int(label)] + score
            self._cross(passage, box, frame)
            if found.readings is not None:
                text, text_score, colour = found.readings[row]
                passage.ballot.add(text, text_score)
                passage.colours[colour] += text_score
        self._end([track for track, each in self._passages.items() if frame.number - each.seen > patience(frame.clip)])

    def _begin(self, frame: Frame) -> None:
        self._end(list(self._passages))
        self._mot.close()
        self._sequence = frame.sequence()
        partial = self._mot.enter_context(
            self.outputs.writing(f"{frame.clip.name}.tracks.txt" if frame.clip else "tracks.txt")
        )
        self._file = self._mot.enter_context(partial.open("w"))

    def _cross(self, passage: Passage, box: np.ndarray, frame: Frame) -> None:
        for index, line in enumerate(self.lines):
            along, side = line.place((box[:2] + box[2:]) / 2)
            if abs(side) <= MARGIN * min(box[2:] - box[:2]):
                continue
            was_along, was_side = passage.places.get(index, (along, side))
            passage.places[index] = along, side
            if side * was_side < 0 and 0 <= was_along + (along - was_along) * was_side / (was_side - side) <= 1:
                passage.crossings.append(moment(frame) | {"line": index + 1, "direction": line.direction(side)})

    def _end(self, tracks: Sequence[int]) -> None:
        for track in tracks:
            passage = self._passages.pop(track)
            self.tracks[name := self.classes[passage.votes.most_common(1)[0][0]]] += 1
            about = {"track": track, "class": name}
            if self.passages:
                about |= described(*passage.ballot.result(), passage.colours.most_common(1)[0][0])
                self.texts.append(passage.first | about)
                self.passages(self.texts[-1])
            for row in passage.crossings:
                self.crossings[row["line"] - 1].setdefault(row["direction"], Counter())[name] += 1
                self._table(row | about)

    def summary(self) -> dict[str, Any]:
        crossings = [{"line": list(line), "directions": counts} for line, counts in zip(self.lines, self.crossings)]
        more: dict[str, Any] = {"crossings_file": str(self.outputs.path_of(CROSSINGS))} if self.lines else {}
        more |= {"texts": self.texts} if self.passages else {}
        return {"tracks": dict(self.tracks), "crossings": crossings} | more
