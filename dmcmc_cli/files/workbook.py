"""A workbook's sheet is written out as text, so that it meets the same rules as any other table."""

import csv
import io
from typing import Any

from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.delimited import read_delimited
from dmcmc_cli.files.head import HEAD_ROWS, Layout
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Table, folded

Rows = list[list[Any]]


def read_workbook(source: Source, layout: Layout) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = _candidates(book.sheets_metadata, layout.sheet, source.name)
        sheets = {name: _rows_of(book, name) for name in names}
    except CalamineError as error:
        raise InputError(f"{source.name}: it cannot be read as a workbook ({error}).") from None
    wanted = {folded(name) for name in layout.expected}
    fitting = [
        name
        for name, rows in sheets.items()
        if any(wanted <= {folded(_text(cell)) for cell in row} for row in rows[:HEAD_ROWS])
    ]
    if len(fitting) > 1:
        raise InputError(
            f"{source.name}: the sheets {fitting} all fit. Name one with `sheet`, or for `init` "
            "and `predict` with --sheet."
        )
    name, text = (fitting or names)[0], io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_text, row) for row in sheets[name])
    table = read_delimited(Source.of_utf8(source.name, text.getvalue().encode()), layout)
    table.notes[0] = f"sheet {name!r}"
    return table


def _candidates(sheets: list[Any], asked: str | None, file: str) -> list[str]:
    """A hidden sheet is read only if it is named."""
    from python_calamine import SheetVisibleEnum

    names = [sheet.name for sheet in sheets]
    if asked is None:
        found = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        found = [name for name in names if folded(name) == folded(asked)][:1]
    if not found:
        which = "to be seen" if asked is None else repr(asked)
        raise InputError(f"sheet: {file} has no sheet {which}. {suggestion(asked or '', names)}")
    return found


def _rows_of(book: Any, name: str) -> Rows:
    """A cell that is merged down several rows stands in each of them that holds anything else."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # in OpenDocument, where they are then missing values
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and any(cell != "" for cell in row):
                row[column] = rows[top][column]
    return rows


def _text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
