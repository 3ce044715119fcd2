"""Many loci in one run: each in a worker's memory, with only its tables kept, and then stacked."""

import io
import json
import zipfile
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.commands.context import Context, Interrupted, Status
from dmcmc_cli.commands.executors.pools import Pool, dask_pool, process_pool
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config, merged
from dmcmc_cli.errors import DmcmcError, InputError, listing
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.writing import replacing
from dmcmc_cli.limits import cores, sharing_cores
from dmcmc_cli.models import KINDS
from dmcmc_cli.timing import Stopwatch

_COLUMNS = ["locus", "status", "variants", "sets", "suspects", "seconds", "message"]
_held: dict[Any, Source] = {}  # in a worker: the last locus's files, which the next may share


class Outcome(NamedTuple):
    facts: dict[str, Any]
    tables: dict[str, pd.DataFrame]

    @classmethod
    def failed(cls, message: str) -> Outcome:
        return cls({"status": "failed", "message": message}, {})


def loci_of(config: Config) -> dict[str, Config | InputError]:
    """A locus whose own settings are at fault is no reason to refuse the rest."""
    parts = config.settings.target.parts()
    seeds = config.seeds(len(parts))
    loci: dict[str, Config | InputError] = {}
    for seed, (name, overrides) in zip(seeds, parts.items()):
        try:
            loci[name] = config.varied(overrides | {"seed": seed}, name)
        except InputError as error:
            loci[name] = error
    return loci


def run_loci(command: str, config: Config, context: Context) -> Result:
    ledger, loci, watch = Ledger(command, config, context), loci_of(config), Stopwatch()
    home = context.out and context.out / "checkpoint"
    files = {name: home and home / f"locus-{i}.zip" for i, name in enumerate(loci, 1)}
    with dask_pool(config.settings.run.scheduler) as cluster, ledger.open():
        outcomes, waiting, digests = {}, {}, dict[Path | None, str]()
        for name, own in loci.items():
            if isinstance(own, InputError):
                outcomes[name] = Outcome.failed(str(own))
            elif kept := context.resuming and _kept(files[name], own, digests):
                outcomes[name] = kept
            else:
                waiting[name] = own
        processes = nullcontext(cluster) if cluster else process_pool(min(cores(), len(loci)))
        with context.deferring_interrupts(), processes as pool:
            for name, outcome in _run_all(pool, command, waiting, context, is_local=not cluster):
                outcomes[name] = outcome
                if (file := files[name]) and outcome.tables:
                    _keep(file, outcome)
                done = len(outcomes)
                context.show(Status("loci", f"{done:,} of {len(loci):,}", done / len(loci)))
        outcomes = {name: outcomes[name] for name in loci if name in outcomes}
        result = _finish(ledger, outcomes, len(loci), watch.total)
    if context.stop.is_set():
        raise Interrupted(result)
    return result


def _run_all(
    pool: Pool, command: str, loci: dict[str, Config], context: Context, *, is_local: bool
) -> Iterator[tuple[str, Outcome]]:
    """Only a few wait their turn at once, since a cluster is sent each one's files."""
    left, running = iter(loci.items()), dict[Any, str]()
    while not context.stop.is_set():
        for name, config in islice(left, 3 * pool.size - len(running)):
            sent = {k: s.path if is_local and s.path else s for k, s in config.sources().items()}
            given = merged(config.given, sent | {"run.scheduler": None, "run.workers": 1})
            running[pool.executor.submit(_run_locus, command, config.name, given)] = name
        if not running:
            return
        for future in wait(running, 0.2, FIRST_COMPLETED).done:
            yield running.pop(future), future.result()


def _run_locus(command: str, name: str, given: dict[str, Any]) -> Outcome:
    from dmcmc_cli.commands.exact import run_exact
    from dmcmc_cli.commands.sample import run_sample

    try:
        config = Config.validated(name, Path(), given, dict(_held))
        _held.clear()
        _held.update({s.path: s for s in config.sources().values() if s.content is None and s.path})
        with sharing_cores(1):
            run = (run_exact if command == "exact" else run_sample)(config, Context(is_quiet=True))
            tables = {
                table: run.table(table) for table in KINDS[run.kind].tables if table != "loci"
            }
    except DmcmcError as error:
        return Outcome.failed(str(error))
    except (ArithmeticError, MemoryError, np.linalg.LinAlgError) as error:
        return Outcome.failed(f"Its arithmetic failed ({error!r}).")
    facts = {
        "status": "converged" if run.converged else "not converged",
        "variants": len(tables["inclusion"]),
        "sets": int(tables["credible_sets"]["set"].nunique()),
        "suspects": len(tables["suspects"]),
        "seconds": run.seconds["total"] - run.seconds["compile"],
        "message": " ".join(dict.fromkeys([*[run.verdict] * (not run.converged), *run.notes])),
    }
    facts |= {"method": run.method, "precision_asked": run.run.get("precision_asked", False)}
    return Outcome(facts | {"asked": _asked(config, {})}, tables)


def _asked(config: Config, digests: dict[Path | None, str]) -> dict[str, Any]:
    """The budget, and the digest of each file. `digests` remembers those."""
    asked = config.settings.run.asked()
    for key, source in config.sources().items():
        if source.path:
            digests[source.path] = asked[key] = digests.get(source.path) or source.digest
    return asked


def _keep(file: Path, outcome: Outcome) -> None:
    file.parent.mkdir(exist_ok=True)
    with replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("facts.json", json.dumps(outcome.facts))
        for name, table in outcome.tables.items():
            archive.writestr(name, table.to_parquet())


def _kept(file: Path | None, config: Config, digests: dict[Path | None, str]) -> Outcome | None:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file or "") as archive:
        facts, *tables = ((name, archive.read(name)) for name in archive.namelist())
        if (facts := json.loads(facts[1]))["asked"] == _asked(config, digests):
            return Outcome(
                facts, {name: pd.read_parquet(io.BytesIO(data)) for name, data in tables}
            )
    return None


def _finish(ledger: Ledger, outcomes: dict[str, Outcome], count: int, seconds: float) -> Result:
    facts = {name: outcome.facts for name, outcome in outcomes.items()}
    listed = pd.DataFrame([{"locus": name} | own for name, own in facts.items()], columns=_COLUMNS)
    done = {name: outcome.tables for name, outcome in outcomes.items() if outcome.tables}
    failed, unsure = (
        list(listed["locus"][listed["status"] == s]) for s in ("failed", "not converged")
    )
    if failed and len(failed) == count:
        raise InputError(f"Every locus failed. In {failed[0]}: {facts[failed[0]]['message']}")
    made = {
        table: pd.concat({n: own[table] for n, own in done.items()}, names=["locus"])
        .reset_index(0)
        .reset_index(drop=True)
        for table in next(iter(done.values()), ())
    }
    made["loci"] = listed.astype(dict.fromkeys(["variants", "sets", "suspects"], "Int64"))
    verdict = f"{len(done) - len(unsure):,} of {count:,} loci converged."
    for names, fate in ((failed, "Failed"), (unsure, "Not to be relied on")):
        if names:
            verdict += f" {fate}: {listing(names)}. In {names[0]}: {facts[names[0]]['message']}"
    if noted := [name for name in done if facts[name]["message"]]:
        ledger.note([f"The table `loci` has notes on {listing(noted)}."])
    return ledger.finish(
        dict(made),
        seconds,
        main_table=next(iter(made)),
        method=", ".join(dict.fromkeys(facts[name]["method"] for name in done)),
        converged=len(done) - len(unsure) == count,
        precision_asked=bool(failed) or any(facts[name]["precision_asked"] for name in unsure),
        verdict=verdict,
        failed=failed,
        status="complete" if len(outcomes) == count else "interrupted",
    )
