"""`check`: read everything, run nothing, and say what was understood."""

from dmcmc_cli.config import Config, ConfigLike, load_config
from dmcmc_cli.experiments.compare import variants_of


def check(config: ConfigLike | Config) -> list[str]:
    """Lines that describe the inputs and the run. Raises InputError at the first fault."""
    config = load_config(config)
    if config.settings.sweep:
        from dmcmc_cli.experiments.sweep import cells_of

        cells = cells_of(config)
        described = [check(cell.config) for cell in cells]
        return [f"sweep: {len(cells)} cells, of which the first is:", *described[0]]
    lines = _describe(config)
    if config.settings.compare:
        variants = variants_of(config)
        for variant in variants.values():
            _describe(variant)
        lines.append(f"compare: {', '.join(variants)}")
    return lines


def _describe(config: Config) -> list[str]:
    target = config.settings.target
    lines, commands = [f"target: {target.kind}"], target.commands()
    if "sample" in commands:
        lines += _describe_sampling(config)
    if "vi" in commands:
        from dmcmc_cli.variational.inference import method_for

        posterior, vi = target.posterior(), config.settings.vi
        if "sample" not in commands:
            lines += [*posterior.describe(), *posterior.notes]
        method = method_for(posterior.has_gradients, vi)
        lines.append(
            f"vi: method {method}, {vi.family} family, {len(posterior.names):,} parameters"
        )
    return lines


def _describe_sampling(config: Config) -> list[str]:
    from dmcmc_cli.experiments.sampling import build_job
    from dmcmc_cli.mcmc.warmup import first_decision

    job, settings = build_job(config), config.settings
    run, sampler = job.run, job.sampler
    method = sampler.method
    if method == "auto":
        method += f" (it begins with {first_decision(job).plan.method})"
    kind = settings.neighborhood.kind if settings.neighborhood else settings.target.neighborhoods[0]
    budgets = [
        f"{getattr(run, key):,g} {key}"
        for key in ("steps", "sweeps", "seconds")
        if getattr(run, key)
    ]
    budget = f"until MCSE ≤ {run.mcse:g} and ESS ≥ {run.ess:g}, or {run.max_seconds:g} seconds"
    lines = [*job.target.describe(), *job.target.notes]
    lines.append(f"sample: method {method}, {kind} moves, tempering {sampler.tempering}")
    lines.append(f"run: {run.chains} chains, {budgets[0] if budgets else budget}")
    if not isinstance(sampler.balancing, str):
        balanced = job.balancing.is_balanced()
        verdict = "is balanced" if balanced else "is not balanced; informed is still exact with it"
        lines.append(f"balancing: {sampler.balancing.function} {verdict}")
    return lines
