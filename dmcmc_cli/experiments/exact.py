"""`exact`."""

from dmcmc_cli.config import Config
from dmcmc_cli.experiments.context import Context, Status
from dmcmc_cli.experiments.ledger import Ledger
from dmcmc_cli.experiments.sampling import build_target
from dmcmc_cli.files.result import Result
from dmcmc_cli.mcmc import tables
from dmcmc_cli.mcmc.enumeration import enumerate_target, is_enumerable, require_enumerable
from dmcmc_cli.mcmc.target import Target
from dmcmc_cli.timing import Stopwatch

MOMENT = 1e9  # nanoseconds of declared cost, within which an exact answer is thrown in


def run_exact(config: Config, context: Context) -> Result:
    ledger, target = Ledger("exact", config, context), build_target(config)
    require_enumerable(target)
    ledger.introduce(target)
    context.show(Status("enumerating"))
    watch = Stopwatch()
    found = enumerate_target(target)
    made = {
        "summary": tables.exact_summary(target, found),
        **target.tables(found.findings),
        "best": tables.best(target, found.best),
    }
    with ledger.open():
        return ledger.finish(
            made,
            watch.working,
            main_table=target.main_table,
            method="exact",
            converged=True,
            verdict=f"Enumerated every state. The log evidence is {found.log_evidence:.6f}.",
            log_evidence=float(found.log_evidence),
            log_evidence_mcse=float(found.log_evidence_mcse),
            best_log_target=float(found.best_log_target),
        )


def exact_if_quick(config: Config, target: Target) -> Result | None:
    most = min(MOMENT / target.enumeration_cost(), target.most_enumerable)
    return run_exact(config, Context()) if most >= 1 and is_enumerable(target, most) else None
