"""Variational fits at scale."""

from common import command, publish
from problems import autoregressive


def at_scale(n, d):
    run = command("vi", {"seed": 1, "target": autoregressive(n, d, "logistic", rho=0.5)})
    row = {
        "Rows × columns": f"{n:,} × {d:,}",
        "Converged": run["converged"],
        "Seconds": run["wall"],
    }
    row |= {"Peak MB": run["megabytes"], "Data MB": 8e-6 * n * d}
    return row | {"Evidence MCSE": run["log_evidence_mcse"], "Pareto k": run["pareto_k"]}


if __name__ == "__main__":
    publish("vi-scale", [at_scale(10**6, 100), at_scale(10_000, 1000)])
