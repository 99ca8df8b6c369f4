"""How a stage chooses its candidates, and what its controller is told."""

from collections import deque
from collections.abc import Callable, Hashable
from functools import lru_cache
from heapq import nlargest
from operator import attrgetter

import numpy as np
from numpy.random import Generator

from ..controller import make_controller
from ..controller.predictor import Predictor, normal_scores
from ..controller.prior import Fixed, make_prior
from ..proxy.jobs import Rung
from ..settings.schema import Settings
from ..space import Architecture, Space
from ..space.graph import Networks, canonical
from .journal import Record
from .pruner import Pruner

Fits = Callable[[Architecture], bool]
MAX_DRAWS = 4096  # without a usable design among them, the space counts as used up
BATCH = 16
MEMORY = 300  # latest results that the predictor is fitted to, at a cost cubic in them
MIN_RESULTS = 3
GENERATION, ELITE = 256, 8  # trials after which the controller starts again; the best designs that it then leans to


def _allowed(space: Space, base: Architecture, excluded: tuple[str, ...]) -> list[list[bool]]:
    return [[option not in excluded for option in options] for options in space.options(base)]


class Plain:
    """REINFORCE or random search as the paper has them: every sample that fits the limits gets a whole trial."""

    span = 1  # asking changes nothing

    def __init__(self, space: Space, base: Architecture, settings: Settings, fits: Fits) -> None:
        self.space, self.base, self.fits, self.size = space, base, fits, settings.search.round
        prior = make_prior(_allowed(space, base, settings.search.exclude))
        self.controller = make_controller(prior, settings.search, settings.seed)
        self._round: list[Record] = []

    def ask(self, rng: Generator) -> Architecture | None:
        samples = (choices for _ in range(MAX_DRAWS // BATCH) for choices in self.controller.ask(rng, BATCH).tolist())
        return next(filter(self.fits, (self.space.with_choices(self.base, choices) for choices in samples)), None)

    def restart(self) -> None:
        """There is nothing to forget."""

    def begin(self, architecture: Architecture) -> None:
        """A design may be drawn again."""

    def rungs(self) -> tuple[Rung, ...]:
        return ()

    def tell(self, record: Record) -> None:
        self._round += [] if record.sample is None else [record]
        if len(self._round) == self.size:
            self.controller.tell(
                [self.space.choices(r.architecture) for r in self._round], [r.reward for r in self._round]
            )
            self._round = []


class Guided:
    """The known designs first. Then, for each round, the predictor's favourites among many samples, with pruning."""

    span = GENERATION

    def __init__(self, space: Space, base: Architecture, settings: Settings, fits: Fits) -> None:
        self.space, self.base, self.fits, self.search, self.seed = space, base, fits, settings.search, settings.seed
        self.pruner = Pruner(settings.proxy.steps, self.search.survivors)
        self._known = [*filter(fits, space.known(base))]
        self._structure = lru_cache(maxsize=2 * MEMORY)(space.structure)
        self._tried = Networks()
        self._results, self._elite = deque[Record](maxlen=MEMORY), list[Record]()
        self.restart()

    def restart(self) -> None:
        """Forget all that came of asking, and begin near the best designs so far."""
        examples = [record.architecture for record in self._elite] or self._known
        allowed = _allowed(self.space, self.base, self.search.exclude)
        self.prior = Fixed(make_prior(allowed, [*map(self.space.choices, examples)]))
        self.controller = make_controller(self.prior.prior, self.search, self.seed)
        self._queue, self._untold = deque(self._known), 0

    def ask(self, rng: Generator) -> Architecture | None:
        size = self.search.round * self.search.screen
        for attempt in range(MAX_DRAWS // size + 2):
            while self._queue:
                if (architecture := self._queue.popleft()) not in self._tried:
                    return architecture
            self._plan_round(self.controller.ask(rng, size).tolist(), learn=not attempt)
            if len(self._queue) < self.search.round:  # it has settled on designs already tried, or past a limit
                self._plan_round(self.prior.ask(rng, size).tolist(), learn=False)
        return None

    def begin(self, architecture: Architecture) -> None:
        self._tried.add(architecture)

    def rungs(self) -> tuple[Rung, ...]:
        return self.pruner.rungs()

    def tell(self, record: Record) -> None:
        self.pruner.enter(record)
        if self.space.values(record.architecture):  # a baseline may lie outside the space
            self._results.append(record)
            self._untold = min(self._untold + 1, MEMORY)
            if record.status == "ok":
                self._elite = nlargest(ELITE, [*self._elite, record], key=attrgetter("reward"))

    def _plan_round(self, samples: list[list[int]], learn: bool) -> None:
        designs = [self.space.with_choices(self.base, choices) for choices in samples]
        fitting = [index for index, design in enumerate(designs) if self.fits(design)]
        rewards = [self.pruner.projected(record) for record in self._results]
        measured = normal_scores([-np.inf if reward is None else reward for reward in rewards])
        scores = np.full(len(designs), measured.min(initial=-1))  # past a limit, a design is as bad as the worst
        scores[fitting] = 0
        if fitting and len(measured) >= MIN_RESULTS:
            predict = Predictor(np.stack([self._structure(record.architecture) for record in self._results]), measured)
            scores[fitting] = predict(np.stack([self.space.structure(designs[index]) for index in fitting]))
        if learn:
            # Every sample is told, with its predicted score. Telling the favourites alone would bias the gradient.
            news = range(len(measured) - self._untold, len(measured))
            trained = [self.space.choices(self._results[index].architecture) for index in news]
            self.controller.tell(samples + trained, [*scores, *measured[news]])
            self._untold = 0
        picks, room = dict[Hashable, Architecture](), self.search.round - len(self._queue)
        for index in sorted(fitting, key=lambda index: -scores[index]):
            if len(picks) < room and designs[index] not in self._tried:
                picks.setdefault(canonical(designs[index]), designs[index])
        self._queue.extend(picks.values())


def make_strategy(space: Space, base: Architecture, settings: Settings, fits: Fits) -> Plain | Guided:
    return (Guided if settings.search.strategy == "guided" else Plain)(space, base, settings, fits)
