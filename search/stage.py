"""What the driver and the report ask of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..settings.schema import SearchSettings
from ..space import Architecture
from .journal import Record
from .limits import Limits
from .ranking import Standing

if TYPE_CHECKING:
    from .bench import Bench
    from .quota import Allowance


class Stage(ABC):
    name: str  # in the journal
    title: str
    samples = False  # whether its trials count towards a search's number of them

    @abstractmethod
    def share(self, settings: SearchSettings) -> float:
        """Of a budget, or of the trials, relative to the other stages'."""

    @abstractmethod
    def run(self, bench: Bench, allowance: Allowance) -> None: ...

    @abstractmethod
    def leaderboard(self, records: Sequence[Record], limits: Limits) -> list[Standing]:
        """Best first, whether or not they fit the limits."""

    def deliverable(self, architecture: Architecture, limits: Limits) -> Architecture:
        """What a design of its leaderboard would be as the search's result."""
        return architecture

    def verdict(self, board: Sequence[Standing], limits: Limits) -> dict[str, Any] | None:
        """What its leaderboard says of the result, if it compares by AP."""
        return None
