"""One run of one command. Its module is imported only now, so that `vi` never waits for numba."""

from importlib import import_module

from dmcmc_cli.commands.context import Context
from dmcmc_cli.config import Config
from dmcmc_cli.files.result import Result


def run_one(command: str, config: Config, context: Context) -> Result:
    if command in ("sample", "exact") and config.settings.target.has_parts:
        return import_module(f"{__package__}.loci").run_loci(command, config, context)
    runner = getattr(import_module(f"{__package__}.{command}"), f"run_{command}")
    return runner(config, context)
