"""What every command returns, and what a run folder reads back as."""

from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

import dmcmc_cli
from dmcmc_cli.errors import InputError, suggestion

Deferred = pd.DataFrame | Callable[[], pd.DataFrame]


class Result:
    """Tables are attributes, such as `result.summary`. So are the keys of `run.json`.

    `run` is all of `run.json`, `config` the settings as resolved, `folder` where the run was
    written (if anywhere), and `runs` the sub-runs of a comparison or a sweep, by name.
    """

    def __init__(
        self,
        tables: dict[str, Deferred],
        run: dict[str, Any],
        config: dict[str, Any] | None = None,
        folder: Path | None = None,
    ) -> None:
        self._tables, self.run, self.config, self.folder = tables, run, config or {}, folder
        self.runs: dict[str, Result] = {}

    @property
    def table_names(self) -> list[str]:
        return list(self._tables)

    def table(self, name: str | None = None) -> pd.DataFrame:
        """By default, the main one. A large table is read or built on first use."""
        name = name or self.run.get("main_table", "")
        if name not in self._tables:
            raise InputError(f"This run has no table {name!r}. {suggestion(name, self._tables)}")
        if callable(table := self._tables[name]):
            table = self._tables[name] = table()
        return table

    def in_memory(self) -> Result:
        """Itself, with every table read, so that it no longer needs its folder."""
        for name in self._tables:
            self.table(name)
        for run in self.runs.values():
            run.in_memory()
        self.folder = None
        return self

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_tables", ()):
            return self.table(name)
        if name in vars(self).get("run", ()):
            return self.run[name]
        raise AttributeError(name if name[0] == "_" else f"{self!r} has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._tables, *self.run]

    def plots(self) -> Any:
        """The plots of its report, as matplotlib figures by title. A notebook shows them all."""
        return dmcmc_cli.plots(self)

    def _repr_html_(self) -> str:
        said = [self.run.get("verdict", ""), *self.run.get("notes", ())]
        table = self.table().to_html(max_rows=60, index=False) if self._tables else ""
        others = f"Its tables: {', '.join(self._tables)}. For its plots, call .plots()."
        return (
            "".join(f"<p>{escape(line)}</p>" for line in said) + f"{table}<p>{escape(others)}</p>"
        )

    def __repr__(self) -> str:
        return f"<Result of {self.run.get('command')}, with {', '.join(self._tables)}>"
