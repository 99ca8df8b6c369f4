"""What `predict` is given, as frames. Whatever gives none is named."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from ..common.errors import UserError
from ..common.log import log
from ..common.outputs import without_results
from ..dataset import IMAGE_SUFFIXES
from ..dataset.run_files import written_by_run
from .frame import Frame, Losses
from .video import read_camera, read_stream, read_video

if TYPE_CHECKING:  # it imports PyTorch
    from .detector import Detector

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".asf"),
    *(".flv", ".3gp", ".ogv", ".mxf", ".dav", ".mjpg", ".mjpeg", ".h264", ".h265", ".hevc"),
)
NAMED_IN_LOG = 5


class Source(ABC):
    """Its `identity` says whose results a command may replace, and its `name` what their folder is called."""

    def __init__(self, shown: str, name: str, identity: str) -> None:
        self.shown, self.name, self.identity = shown, name, identity
        self.unreadable = Losses()
        self.skipped: list[str] = []

    @abstractmethod
    def frames(self) -> Generator[Frame]: ...


class Live(Source):
    """A camera's number or a stream's URL. It never shows the same twice, so no two have one identity."""

    def __init__(self, address: str) -> None:
        self.address = address
        if address.isdecimal():
            super().__init__(f"Camera {address}", f"camera-{address}", uuid4().hex)
        else:  # the user name, the password and the query may be secrets
            scheme, _, rest = address.partition("://")
            host = re.split("[/?#]", rest.rpartition("@")[2])[0]
            super().__init__(f"{scheme}://{host}", "stream", uuid4().hex)

    def frames(self) -> Generator[Frame]:
        if self.address.isdecimal():
            yield from read_camera(int(self.address), self.name, self.unreadable)
        else:
            yield from read_stream(self.address, self.shown, self.name, self.unreadable)


class Files(Source):
    """An image, a video, or a folder of both."""

    def __init__(self, path: Path, detector: Detector) -> None:
        self.path, self.read_image = path, detector.read
        super().__init__(str(path), path.stem, str(path))
        self.root = path if path.is_dir() else path.parent
        present = list(self._walk(path, ())) if path.is_dir() else [path]
        self.files = without_results(present)
        if results := len(present) - len(self.files):
            log.info(f"Left out {results} drawn copies or other results of an earlier predict.")
        if path.is_dir():
            known = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)
            self.skipped += [str(file) for file in self.files if file.suffix.lower() not in known]
            self.files = [file for file in self.files if file.suffix.lower() in known]
        if self.skipped:
            names = ", ".join(self.skipped[:NAMED_IN_LOG]) + (", ..." if self.skipped[NAMED_IN_LOG:] else "")
            log.warning(f"Skipped {len(self.skipped)} that are not images or videos: {names}")

    @property
    def has_images(self) -> bool:
        return any(file.suffix.lower() in IMAGE_SUFFIXES for file in self.files)

    def _walk(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        """Visible files in a fixed order, without a run's own. Links are followed, unless they lead back."""
        try:
            visible = {path for path in folder.iterdir() if not path.name.startswith(".")}
            paths = sorted(visible - written_by_run(folder))
        except OSError as error:
            self.unreadable.note(folder, error.strerror or "")
            return
        above = (*above, folder.resolve())
        for path in paths:
            if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
                yield path
            elif not any(parent.is_relative_to(path.resolve()) for parent in above):
                yield from self._walk(path, above)

    def frames(self) -> Generator[Frame]:
        for index, path in enumerate(self.files):
            try:
                for frame in self._frames_of(path):
                    yield replace(frame, done=(index + frame.done) / len(self.files))
            except UserError as error:
                if path == self.path:
                    raise
                log.warning(f"Left out: {error}")
                self.unreadable.append(str(path))

    def _frames_of(self, path: Path) -> Iterator[Frame]:
        file = path.relative_to(self.root).as_posix()
        if path.suffix.lower() in IMAGE_SUFFIXES:
            yield Frame(self.read_image(path), file, path, done=1)
        else:
            for frame in read_video(path, file.removesuffix(path.suffix), self.unreadable):
                yield frame if path == self.path else replace(frame, file=file)


def open_source(source: str | Path, detector: Detector) -> Source:
    if os.path.exists(source):  # noqa: PTH110 (a URL can be too long for a path)
        return Files(Path(source).resolve(), detector)
    if str(source).isdecimal() or "://" in str(source):
        return Live(str(source))
    raise UserError(f"There is no image, folder or video at {source}.")
