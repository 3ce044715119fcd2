"""What `compare` and `sweep` share: runs inside a run."""

from collections.abc import Callable, Mapping

from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config
from dmcmc_cli.files.folder import load, read_run
from dmcmc_cli.files.result import Deferred, Result

Runner = Callable[[Config, Context], Result]


def finished(config: Config, context: Context) -> Result | None:
    """The sub-run in `context.out`, if it is complete and was run with these settings."""
    if not (context.resuming and context.out and (context.out / "run.json").exists()):
        return None
    if read_run(context.out)["status"] != "complete":
        return None
    done = load(context.out)
    asked = config.settings.run.asked()
    return done if all(done.config["run"][key] == value for key, value in asked.items()) else None


def run_or_reload(runner: Runner, config: Config, context: Context) -> Result:
    return finished(config, context) or runner(config, context)


def finish_group(
    ledger: Ledger, tables: Mapping[str, Deferred], runs: dict[str, Result], verdict: str
) -> Result:
    """The first table is the main one."""
    facts = [run.run for run in runs.values()]
    result = ledger.finish(
        dict(tables),
        sum(fact["seconds"]["inference"] for fact in facts),
        main_table=next(iter(tables)),
        method=", ".join(dict.fromkeys(str(fact["method"]) for fact in facts)),
        converged=all(fact["converged"] for fact in facts),
        precision_asked=any(f.get("precision_asked") and not f["converged"] for f in facts),
        verdict=verdict,
        runs=list(runs),
    )
    result.runs = runs
    return result
