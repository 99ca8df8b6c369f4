"""Messages, progress and tables. Users' text is never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from time import monotonic
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

# Messages go to standard error, which leaves standard output to results.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False)
results = Console(markup=False, highlight=False, emoji=False)
LOG_SECONDS = 30


_said: ContextVar[set[str]] = ContextVar("said")


def say(text: str) -> None:
    if text not in (said := _said.get(set())):
        said.add(text)
        messages.print(text, soft_wrap=True)


@contextmanager
def without_repeats() -> Iterator[None]:
    """For a command made of others, each of which would report the same things about the data."""
    token = _said.set(set())
    try:
        yield
    finally:
        _said.reset(token)


say_once = cache(say)


def show_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, title=title, title_justify="left", box=None, min_width=len(title))
    for row in rows:
        table.add_row(*map(str, row))
    results.print(table)


class Advance(Protocol):
    def __call__(self, fraction: float, note: str = "") -> None: ...


@contextmanager
def progress(title: str) -> Iterator[Advance]:
    """A bar with the time left, driven by the fraction done. A log file gets a line now and then instead."""
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=messages,
        disable=not messages.is_terminal,
        speed_estimate_period=600,
    )
    task = bar.add_task(title, total=1, note="")
    logged = monotonic()

    def advance(fraction: float, note: str = "") -> None:
        nonlocal logged
        bar.update(task, completed=min(fraction, 1), note=note)
        if bar.disable and monotonic() - logged > LOG_SECONDS:
            logged = monotonic()
            left = bar.tasks[0].time_remaining
            say(f"{title} {min(fraction, 1):.0%}" + (f", {left:.0f} s left" if left else "") + f"  {note}")

    with bar:
        yield advance
