"""`vi`."""

import numpy as np

from dmcmc_cli.commands.context import Context, Interrupted, Status
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config
from dmcmc_cli.files.result import Result
from dmcmc_cli.inference.variational.inference import infer
from dmcmc_cli.inference.variational.posterior import ClosedForm, Posterior
from dmcmc_cli.inference.variational.progress import Watch, watched_by
from dmcmc_cli.inference.variational.tables import tables
from dmcmc_cli.models.build import build_posterior
from dmcmc_cli.timing import Stopwatch


def run_vi(
    config: Config, context: Context, posterior: Posterior | ClosedForm | None = None
) -> Result:
    ledger, settings = Ledger("vi", config, context), config.settings
    context.show(Status("reading"))
    posterior = posterior or build_posterior(settings.target)
    ledger.introduce(posterior)
    rng, watch = np.random.default_rng(settings.seed), Stopwatch()
    if isinstance(posterior, ClosedForm):
        return _exactly(posterior, ledger, rng)
    seconds = settings.run.seconds or settings.run.max_seconds
    limits = Watch(lambda *news: context.show(Status(*news)), seconds, context.stop.is_set)
    with context.deferring_interrupts(), watched_by(limits):
        found = infer(posterior, settings.vi, rng)
        seconds, sample = watch.working, found.sample
        made = tables(posterior, found, rng) | posterior.tables()
    with ledger.open():
        result = ledger.finish(
            made,
            seconds,
            main_table="coefficients",
            method=found.method,
            converged=not found.problems,
            verdict=found.verdict,
            precision_asked=True,
            n=None if posterior.rows is None else len(posterior.rows),
            iterations=len(found.fit.trace) - 1,
            elbo=found.elbo,
            log_evidence=sample.log_evidence,
            log_evidence_mcse=sample.mcse,
            pareto_k=max(sample.pareto_k, -1.0),
            importance_draws=len(sample.weights),
            importance_ess=sample.ess,
            annealing_stages=sample.proposal.stages,
            seconds={"fit": found.fit_seconds},
            status="interrupted" if context.stop.is_set() else "complete",
        )
    if context.stop.is_set():
        raise Interrupted(result)
    return result


def _exactly(posterior: ClosedForm, ledger: Ledger, rng: np.random.Generator) -> Result:
    watch, evidence = Stopwatch(), posterior.log_evidence
    made = posterior.tables(rng)
    with ledger.open():
        return ledger.finish(
            made,
            watch.total,
            main_table="coefficients",
            method="closed_form",
            converged=True,
            verdict=f"Exact, in closed form. The log Bayes factor against {posterior.baseline} "
            f"is {evidence:.6f}.",
            n=None if posterior.rows is None else len(posterior.rows),
            elbo=evidence,
            log_evidence=evidence,
            log_evidence_mcse=0.0,
        )
