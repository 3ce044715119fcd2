"""Models that users write: a neural energy, a change point beside PyMC, and eight schools."""

import itertools
import runpy

import numpy as np
from common import ROOT, SCRATCH, command, median_of, once_compiled, peer, publish, run_parts
from scipy.special import expit, gammaln, softmax

import dmcmc_cli as dm

MODELS, COAL = ROOT / "configs" / "models", ROOT / "configs" / "data" / "coal.csv"
SIZES = {"visible": 500, "hidden": 16}
FORMS = {
    "`gradient`": "",
    "`gradient` and `vectorized`": "vectorized = True",
    "`vectorized`": "vectorized = True\ndel gradient",
}
EIGHT_SCHOOLS = """
import numpy as np
y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
initial = np.zeros(10)
def log_joint(theta):
    mu, tau, z = theta[0], np.exp(theta[1]), theta[2:]
    prior = -0.5 * (mu / 5) ** 2 - np.log1p((tau / 5) ** 2) + theta[1] - 0.5 * z @ z
    return prior - 0.5 * np.sum(((y - mu - tau * z) / sd) ** 2)
"""


def written(text):
    (path := SCRATCH / "model.py").write_text(text)
    return {"kind": "python", "file": path}


def chances_of_visible_units():
    """By enumerating the hidden ones."""
    own = runpy.run_path(str(MODELS / "boltzmann.py"), {"params": SIZES})
    hidden = np.array(list(itertools.product([0, 1], repeat=SIZES["hidden"])))
    fields = own["bias"] + hidden @ own["weights"].T
    return softmax(hidden @ own["hidden_bias"] + np.logaddexp(0, fields).sum(1)) @ expit(fields)


def boltzmann():
    rows, truth = [], chances_of_visible_units()
    variants = [{"name": m, "sampler": {"method": m}} for m in ("naive", "scan", "auto")]
    for form, ending in FORMS.items():
        target = written((MODELS / "boltzmann.py").read_text() + ending) | {"params": SIZES}
        config = {"seed": 1, "target": target, "neighborhood": "flip"}
        run = once_compiled("sample", config)
        found = dm.load(run["out"]).marginals.query("value == 1")
        budget = {"seconds": 15, "ess": 400, "mcse": 0.05}
        out = command("compare", config | {"compare": variants, "run": budget})["out"]
        table = dm.load(out).compare.set_index("name")
        speeds = table["ess_per_second"].where(table["converged"])
        rows.append(
            {"The file has": form}
            | {f"`{name}`": speed for name, speed in speeds.items()}
            | {f"Times `{name}`": speeds["auto"] / speeds[name] for name in ("naive", "scan")}
            | {"Seconds to converge": run["wall"]}
            | {"Worst error, in MCSE": ((found["probability"] - truth) / found["mcse"]).abs().max()}
        )
    publish("boltzmann", rows)


def change_point():
    years, counts = np.loadtxt(COAL, delimiter=",", skiprows=1).T
    early, spans = counts.cumsum()[:-1], np.arange(1, len(years))
    shapes, rates = 1 + np.array([early, counts.sum() - early]), 1 + np.array([spans, spans[::-1]])
    chances = softmax((gammaln(shapes) - shapes * np.log(rates)).sum(0))
    truth = dict(zip(("year", "early", "late"), np.array([years[:-1], *shapes / rates]) @ chances))
    target = {"kind": "python", "file": MODELS / "change_point.py", "low": 1851, "high": 1961}
    config = {"seed": 1, "target": target, "neighborhood": "step", "run": {"ess": 10_000}}
    run = once_compiled("sample", config)
    ours = dm.load(run["out"]).summary.set_index("variable").loc[list(truth)]
    speed = ours["ess"].min() / run["seconds"]["inference"]
    theirs = peer("run_pymc_change_point.py", COAL)
    row = {"dmcmc": speed, "PyMC": theirs["ess"] / theirs["seconds"]}
    error = ((ours["mean"] - list(truth.values())) / ours["mcse"]).abs().max()
    publish("change-point", [row | {"Times": speed / row["PyMC"], "Worst error, in MCSE": error}])


def eight_schools():
    config = {"seed": 1, "target": written(EIGHT_SCHOOLS)}
    run = once_compiled("vi", config)
    seconds = median_of(5, lambda: command("vi", config)["wall"])
    row = {"Converged": run["converged"], "Command": seconds, "Fit": run["seconds"]["inference"]}
    publish("eight-schools", [row])


if __name__ == "__main__":
    run_parts(boltzmann, change_point, eight_schools)
