"""The `dmcmc` command. Everything heavy is imported inside the command that needs it."""

from collections.abc import Callable
from typing import Any

import click

import dmcmc_cli
from dmcmc_cli.cli.terminal import Terminal
from dmcmc_cli.limits import collect_garbage_seldom
from dmcmc_cli.models import KINDS

Command = Callable[..., None]
_FILE = click.Path(allow_dash=True, readable=False)
_RUN = click.Path(file_okay=False, readable=False)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(dmcmc_cli.__version__, prog_name="dmcmc")
def main() -> None:
    """Bayesian inference from one YAML file: informed MCMC on discrete spaces, and Bayesian
    regression.

    \b
    Example:
      dmcmc init discrete_gaussian | dmcmc sample -
    """
    collect_garbage_seldom()


def _output_options(command: Command) -> Command:
    options = [
        click.option(
            "--set",
            "overrides",
            multiple=True,
            metavar="KEY=VALUE",
            help="Override a dotted key. Repeatable.",
        ),
        click.option(
            "--print", "table", metavar="TABLE", help="Print this table, not the main one."
        ),
        click.option("--json", "as_json", is_flag=True, help="Print run.json, not a table."),
        click.option(
            "--quiet", "-q", is_flag=True, help="No progress or messages, but for warnings."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _file_options(command: Command) -> Command:
    sheet = click.option("--sheet", help="The sheet of a workbook.")
    encoding = click.option("--encoding", help="Of a text file, unless it is Unicode or Western.")
    return sheet(encoding(command))


def _add_config_command(name: str, summary: str, example: str) -> None:
    @main.command(name, help=f"{summary}\n\n\b\nExample:\n  dmcmc {name} {example}")
    @click.argument("config", type=_FILE)
    @click.option("--out", type=_RUN, help="The run's folder.  [default: runs/NAME-TIMESTAMP]")
    @_output_options
    def command(**options: Any) -> None:
        from dmcmc_cli.cli.running import run_config

        run_config(name, **options)


_add_config_command(
    "sample", "Run MCMC on a discrete target.", "configs/selection.yaml --set run.mcse=0.005"
)
_add_config_command(
    "vi", "Fit a Gaussian posterior and estimate the evidence.", "configs/logistic.yaml"
)
_add_config_command(
    "compare", "Run samplers, or regression models, side by side.", "configs/gaussian.yaml"
)
_add_config_command("cv", "Cross-validate a regression.", "configs/selection.yaml")
_add_config_command(
    "exact",
    "Solve a small or sparse target, without error.",
    "configs/gaussian.yaml --print marginals",
)


@main.command()
@click.argument("config", type=_FILE)
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a dotted key."
)
@click.option("--quiet", "-q", is_flag=True, help="Say nothing unless there is a fault.")
def check(config: str, overrides: tuple[str, ...], quiet: bool) -> None:
    """Validate a config, its data and its model.

    \b
    Example:
      dmcmc check configs/logistic.yaml
    """
    with Terminal(quiet) as terminal:
        from dmcmc_cli.config import load_config

        lines = dmcmc_cli.check(load_config(config, overrides))
        terminal.print_lines([] if quiet else [*lines, "The config can be run."])


@main.command()
@click.argument("run", type=_RUN)
@_output_options
def resume(**options: Any) -> None:
    """Continue a stopped run, or extend a finished one.

    Budgets are totals: run.steps=2000 adds 1,000 steps to a run of 1,000.

    \b
    Example:
      dmcmc resume runs/first --set run.mcse=0.002
    """
    from dmcmc_cli.cli.running import resume_run

    resume_run(**options)


@main.command()
@click.argument("run", type=_RUN)
@click.argument("data", type=_FILE)
@_file_options
def predict(run: str, data: str, **file: str | None) -> None:
    """Predict new rows, with intervals, from a regression run.

    `mean` is the expected response, or the event's probability. `low` and `high` are the 95%
    interval of a new response, or of that probability; `mean_low` and `mean_high`, of the mean.

    \b
    Example:
      dmcmc predict runs/votes configs/data/election.csv
    """
    with Terminal() as terminal:
        terminal.print_table(dmcmc_cli.predict(run, data, **file))


def _add_writing_command(name: str, function: str, summary: str) -> None:
    @main.command(name, help=f"{summary}\n\n\b\nExample:\n  dmcmc {name} runs/first")
    @click.argument("run", type=_RUN)
    def command(run: str) -> None:
        with Terminal() as terminal:
            terminal.print_lines([str(getattr(dmcmc_cli, function)(run))])


_add_writing_command("report", "write_report", "Write report.html, with plots, in a run's folder.")
_add_writing_command("export", "export", "Write posterior.nc, for ArviZ, in a run's folder.")


def _complete_kind(context: Any, parameter: Any, start: str) -> list[str]:
    return [kind for kind in KINDS if kind.startswith(start)]


@main.command(epilog=f"KIND is one of: {', '.join(KINDS)}.")
@click.argument("kind", shell_complete=_complete_kind)
@click.option(
    "--data",
    type=_FILE,
    multiple=True,
    help="Fill it in from this file. Twice, for two files to link, or for z-scores and LD.",
)
@click.option("--response", help="The column to explain. By default it is guessed.")
@_file_options
def init(kind: str, data: tuple[str, ...], **options: str | None) -> None:
    """Print a commented starter config.

    \b
    Example:
      dmcmc init logistic_regression --data configs/data/election.csv > votes.yaml
    """
    with Terminal() as terminal:
        from dmcmc_cli.commands.init import starter

        terminal.print_text(starter(kind, data, **options))


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that gives a shell tab completion.

    \b
    Example:
      eval "$(dmcmc completion bash)"
    """
    from click.shell_completion import get_completion_class

    if script := get_completion_class(shell):
        click.echo(script(main, {}, "dmcmc", "_DMCMC_COMPLETE").source())
