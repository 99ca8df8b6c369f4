"""The stages of prediction. Each takes frames and gives frames, so others fit between them."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from .frame import Frame

if TYPE_CHECKING:  # it imports PyTorch
    from .detector import Detector
    from .reader import Reader

Writer = Callable[[Frame], None]
BATCH_FRAMES, BATCH_BYTES = 8, 32 * 2**20


def batched(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Large photographs go alone, which bounds memory. So do live frames, whose results should not wait."""
    batch: list[Frame] = []
    for frame in frames:
        batch.append(frame)
        is_full = len(batch) == BATCH_FRAMES or sum(held.pixels.nbytes for held in batch) >= BATCH_BYTES
        if is_full or (frame.clip and frame.clip.live):
            yield batch
            batch = []
    if batch:
        yield batch


def read_ahead(frames: Iterable[Frame]) -> Generator[Frame]:
    """The same frames, with the next batch decoded in another thread meanwhile."""
    batches = batched(frames)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while batch := coming.result():
            coming = thread.submit(next, batches, None)
            yield from batch


def detect(frames: Iterable[Frame], detector: Detector, floor: float) -> Iterator[Frame]:
    for batch in batched(frames):
        for frame, found in zip(batch, detector.detect((frame.pixels for frame in batch), floor), strict=True):
            yield replace(frame, found=found)


def segment(frames: Iterable[Frame], detector: Detector) -> Iterator[Frame]:
    """Gives each pixel to one mask."""
    return (replace(frame, found=detector.task.shown(frame.found, 0)) for frame in frames)


def read(frames: Iterable[Frame], reader: Reader) -> Iterator[Frame]:
    return (replace(frame, found=reader.of_detections(frame.pixels, frame.found)) for frame in frames)


def write_behind(frames: Iterable[Frame], writers: Sequence[Writer]) -> None:
    """Give each frame to each writer, in another thread while the next batch is made."""

    def write(batch: list[Frame]) -> None:
        for frame in batch:
            for writer in writers:
                writer(frame)

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(write, [])
        for batch in batched(frames):
            writing.result()
            writing = thread.submit(write, batch)
        writing.result()
