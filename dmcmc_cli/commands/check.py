"""`check`: read everything, run nothing, and say what was understood."""

from dmcmc_cli.commands.compare import variants_of
from dmcmc_cli.config import Config, ConfigLike, load_config
from dmcmc_cli.errors import InputError, WrongCommand
from dmcmc_cli.inference.variational.inference import method_for
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.limits import sharing_cores
from dmcmc_cli.models.build import build_posterior


def check(config: ConfigLike | Config) -> list[str]:
    """Lines that describe the inputs and the run. Raises InputError at the first fault."""
    config = load_config(config)
    with sharing_cores(config.settings.run.workers):
        return _checked(config)


def _checked(config: Config) -> list[str]:
    if config.settings.sweep:
        from dmcmc_cli.commands.sweep import cells_of

        cells = cells_of(config)
        described = [_checked(cell.config) for cell in cells]
        return [f"sweep: {len(cells)} cells, of which the first is:", *described[0]]
    lines = _describe_loci(config) if config.settings.target.has_parts else _describe(config)
    if config.settings.compare:
        variants = variants_of(config)
        for variant in variants.values():
            _describe(variant)
        lines.append(f"compare: {', '.join(variants)}")
    return lines


def _describe_loci(config: Config) -> list[str]:
    from dmcmc_cli.commands.loci import loci_of

    loci, lines, faults = loci_of(config), list[str](), []
    for name, own in loci.items():
        try:
            if isinstance(own, InputError):
                raise own
            said = _describe(own)
            lines += [f"{name}: {line}" for line in said if "LD" in line] if lines else said
        except InputError as error:
            faults.append(f"In {name}: {error}")
    if faults:
        raise InputError(f"target.loci: {len(faults)} of {len(loci):,} are at fault. {faults[0]}")
    return [f"loci: {len(loci):,}, of which the first is:", *lines]


def _describe(config: Config) -> list[str]:
    """For whichever of `sample` and `vi` the target suits."""
    settings, vi = config.settings, config.settings.vi
    lines: list[str] = []
    refusals = []
    try:
        lines += _describe_sampling(config)
    except WrongCommand as refusal:
        refusals.append(refusal)
    try:
        posterior = build_posterior(settings.target)
    except WrongCommand:
        if refusals:
            raise refusals[0] from None
    else:
        lines += [*posterior.description, *posterior.notes] if refusals else []
        how = "closed form"
        if isinstance(posterior, Posterior):
            how = f"method {method_for(posterior.has_gradients, vi)}, {vi.family} family"
        lines.append(f"vi: {how}, {len(posterior.names):,} parameters")
    return [f"target: {settings.target.kind}", *lines]


def _describe_sampling(config: Config) -> list[str]:
    from dmcmc_cli.commands.exact import is_cheap, may_solve
    from dmcmc_cli.commands.jobs import build_job

    job, settings = build_job(config), config.settings
    run, sampler = job.run, job.sampler
    method = sampler.method
    if method == "auto":
        method += f" (it begins with {job.moves(job.first_tuning).methods[0]})"
    kind = settings.neighborhood.kind if settings.neighborhood else settings.target.neighborhoods[0]
    budgets = [
        f"{getattr(run, key):,g} {key}"
        for key in ("steps", "sweeps", "seconds")
        if getattr(run, key)
    ]
    budget = f"until MCSE ≤ {run.mcse:g} and ESS ≥ {run.ess:g}, or {run.max_seconds:g} seconds"
    lines = [*job.model.description, *job.model.notes]
    if may_solve(config) and is_cheap(job.model):
        lines.append("sample: it is cheap to solve exactly, so these settings will not be needed")
    lines.append(f"sample: method {method}, {kind} moves, tempering {sampler.tempering}")
    lines.append(f"run: {run.chains} chains, {budgets[0] if budgets else budget}")
    if not isinstance(sampler.balancing, str):
        balanced = job.balancing.is_balanced()
        verdict = "is balanced" if balanced else "is not balanced; informed is still exact with it"
        lines.append(f"balancing: {sampler.balancing.function} {verdict}")
    return lines
