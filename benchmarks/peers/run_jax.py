"""Usage: TOOL DATA PRIOR_SD (tune BEST_ELBO | RATE PARTICLES STEPS). Full-covariance ADVI.

`tune` searches for the cheapest settings that come within 0.1 nat of the best ELBO.
"""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

tool, data, prior_sd, *rest = sys.argv[1:]
frame, prior_sd = pd.read_csv(data, engine="pyarrow"), float(prior_sd)
y = frame.pop("y").to_numpy(float)
x = np.column_stack([np.ones(len(y)), (frame - frame.mean()) / frame.std()])
d, first_sd = x.shape[1], 2 / len(y) ** 0.5


def log_likelihood(theta, x, y):
    eta = x @ theta
    return jnp.sum(y * eta - jnp.logaddexp(0, eta))


def numpyro_fit(optimizer, particles, x, y):
    import numpyro
    from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_feasible

    def model():
        theta = numpyro.sample(
            "theta", numpyro.distributions.Normal(jnp.zeros(d), prior_sd).to_event(1)
        )
        numpyro.factor("y", log_likelihood(theta, x, y))

    guide = autoguide.AutoMultivariateNormal(
        model, init_loc_fn=init_to_feasible, init_scale=first_sd
    )
    svi = SVI(model, guide, optimizer, Trace_ELBO(particles))

    def result(state):
        params = svi.get_params(state)
        return params["auto_loc"], params["auto_scale_tril"]

    return svi.init(jax.random.key(0)), lambda key, state: svi.update(state)[0], result


def blackjax_fit(optimizer, particles, x, y):
    from blackjax.vi import fullrank_vi

    def log_joint(theta):
        return log_likelihood(theta, x, y) - 0.5 * jnp.sum(theta**2) / prior_sd**2

    vi = fullrank_vi.as_top_level_api(log_joint, optimizer, particles)
    state = vi.init(jnp.zeros(d))
    state = state._replace(chol_params=state.chol_params.at[:d].set(np.log(first_sd)))
    return (
        state,
        lambda key, s: vi.step(key, s)[0],
        lambda s: (s.mu, fullrank_vi._unflatten_cholesky(s.chol_params, d)),
    )


def fitter(rate, particles):
    @jax.jit
    def fit(steps, x, y):
        optimizer = optax.adam(lambda step: rate * 0.01 ** (step / steps), b2=0.99)
        state, step, result = globals()[f"{tool}_fit"](optimizer, particles, x, y)
        key = jax.random.key(1)
        return result(
            jax.lax.fori_loop(0, steps, lambda i, s: step(jax.random.fold_in(key, i), s), state)
        )

    return lambda steps: [np.asarray(part, float) for part in fit(steps, x, y)]


def elbo(mean, root):
    nodes, weights = np.polynomial.hermite_e.hermegauss(100 if len(y) < 10_000 else 8)
    centre, spread = x @ mean, np.linalg.norm(x @ root, axis=1)
    softplus = np.logaddexp(0, centre[:, None] + spread[:, None] * nodes) @ weights / weights.sum()
    divergence = ((mean @ mean + (root**2).sum()) / prior_sd**2 - d) / 2
    return (
        (y * centre - softplus).sum() - divergence + np.log(np.abs(np.diag(root)) / prior_sd).sum()
    )


def tune(best):
    found, most = {"seconds": np.inf}, 20.0
    for particles in (16, 4, 1):
        for rate in first_sd * np.array([0.1, 0.3, 1, 3]):
            fit, steps, seconds = fitter(rate, particles), 50, 0.0
            fit(1)
            while 1.5 * seconds < min(found["seconds"], most):
                start = time.perf_counter()
                q, seconds = fit(steps), time.perf_counter() - start
                if elbo(*q) > best - 0.1 and seconds < found["seconds"]:
                    found = {
                        "seconds": seconds,
                        "settings": [float(f"{rate:.3g}"), particles, steps],
                    }
                steps = int(1.5 * steps)
    return found


if rest[0] == "tune":
    print(json.dumps(tune(float(rest[1]))))
else:
    fit, steps = fitter(float(rest[0]), int(rest[1])), int(rest[2])
    fit(steps)
    start = time.perf_counter()
    q = fit(steps)
    seconds = time.perf_counter() - start
    print(json.dumps({"fit": seconds, "elbo": elbo(*q), "extra": time.perf_counter() - start}))
