"""Where kept draws go when there is no limit on their number."""

from functools import partial

import pandas as pd

from dmcmc_cli.files import writing
from dmcmc_cli.files.folder import Folder
from dmcmc_cli.files.result import Deferred
from dmcmc_cli.inference import tables
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.recorder import Draws


class DrawStore:
    """Draws that a chain has no more room for: on disk if there is a folder, or else in memory."""

    def __init__(self, job: Job, folder: Folder | None) -> None:
        self.job, self.folder = job, folder
        self.frames: dict[tuple[int, int], pd.DataFrame] = {}

    def spill(self, chain: int, draws: Draws) -> None:
        self.keep(chain, int(draws.rows.spilled), tables.draws(self.job, chain, draws))

    def keep(self, chain: int, number: int, frame: pd.DataFrame) -> None:
        if self.folder:
            self.folder.kinds["draws"] = writing.column_kinds(frame)
            writing.write_table(self.folder.part(chain, number), frame)
        else:
            self.frames[chain, number] = frame

    def table(self, kept: list[Draws]) -> Deferred:
        parts = [(c, n) for c, draws in enumerate(kept) for n in range(draws.rows.spilled + 1)]
        if self.folder is None or len(parts) == len(kept):
            return partial(self._in_memory, kept, parts)
        for chain, draws in enumerate(kept):
            self.spill(chain, draws)
        path = self.folder.path / f"draws{self.folder.suffix}"
        writing.join_tables(path, [self.folder.part(*part) for part in parts])
        return partial(writing.read_own_table, path, self.folder.kinds["draws"])

    def _in_memory(self, kept: list[Draws], parts: list[tuple[int, int]]) -> pd.DataFrame:
        frames = [
            self.frames.pop(part)
            if part in self.frames
            else tables.draws(self.job, part[0], kept[part[0]])
            for part in parts
        ]
        return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)
