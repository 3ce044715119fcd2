"""The commands that run a config, and end by printing a table and a verdict."""

import logging
import shutil
import sys
from collections.abc import Callable
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dmcmc_cli.cli.terminal import INTERRUPTED, Terminal
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.models import KINDS

if TYPE_CHECKING:
    from dmcmc_cli.commands.context import Context
    from dmcmc_cli.files.result import Result

log = logging.getLogger(__name__)
IMPRECISE = 3
# Those of the commands. Each kind of target adds its own.
TABLES = (
    "summary", "draws", "chains", "best", "ladder", "coefficients", "covariance", "elbo", "compare",
    "scores", "predictions", "calibration",
)  # fmt: skip


def run_config(command: str, config: str, out: str | None, overrides: Any, **output: Any) -> None:
    def run(context: Context) -> Result:
        from dmcmc_cli.commands.api import execute
        from dmcmc_cli.config import load_config

        return execute(command, load_config(config, overrides), context)

    folder = Path(out) if out else _fresh_folder(command if config == "-" else Path(config).stem)
    _present(run, folder, **output)


def resume_run(run: str, overrides: Any, **output: Any) -> None:
    def resume(context: Context) -> Result:
        from dmcmc_cli.commands.api import resume_in

        return resume_in(context, list(overrides))

    _present(resume, Path(run), **output)


def _fresh_folder(name: str) -> Path:
    """To the millisecond, so that runs started together do not contend for one folder."""
    stem = f"{name}-{datetime.now().strftime('%Y%m%d-%H%M%S-%f')[:-3]}"
    paths = (Path("runs", stem + f"-{n}" * (n > 1)) for n in count(1))
    return next(path for path in paths if not path.exists())


def _present(
    run: Callable[[Context], Result],
    folder: Path,
    table: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    with Terminal(quiet) as terminal:
        from dmcmc_cli.commands.context import Context, Interrupted

        known = dict.fromkeys([*TABLES, *(name for kind in KINDS.values() for name in kind.tables)])
        if table and table not in known:
            raise InputError(f"--print: there is no table {table!r}. {suggestion(table, known)}")
        try:
            result = run(Context(folder, terminal.show if terminal.shows_progress else None))
        except Interrupted as interruption:
            terminal.say(f"Interrupted. The work so far is saved. Continue: dmcmc resume {folder}")
            if interruption.result.folder == folder and not table:
                _print(terminal, interruption.result, None, as_json)
            sys.exit(INTERRUPTED)
        try:
            _print(terminal, result, table, as_json)
        finally:
            level = logging.INFO if result.run["converged"] else logging.WARNING
            log.log(level, result.run["verdict"])
            log.info(f"Saved in {folder}")
        if result.run.get("precision_asked") and not result.run["converged"]:
            sys.exit(IMPRECISE)


def _print(terminal: Terminal, result: Result, table: str | None, as_json: bool) -> None:
    from dmcmc_cli.files.folder import run_as_json

    name = table or result.run["main_table"]
    written = Path(result.folder or "", f"{name}.csv")
    if as_json:
        terminal.print_text(run_as_json(result.run))
    elif name in result.table_names and written.exists() and not terminal.stdout.isatty():
        with written.open("rb") as rows:  # It may be larger than memory.
            terminal.write(lambda stream: shutil.copyfileobj(rows, stream))
    else:
        terminal.print_table(result.table(name))
