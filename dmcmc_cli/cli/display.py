"""Progress and tables for a person at a terminal. Users' text is never read as markup."""

import math
from typing import IO

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from dmcmc_cli.cli.text import printable
from dmcmc_cli.commands.context import Status
from dmcmc_cli.files.writing import cell_text

MOST_ROWS, MOST_COLUMNS = 50, 12
RATIOS = ("odds_ratio", "rate_ratio")


class ProgressDisplay:
    def __init__(self) -> None:
        self.progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=12),
            TextColumn("{task.fields[detail]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )
        self.task = self.progress.add_task("", total=None, detail="")
        self.progress.start()

    def update(self, status: Status) -> None:
        detail = status.detail
        if status.seconds_left is not None:
            detail += f", {math.ceil(status.seconds_left)} s left"
        self.progress.tasks[0].total = None if status.fraction is None else 1.001
        done = status.fraction or 0
        self.progress.update(self.task, description=status.label, completed=done, detail=detail)

    def say(self, message: str) -> None:
        self.progress.console.print(Text(message))

    def close(self) -> None:
        self.progress.stop()


def _cells(frame: pd.DataFrame) -> dict[str, list[str]]:
    return {
        printable(name): [printable(cell_text(value)) for value in column]
        for name, column in frame.items()
    }


def _width(cells: dict[str, list[str]]) -> int:
    return sum(min(max(map(len, [name, *column])) + 1, 32) for name, column in cells.items())


def print_frame(frame: pd.DataFrame, stream: IO[str]) -> None:
    """A long table shows its start, or its likeliest rows; the folder has the whole."""
    console = Console(file=stream)
    shown, which = frame.iloc[:MOST_ROWS, :MOST_COLUMNS], "first"
    if {"probability", "prior"} <= set(frame) and len(frame) > MOST_ROWS // 2:
        shown, which = frame.nlargest(MOST_ROWS // 2, "probability"), "likeliest"
    if "set" in shown and "z" in shown:  # What is read first must not be what has no room.
        first = [
            name for name in ("locus", "variable", "probability", "mcse", "set") if name in shown
        ]
        shown = shown[[*first, *shown.columns.drop(first)]]
    has_ratios = any(frame[name].notna().any() for name in RATIOS if name in frame)
    if has_ratios and _width(_cells(shown)) > console.width:  # An interval is shown once, at most.
        shown = shown.drop(columns=["low", "high"], errors="ignore")
    cells = _cells(shown)
    while len(cells) > 2 and _width(cells) > console.width:
        cells.popitem()  # A number cut short would be misread.
    left_out = [name for name in frame.columns if printable(name) not in cells]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for name, dtype in zip(cells, shown.dtypes):
        numeric = dtype.kind in "fiu"
        table.add_column(
            Text(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for row in zip(*cells.values()):
        table.add_row(*map(Text, row))
    console.print(table)
    if len(shown) < len(frame):
        said = f"The {which} {len(shown)} of {len(frame):,} rows. A pipe or a file gets them all."
        console.print(Text(said, "dim"))
    if left_out:
        names = printable(", ".join(map(str, left_out[:6]))) + ", …" * (len(left_out) > 6)
        console.print(Text(f"No room here for: {names}", "dim"))
