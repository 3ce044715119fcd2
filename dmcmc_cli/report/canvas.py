"""What every plot is made with."""

from typing import Any, NamedTuple

from matplotlib.figure import Figure

from dmcmc_cli.files.result import Result

MOST_BARS = 40
CROSSES = " Crosses mark the exact values."
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A dollar sign in a name is just that.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    title: str
    caption: str
    figure: Figure


class Subject(NamedTuple):
    """A run, and its exact answer if that is known."""

    run: Result
    exact: Result | None

    def table(self, name: str) -> Any:
        is_plain = name in self.run.table_names and "sweep" not in self.run.run
        return self.run.table(name) if is_plain and len(self.run.table(name)) else None

    def truth(self, name: str) -> Any:
        """The exact probability of each row of the run's table."""
        if self.exact is None:
            return None
        own, exact = self.run.table(name), self.exact.table(name)
        keys = [key for key in ("variable", "value") if key in own]
        return (
            own[keys]
            .astype(str)
            .merge(exact.astype(dict.fromkeys(keys, str)), "left")["probability"]
        )


def new_figure(
    rows: int = 1, columns: int = 1, height: float = 3.0, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def short(name: object, most: int = 32) -> str:
    return text if len(text := str(name)) <= most else text[: most - 1] + "…"


def label_rows(axis: Any, names: Any) -> None:
    axis.set_yticks(range(len(names)), list(map(short, names)))
    axis.set_ylim(len(names) - 0.5, -0.5)
