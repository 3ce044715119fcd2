import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers import assert_within_error, config, row, write
from scipy import integrate, special

import dmcmc_cli as dm
from dmcmc_cli.arrays import frozen
from dmcmc_cli.config import load_config
from dmcmc_cli.experiments.api import execute
from dmcmc_cli.experiments.ledger import Context, Interrupted
from dmcmc_cli.targets.linkage import build, candidates, target, tiles
from dmcmc_cli.targets.linkage.fields import Field
from dmcmc_cli.targets.linkage.models import GIVEN_WEIGHTS, MatchingPrior

LEFT = pd.DataFrame({"a": ["x", "y", "x"], "b": ["1", "2", ""]})
RIGHT = pd.DataFrame({"a": [" X", "y", "z", "y"], "b": ["1", "1", "2", "2"]})


def linkage(left=LEFT, right=RIGHT, **keys):
    return {
        "kind": "record_linkage",
        "left": left,
        "right": right,
        "fields": list(left.columns),
    } | keys


def chances(result, shape):
    table = result.links.set_index(["left", "right"])
    table = table.reindex(
        list(itertools.product(*(range(1, n + 1) for n in shape))), fill_value=0.0
    )
    return table["probability"].to_numpy(float), table["mcse"].to_numpy(float)


@pytest.fixture(autouse=True)
def _list_every_pair(monkeypatch):
    monkeypatch.setattr(target, "LEAST_LISTED", 0.0)


def with_weights(monkeypatch, weights):
    """Replace the model by given link weights."""
    weights, real = np.array(weights, float), build._pairs
    with np.errstate(divide="ignore"):
        fixed = frozen(np.log(weights).ravel())
    monkeypatch.setattr(build, "_pairs", lambda *args: real(*args)._replace(fixed=fixed.clip(-700)))
    prior = MatchingPrior.of(GIVEN_WEIGHTS, *weights.shape)
    monkeypatch.setattr(MatchingPrior, "of", lambda *args: prior)
    left, right = (pd.DataFrame({"a": ["x"] * n}) for n in weights.shape)
    return dm.sample(config(linkage(left, right, model="hit_miss"), mcse=0.003))


def test_the_estimate_is_not_the_greedy_one(monkeypatch):
    result = with_weights(monkeypatch, [[10, 9], [8, 0]])
    assert_within_error(*chances(result, (2, 2)), [0.10, 0.81, 0.80, 0])
    assert result.links.query("linked")[["left", "right"]].to_numpy().tolist() == [[1, 2], [2, 1]]


def test_rivals_share_a_record(monkeypatch):
    result = with_weights(monkeypatch, [[4, 4]])
    assert_within_error(*chances(result, (1, 2)), [4 / 9, 4 / 9])
    assert not result.links["linked"].any()


def test_blank_records_follow_the_prior():
    blank = pd.DataFrame({"a": [""] * 3})
    links = row(dm.sample(config(linkage(blank, blank))).summary, "n_links")
    assert_within_error(links["mean"], links["mcse"], 1.5)


def agreement(i, j, field):
    a, b = LEFT[field][i].strip().lower(), RIGHT[field][j].strip().lower()
    return a == b if a and b else None


def comparison_mass(links):
    m, mass = len(links), 1.0
    for field in "ab":
        linked = Counter(agreement(i, j, field) for i, j in links)
        rest = Counter(agreement(i, j, field) for i in range(3) for j in range(4)) - linked
        mass *= np.prod([special.beta(1 + c[True], 1 + c[False]) for c in (linked, rest)])
    return mass * special.factorial(4 - m) * special.beta(1 + m, 1 + 3 - m)


def hit_miss_mass(links, delta=0.1):
    """From the generative model: Poisson counts of linked, left-only and right-only entities."""
    m = len(links)

    def counts(p, rate):
        return np.exp(-rate) * (rate * p) ** m * (rate * (1 - p) / 2) ** (7 - 2 * m)

    mass = integrate.dblquad(counts, 4, 7, 0, 1)[0]
    for field, (i, j) in itertools.product("ab", links):
        values = pd.concat([LEFT[field], RIGHT[field]]).str.strip().str.lower()
        theta = values[values != ""].value_counts(normalize=True)
        if agreement(i, j, field) is not None:
            seen = values.iloc[i], values.iloc[3 + j]
            given_truth = [(1 - delta) * (theta.index == v) + delta * theta[v] for v in seen]
            mass *= (theta * given_truth[0] * given_truth[1]).sum() / (
                theta[seen[0]] * theta[seen[1]]
            )
    return mass


@pytest.mark.parametrize(
    ("keys", "mass"),
    [({}, comparison_mass), ({"model": "hit_miss", "distortion": 0.1}, hit_miss_mass)],
)
def test_both_models_match_enumeration(keys, mass):
    totals, whole = np.zeros((3, 4)), 0.0
    for partners in set(itertools.permutations([0, 1, 2, 3, -1, -1, -1], 3)):
        links = [(i, j) for i, j in enumerate(partners) if j >= 0]
        whole += (weight := mass(links))
        for link in links:
            totals[link] += weight
    settings = config(linkage(**keys), mcse=0.003)
    np.testing.assert_allclose(chances(dm.exact(settings), (3, 4))[0], totals.ravel() / whole)
    assert_within_error(*chances(dm.sample(settings), (3, 4)), totals.ravel() / whole)


def people(n, seed):
    rng = np.random.default_rng(seed)
    words = {
        name: ["".join(rng.choice(list("abcdefghijklmnop"), 8)) for _ in range(n)]
        for name in ("first", "last")
    }
    return pd.DataFrame(
        words | {"born": rng.integers(10**7, 10**8, n).astype(str), "area": rng.integers(5, size=n)}
    )


FIELDS = {"first": "name", "last": "name", "born": "edit"}


def test_unrelated_files_give_no_link():
    result = dm.sample(config(linkage(people(150, 0), people(150, 1), fields=FIELDS)))
    assert result.converged
    assert not result.links["linked"].any()


def test_records_with_typos_and_blanks_are_linked():
    left = people(130, 0)
    left.loc[70:79, ["last", "born"]] = ""
    right = pd.concat(
        [left[:80].assign(first=lambda d: d["first"].str[:-1].str.upper()), people(40, 1)]
    )
    settings = config(linkage(left, right.rename(columns={"born": "dob"}), fields=FIELDS))
    settings["target"]["fields"] = FIELDS | {
        "born": {"left": "born", "right": "DOB", "compare": "edit"}
    }
    result = dm.sample(settings)
    linked = result.links.query("linked")
    assert list(linked["left"]) == list(linked["right"]) == list(range(1, 81))
    assert result.matchings["imputation"].nunique() == 20
    assert not result.matchings.duplicated(["imputation", "right"]).any()
    assert result.pruned_pairs > 10_000


def test_the_bound_on_pruned_links_holds_against_enumeration(monkeypatch):
    settings = config(linkage(model="hit_miss", distortion=0.05))
    whole = dm.exact(settings).links
    monkeypatch.setattr(candidates, "KEEP_ALL", 0)
    monkeypatch.setattr(candidates, "NEGLIGIBLE", np.log(0.1))
    result = dm.sample(settings)
    lost = (
        whole["probability"].sum()
        - whole.merge(result.links[["left", "right"]])["probability"].sum()
    )
    assert 0.005 < lost < result.pruned_links_bound < 5 * lost


def test_blocking_forbids_links_across_blocks_but_a_blank_agrees_with_anything():
    left, right = LEFT.assign(area=["n", "s", ""]), RIGHT.assign(area=["N", "n", "s", ""])
    links = dm.exact({"target": linkage(left, right, fields=["a"], block_on=["area"])}).links
    assert links.groupby("left")["right"].apply(list).tolist() == [[1, 2, 4], [3, 4], [1, 2, 3, 4]]


def test_levels_of_agreement():
    values = np.array(["", "martha", "marhta", "marta b", "john"], object)
    for comparison, levels in (
        ("name", [4, 0, 1, 2, 3]),
        ("edit", [4, 0, 1, 3, 3]),
        ("exact", [2, 0, 1, 1, 1]),
    ):
        field = Field("f", comparison, values, np.arange(5), np.arange(5))
        assert field.levels(np.array([1]), np.arange(5))[0].tolist() == levels


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("id,a\n7,x\n8,y\n7,z", {"id": "id"}, "row 4, column 'id': the id '7' is also in row 2"),
        ("id,a\n7,x", {"fields": ["aa"]}, "no column 'aa'. Did you mean 'a'"),
        ("", {}, "empty"),
        ("id,a\n", {}, "no rows"),
        ("a\nw\nx\ny\nz", {}, "16 pairs.*block_on"),
    ],
)
def test_bad_input_is_named(monkeypatch, text, keys, words):
    monkeypatch.setattr(tiles, "MOST_PAIRS", 15)
    path = write("f.csv", text)
    with pytest.raises(dm.InputError, match=words):
        dm.sample(
            {
                "target": {"kind": "record_linkage", "left": path, "right": path, "fields": ["a"]}
                | keys
            }
        )


def test_files_with_no_plausible_pair_give_no_link():
    left, right = (pd.DataFrame({"a": [f"{side}{i}" for i in range(200)]}) for side in "lr")
    result = dm.sample(config(linkage(left, right, model="hit_miss")))
    assert result.converged
    assert not result.links["linked"].any()


def test_an_interrupt_between_epochs_leaves_sound_tables():
    context = Context()
    context.stop.set()
    with pytest.raises(Interrupted) as interruption:
        execute("sample", load_config(config(linkage())), context)
    assert interruption.value.result.links["probability"].between(0, 1).all()
