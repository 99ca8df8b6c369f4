"""Runs a detector over a source, in constant memory: frames, then detections, then the writers."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common.errors import InvalidValue, unknown
from ..common.log import log, progress
from . import tracking
from .counting import Counts, Line
from .folders import dataset_folder, results_folder
from .frame import Frame, at_least_one
from .label_formats import FORMATS
from .pipeline import detect, read, read_ahead, segment, write_behind
from .prelabels import DOUBTED, Prelabels, weighed
from .sources import Live, open_source
from .tables import PASSAGE_COLUMNS, PASSAGES, table, write_readings
from .writers import LINES, PREDICTIONS, DrawnCopies, json_writer, line_writer

if TYPE_CHECKING:  # it imports PyTorch
    from .detector import Detector
    from .reader import Reader

LEAST_SURE_SHOWN = 10


def predict_source(
    detector: Detector,
    source: str | Path,
    output: Path | None = None,
    *,
    predictions: Path = Path("predictions"),
    pictures: bool = True,
    format: str | None = None,
    track: bool = False,
    lines: Sequence[str | Sequence[float]] = (),
    reader: Reader | None = None,
) -> dict[str, Any]:
    """`source` is a path, a camera's number or a URL. Without `output`, it gets a folder in `predictions`.

    With a `format`, a dataset of pre-labels takes the place of the drawn copies. `lines` are crossed by tracks.
    """
    if format and format not in FORMATS:
        raise unknown("format", format, FORMATS)
    gates, track = [*map(Line.of, lines)], track or bool(lines)
    if format and track:
        raise InvalidValue("Pre-labels hold no tracks. Ask for one or the other.")
    classes, labelling, threshold = detector.classes, detector.labelling, detector.confidence
    labels, media = FORMATS[format](classes, labelling) if format else None, open_source(source, detector)
    places = media, output and Path(output).resolve(), predictions.resolve()
    images, counts = 0, Counter[str]()

    def tally(frame: Frame) -> None:
        nonlocal images
        images += 1
        counts.update(classes[label] for label in frame.found.labels.tolist())
        advance(frame.done, f"{images} images")

    with ExitStack() as stack:
        enter = stack.enter_context  # left in the reverse order, so the reading thread stops before its source closes
        frames = at_least_one(enter(closing(media.frames())), media.shown)
        frames = enter(closing(read_ahead(frames)))
        frames = detect(frames, detector, threshold / (DOUBTED if format else tracking.FAINT if track else 1))
        if format:
            frames = weighed(frames, threshold)
        if labelling.task == "panoptic":
            frames = segment(frames, detector)
        if track:
            frames = tracking.track(frames, threshold)
        if reader:
            frames = read(frames, reader)

        outputs = enter(dataset_folder(*places, format) if format else results_folder(*places))
        advance, drawn = enter(progress("Detecting")), DrawnCopies(outputs, classes, labelling, gates)
        writers = [enter(json_writer(outputs, classes, labelling.stuff)), tally]
        passages = enter(table(outputs, PASSAGES, PASSAGE_COLUMNS)) if reader and not format else None
        if track:
            writers.append(enter((counted := Counts(outputs, classes, gates, passages)).writer()))
        elif passages:
            writers.append(partial(write_readings, passages, classes))
        if isinstance(media, Live):
            writers.append(enter(line_writer(outputs, classes, labelling.stuff)))
            log.info(f"Results arrive in {outputs.folder / LINES}. Ctrl-C stops, and keeps them.")
        if labels:
            writers.append(prelabels := Prelabels(outputs, labels))
        elif pictures:
            writers.append(enter(drawn))
        try:
            write_behind(frames, writers)
        except KeyboardInterrupt:
            if not isinstance(media, Live):  # which has no other end
                raise
        least_sure = prelabels.finish()[:LEAST_SURE_SHOWN] if format else []
    outputs.remove_stale()
    return {
        "predictions": str(outputs.path_of(PREDICTIONS)),
        "images": images,
        "unreadable": media.unreadable,
        "skipped": media.skipped,
        "unwritten": drawn.unwritten,
        "confidence": threshold,
        "detections": dict(counts),
        **({"passages_file": str(outputs.path_of(PASSAGES))} if passages else {}),
        **(counted.summary() if track else {}),
    } | ({"dataset": str(outputs.folder), "least_sure": list(map(str, least_sure))} if format else {})
