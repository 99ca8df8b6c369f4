"""The HDF5 file of feature maps and their ground truth."""

import json
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from ..common.errors import MissingStep, UserError
from ..common.files import replacing
from ..common.log import log, progress
from ..dataset import Instances
from ..dataset.packing import packed_details, with_details
from ..space import Architecture
from ..tasks import Task, stack_targets
from .header import FORMAT, Header, read_cache_header

METADATA_BYTES = 2**20  # more than HDF5 adds to the rows
RESIDENT_SHARE = 0.5  # of a GPU's free memory; the rest is for trials
UPLOADED_ROWS = 64
Rows = tuple[list[Tensor], Sequence[Instances]]


def _columns(rows: Rows, header: Header) -> dict[str, np.ndarray]:
    maps, truth = rows
    halves = [x.permute(0, 2, 3, 1).half() for x in maps]
    if not all(x.amax().isfinite() & x.amin().isfinite() for x in halves):
        raise UserError("The features are not finite in half precision. Check the weights that produce them.")
    columns = [x.contiguous().cpu().numpy() for x in halves]
    columns += [_padded(field, header.most_objects) for field in zip(*(each[:3] for each in truth))]
    columns.append(np.array([len(each.labels) for each in truth]))
    if header.detail_bytes:
        details = [np.frombuffer(packed_details(each), np.uint8) for each in truth]
        columns += [_padded(details, header.detail_bytes), np.array([*map(len, details)])]
    return dict(zip(header.columns, columns, strict=True))


def _padded(rows: Sequence[np.ndarray], length: int) -> np.ndarray:
    return np.stack([np.resize(x, (length, *x.shape[1:])) for x in rows])


def _truth(boxes: Tensor, labels: Tensor, ignored: Tensor, counts: Tensor, *details: Tensor) -> Iterator[Instances]:
    for row, count in enumerate(counts.tolist()):
        plain = Instances(boxes[row, :count].numpy(), labels[row, :count].numpy(), ignored[row, :count].numpy())
        yield with_details(plain, details[0][row, : details[1][row]].numpy().tobytes()) if details else plain


def _check_room(path: Path, size: int) -> None:
    free = shutil.disk_usage(path.parent).free
    log.info(f"Writing {size / 1e9:.2f} GB to {path}.")
    if size > free:
        raise UserError(
            f"The cache needs {size / 1e9:.2f} GB, and the disk of {path.parent} has {free / 1e9:.2f} GB free. "
            "Use a run on a larger disk, a smaller cache.size, or a narrower backbone."
            + (f" Deleting the outdated {path} frees {path.stat().st_size / 1e9:.2f} GB." if path.exists() else "")
        )


def _lay_out(path: Path, header: Header, columns: dict[str, np.ndarray]) -> dict[str, int]:
    """Make room for every row, contiguous so that readers can map it. Gives where each column starts."""
    with h5py.File(path, "w") as file:
        file.attrs.update(format=FORMAT, header=json.dumps(asdict(header)))
        for name, column in columns.items():
            at_once = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            at_once.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(name, (header.images, *column.shape[1:]), column.dtype, dcpl=at_once, fill_time="never")
        return {name: file[name].id.get_offset() for name in columns}


def write_cache(path: Path, header: Header, batches: Iterable[Rows]) -> None:
    """The file appears under its name only when it is whole.

    The rows do not go through h5py: on a full disk it can lose a write without raising, and crash afterwards.
    """
    chunks = (_columns(rows, header) for rows in batches)
    first = next(chunks)
    size = header.images * sum(column[0].nbytes for column in first.values())
    with replacing(path) as partial:
        partial.write_bytes(b"")  # what a killed writer left takes room too
        _check_room(path, size + METADATA_BYTES)
        os.truncate(partial, size + METADATA_BYTES)  # fails here, not in h5py, where a disk limits the size of a file
        starts, row = _lay_out(partial, header, first), 0
        with partial.open("rb+") as file, progress("Caching") as advance:
            for chunk in chain([first], chunks):
                for name, column in chunk.items():
                    file.seek(starts[name] + row * column[0].nbytes)
                    file.write(column.data)
                row += len(chunk["labels"])
                advance(row / header.images)


def _mapped(path: Path, dataset: h5py.Dataset) -> Tensor:
    # All processes on a host share the mapped pages, and random rows come several times faster than through h5py.
    rows = np.memmap(path, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape)
    with warnings.catch_warnings(action="ignore"):  # that the array is read-only
        return torch.from_numpy(rows)


class Features:
    """Serves batches from a cache file: from the GPU's memory when they fit there, otherwise from the mapped file."""

    def __init__(self, path: Path, device: torch.device, dtype: torch.dtype) -> None:
        header = read_cache_header(path)
        if header is None:
            raise MissingStep(f"{path} is missing or damaged.", "cache")
        self.header, self.device, self.dtype = header, device, dtype
        with h5py.File(path, "r", locking=False) as file:
            columns = [_mapped(path, file[name]) for name in header.columns]
        self._maps, self.truth = columns[: len(header.strides)], list(_truth(*columns[len(header.strides) :]))
        self.channels = [column.shape[3] for column in self._maps]
        self._targets: dict[object, Any] = {}
        if device.type == "cuda":
            torch.cuda.empty_cache()  # or what earlier work freed would still count as used
            if sum(column.nbytes for column in self._maps) < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
                self._maps = [self._resident(column) for column in self._maps]
                torch.cuda.current_stream().synchronize()  # trials read them on other streams

    def _resident(self, column: Tensor) -> Tensor:
        """In bf16, if that is what trials compute in, as it takes no more room."""
        dtype = self.dtype if self.dtype.itemsize == column.itemsize else column.dtype
        resident = torch.empty_like(column, dtype=dtype, device=self.device)
        for destination, rows in zip(resident.split(UPLOADED_ROWS), column.split(UPLOADED_ROWS)):
            destination.copy_(rows.to(self.device))
        return resident

    def targets(self, task: Task, architecture: Architecture) -> Any:
        """Every row's, on the device. Trials that assign alike share them."""
        if (key := (task, architecture.strides, architecture.reach)) not in self._targets:
            assigned = [task.targets(each, architecture, self.header.size, self.header.size) for each in self.truth]
            self._targets[key] = stack_targets(assigned, self.device)
        return self._targets[key]

    def batches(self, rows: Sequence[Tensor], targets: Any = ()) -> Iterator[tuple[list[Tensor], Any]]:
        """For each tensor of row numbers, the maps and the `targets` there."""
        return (self.batch(targets, *each) for each in self.sent(rows))

    def sent(self, rows: Sequence[Tensor]) -> Iterator[tuple[list[Tensor], Tensor]]:
        """The host's part of each batch: any maps that the device does not hold, and the row numbers."""
        for on_host, on_device in zip(rows, torch.cat(list(rows)).to(self.device).split([len(x) for x in rows])):
            yield [self._gather(x, on_host) for x in self._maps if x.is_cpu], on_device

    def batch(self, targets: Any, sent: list[Tensor], rows: Tensor) -> tuple[list[Tensor], Any]:
        """The device's part. Inside a CUDA graph, it spares the maps a copy into the graph's inputs."""
        maps = sent or [x.index_select(0, rows).to(self.dtype) for x in self._maps]
        return [x.permute(0, 3, 1, 2) for x in maps], tree_map(itemgetter(rows), targets)

    def _gather(self, column: Tensor, rows: Tensor) -> Tensor:
        pinned = self.device.type == "cuda"  # the copy from such memory does not hold up the host
        dtype = self.dtype if self.device.type == "cpu" else column.dtype
        gathered = torch.empty(len(rows), *column.shape[1:], dtype=dtype, pin_memory=pinned)
        for destination, row in zip(gathered, rows.tolist()):
            destination.copy_(column[row])  # converts as it reads: one pass over memory instead of two
        return gathered.to(self.device, non_blocking=pinned).to(self.dtype)
