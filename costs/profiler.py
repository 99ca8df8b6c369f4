"""Fills the table of costs by measuring on this machine."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

import torch
from filelock import FileLock

from ..common.errors import UserError
from ..common.hashing import digest
from ..common.log import log
from ..common.machine import local_cores, processor_name, user_cache
from ..dataset import Labelling
from ..export.session import available
from ..inference.letterbox import Letterbox
from ..kernels import pick_device
from ..models.backbone import Backbone
from ..models.network import build
from ..settings.schema import PyramidSettings, Settings
from ..space import Architecture
from ..space.parts import Part, all_parts, parts, shape_for
from ..tasks import Boxes, Task
from .counting import count_flops, count_parameters
from .examples import Applied, part_example, random_map
from .table import BACKBONE, Cost, Costs, read_costs
from .timing import Example, time_modules

MAX_DRIFT = 1.5  # the factor by which a stored latency may be off


class Profiler(Costs):
    """Measures what the table lacks, for images of the given height and width before scaling.

    A copy is shared between runs, so that those with equal settings take equal decisions.
    """

    def __init__(
        self,
        base: Architecture,
        classes: int,
        image: tuple[int, int],
        settings: Settings,
        stored: Costs | None = None,
        task: Task | None = None,
    ) -> None:
        device, self.runtime = pick_device(settings.device), settings.search.runtime
        if self.runtime == "auto":
            self.runtime = "onnx" if device.type == "cpu" and available() else "torch"
        on_cpu = self.runtime == "onnx" or device.type == "cpu"
        gpu = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        self.classes, self.image, self.settings, self._backbone = classes, image, settings, cache(Backbone)
        self.task = task or Boxes()
        labelling = self.task.labelling
        target = {
            **{name: value for name, value in vars(base).items() if name not in ("fpn", "head", "strides", "reach")},
            **dict(zip(("height", "width"), self._shape(base))),
            "strides": list(base.strides),
            "classes": classes,
            **({} if labelling == Labelling() else {"task": [labelling.task, len(labelling.points + labelling.stuff)]}),
            "runtime": self.runtime,
            **({"precision": settings.precision, "kernels": settings.kernels} if self.runtime == "torch" else {}),
            "device": "cpu" if on_cpu else str(device),
            "machine": f"{local_cores()} core(s) of {processor_name()}" if on_cpu else gpu,
        }
        self._copy = user_cache() / "costs" / f"{digest(target)}.json"
        super().__init__(base, target, {}, {})
        self._disturbed = False
        if stored:  # release 0.2 stated less, and had only the usual levels
            stored.target = target | {"strides": list(PyramidSettings().strides)} | stored.target
        given = stored
        if not stored or stored.target != target:
            with suppress(OSError, UserError):
                stored = read_costs(self._copy, base)
        if stored and stored.target == target and self._still_holds(stored):
            self.table, self.timings = stored.table, stored.timings
        self.is_the_runs = bool(given and self.table is given.table)
        self._profile([(base, all_parts(base) if settings.search.space != "wide" else [BACKBONE, *parts(base)])])

    def _still_holds(self, stored: Costs) -> bool:
        """Load only ever adds time, so a slower figure counts against a table only when the machine is quiet."""
        (now,), before = self._time([self._whole(self.base)]), stored.estimate(self.base).latency
        if before < MAX_DRIFT * now and (self._disturbed or now < MAX_DRIFT * before):
            return True
        log.info(f"Plain FCOS now takes {now:.1f} ms, not {before:.1f}, so all times are measured again.")
        return False

    def estimate(self, architecture: Architecture) -> Cost:
        try:
            return super().estimate(architecture)
        except KeyError:
            self.prepare([architecture])
            return super().estimate(architecture)

    def prepare(self, architectures: Iterable[Architecture]) -> None:
        """Measure the parts of all these at once, which is much quicker than one by one."""
        self._profile([(each, [BACKBONE, *parts(each)]) for each in architectures])

    def time_whole(self, architectures: Iterable[Architecture]) -> None:
        designs = {self.timing_key(each): each for each in architectures if each != self.base}
        if missing := {key: each for key, each in designs.items() if key not in self.timings}:
            plain, *times = self._time([*map(self._whole, [self.base, *missing.values()])])
            self.timings |= {key: time / plain for key, time in zip(missing, times)}
            self._share()

    def _shape(self, architecture: Architecture) -> tuple[int, int]:
        return Letterbox(architecture.size).shape(*self.image)

    @torch.random.fork_rng(devices=[])
    def _whole(self, architecture: Architecture) -> Example:
        backbone = self._backbone(architecture.backbone).folded()
        network = build(architecture, [""] * self.classes, backbone, self.task.head)
        return network, (random_map(3, *self._shape(architecture)),)

    def _time(self, examples: Sequence[Example]) -> list[float]:
        timings = time_modules(examples, self.runtime, self.settings)
        self._disturbed |= timings.disturbed
        return timings.ms

    def _profile(self, wanted: Sequence[tuple[Architecture, Sequence[Part]]]) -> None:
        keyed = {key: (part, design) for design, own in wanted for key, part in zip(self.keys(design, own), own)}
        if not (missing := {key: value for key, value in keyed.items() if key not in self.table}):
            return
        log.info(
            "Timing {} parts at {width}x{height} px in {runtime} on {machine}.".format(len(missing), **self.target)
        )
        with torch.random.fork_rng(devices=[]):
            examples = {key: self._example(part, design) for key, (part, design) in missing.items()}
        counts = {key: (count_parameters(module), count_flops(module, *x)[0]) for key, (module, x) in examples.items()}
        (own,) = self.keys(self.base, [BACKBONE])
        for key, (backbone, inputs) in examples.items():
            if isinstance(backbone, Backbone):
                examples[key] = self._whole(self.base) if key == own else (backbone.folded(), inputs)
        # What a call costs however little it does is paid once for a network, not for each part.
        overhead, *times = self._time([(Applied(torch.neg), (random_map(1, 1, 1),)), *examples.values()])
        self.table |= {key: Cost(*counts[key], max(ms - overhead, 0)) for key, ms in zip(examples, times)}
        if own in examples:  # it takes what the other parts leave of plain FCOS, whose estimate is then exact
            rest = sum(self.table[key].latency for key in self.keys(self.base, parts(self.base)))
            self.table[own] = Cost(*counts[own], self.table[own].latency + overhead - rest)
        self._share()

    def _example(self, part: Part, design: Architecture) -> Example:
        shape = shape_for(part, design, self.base)
        return part_example(part, shape, self._backbone(shape.backbone), self.task, self.classes, self._shape(shape))

    def _share(self) -> None:
        """Estimates from a busy machine serve this run alone. Where the copy cannot be written, there is none."""
        if not self._disturbed:
            with suppress(OSError, UserError):
                self._copy.parent.mkdir(parents=True, exist_ok=True)
                with FileLock(self._copy.with_suffix(".lock")):
                    self.write(self._copy)
