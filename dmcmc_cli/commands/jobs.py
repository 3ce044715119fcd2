"""From a config to a model, and to the job of sampling it."""

from dmcmc_cli.config import Config
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.exact import refuse_if_impossible
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.settings import BALANCINGS
from dmcmc_cli.models.build import build_model

MOST_COORDINATES = 100  # in draws, by default


def model_of(config: Config) -> Model:
    return build_model(config.settings.target, config.settings.neighborhood)


def keeps_states(config: Config, model: Model) -> bool:
    states = config.settings.output.states
    return len(model.variables) <= MOST_COORDINATES if states is None else states


def build_job(config: Config, model: Model | None = None) -> Job:
    settings, model = config.settings, model or model_of(config)
    if isinstance(name := settings.sampler.balancing, str):
        balancing = Balancing(BALANCINGS.index(name))
    else:
        from dmcmc_cli.models.user.compiling import own_balancing

        balancing = own_balancing(name)
    refuse_if_impossible(model)
    keep_states = keeps_states(config, model)
    return Job(model, settings.sampler, settings.run, balancing, settings.seed, keep_states)
