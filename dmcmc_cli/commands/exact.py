"""`exact`."""

from dmcmc_cli.commands.context import Context, Status
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config
from dmcmc_cli.files.result import Result
from dmcmc_cli.inference import tables
from dmcmc_cli.inference.exact import exact_answer, is_quick
from dmcmc_cli.inference.model import Model
from dmcmc_cli.timing import Stopwatch

MOMENT = 1e9  # nanoseconds of declared cost, within which an exact answer is thrown in


def run_exact(config: Config, context: Context, model: Model | None = None) -> Result:
    ledger, model = Ledger("exact", config, context), model or model_of(config)
    ledger.introduce(model)
    context.show(Status("enumerating"))
    watch = Stopwatch()
    found = exact_answer(model)
    report = model.report(found.estimates)
    made = {
        "summary": tables.exact_summary(model, found),
        **report.tables,
        "best": tables.best(model, found.best),
    }
    with ledger.open():
        return ledger.finish(
            made,
            watch.working,
            main_table=report.main_table,
            method="exact",
            converged=True,
            verdict=f"Enumerated every state. The log evidence is {found.log_evidence:.6f}.",
            log_evidence=float(found.log_evidence),
            log_evidence_mcse=float(found.log_evidence_mcse),
            best_log_target=float(found.best_log_target),
        )


def exact_if_quick(config: Config, model: Model) -> Result | None:
    return run_exact(config, Context(), model) if is_quick(model, MOMENT) else None
