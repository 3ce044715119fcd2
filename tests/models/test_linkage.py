import itertools
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import assert_within_error, config, row, write
from people import noisy, people, population
from scipy import integrate, special

import dmcmc_cli as dm
from dmcmc_cli.arrays import frozen
from dmcmc_cli.commands.api import execute
from dmcmc_cli.commands.context import Context, Interrupted
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.model import first_moves
from dmcmc_cli.models.linkage import candidates, tables
from dmcmc_cli.models.linkage.matching import build, paths
from dmcmc_cli.models.linkage.matching.beliefs import Beliefs
from dmcmc_cli.models.linkage.matching.prior import MatchingPrior

pytestmark = pytest.mark.usefixtures("never_exact")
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
    monkeypatch.setattr(tables, "LEAST_LISTED", 0.0)


class FlatPrior(MatchingPrior):
    def draw_log_odds(self, m, rng):
        return 0.0


def with_weights(monkeypatch, weights):
    """Replace the model by given link weights."""
    weights, real = np.array(weights, float), build._pairs
    with np.errstate(divide="ignore"):
        fixed = frozen(np.log(weights).ravel())
    monkeypatch.setattr(build, "_pairs", lambda *args: real(*args)._replace(fixed=fixed.clip(-700)))
    prior = FlatPrior(0, *sorted(weights.shape)[::-1], frozen(np.zeros(min(weights.shape) + 1)))
    monkeypatch.setattr(MatchingPrior, "of", lambda *args: prior)
    left, right = (pd.DataFrame({"a": ["x"] * n}) for n in weights.shape)
    return dm.sample(config(linkage(left, right, model="hit_miss", distortion=0.1), mcse=0.003))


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
    """With the model's own rates among strangers, and its own weights."""
    evidence, m = fitted(), len(links)
    mass = special.factorial(4 - m) * special.beta(1 + m, 1 + 3 - m)
    for field, odds, weight in zip(evidence.fields, evidence.odds, evidence.weights):
        seen = [(agreement(i, j, field.name), field.codes[[i, 3 + j]]) for i, j in links]
        seen = [
            (is_equal, odds[codes, 1 - is_equal].mean())
            for is_equal, codes in seen
            if is_equal is not None
        ]

        def density(a, seen=seen, weight=weight):
            return (
                a**5
                * np.prod([(a if is_equal else 1 - a) * own for is_equal, own in seen]) ** weight
            )

        mass *= integrate.quad(density, 0.5, 1)[0]
    return mass


@cache
def fitted():
    return model_of(load_config({"target": linkage()})).found.evidence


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
    np.testing.assert_allclose(chances(dm.exact(settings), (3, 4))[0], totals.ravel() / whole, 1e-5)
    assert_within_error(*chances(dm.sample(settings), (3, 4)), totals.ravel() / whole)


def test_two_files_of_the_same_two_records_are_linked_rightly():
    both = pd.DataFrame({"a": ["x", "y"], "b": ["1", "2"], "c": ["p", "q"]})
    found = chances(dm.exact({"target": linkage(both, both.copy())}), (2, 2))[0]
    assert (found[[0, 3]] > 0.99).all() and (found[[1, 2]] < 0.001).all()


class Script:
    """Stands in for a random stream. It answers 0 once its script runs out, and notes the forks."""

    def __init__(self, answers):
        self.answers, self.sizes = list(answers), []

    def below(self, n):
        self.sizes.append(n)
        return (self.answers + [0] * len(self.sizes))[len(self.sizes) - 1]


def path_flows(walk, path, start):
    """π(x) P(x, y) for one visit to a record, by trying every answer of the random stream."""
    links = walk.left_links[walk.left_links >= 0]
    mass = np.exp(walk.log_weight(links) + path.guide.log_attempt(start, walk.left_links[start]))
    flows, scripts = Counter(), [[]]
    while scripts:
        rng = Script(scripts.pop())
        log_ratio = path.propose(start, walk.left_links, walk.right_links, rng)
        for i in range(len(rng.answers), len(rng.sizes)):
            taken = rng.answers + [0] * (i - len(rng.answers))
            scripts += [[*taken, answer] for answer in range(1, rng.sizes[i])]
        made, broken = path.made[: path.sums.n_made], path.broken[: path.sums.n_broken]
        if log_ratio > -np.inf:
            log_ratio += walk.log_weight(made) - walk.log_weight(broken)
            after = frozenset(links) - set(broken) | set(made)
            flows[frozenset(links), after] += mass * min(1, np.exp(log_ratio)) / np.prod(rng.sizes)
    return flows


@pytest.mark.parametrize("longest", [2, 16])
def test_paths_keep_detailed_balance_at_each_record(monkeypatch, longest):
    monkeypatch.setattr(paths, "_CERTAIN", 4)
    monkeypatch.setattr(paths, "LONGEST", longest)
    left, right = LEFT.assign(area=["n", "", ""]), RIGHT.assign(area=["n", "n", "s", ""])
    linked = model_of(load_config({"target": linkage(left, right, block_on=["area"])}))
    tuning, moves = first_moves(linked)
    fixed, guide = (
        moves.new_state(linked.given_start(0)).continuous,
        linked._guide(tuning["chances"])[0],
    )
    for start in range(3):
        flows = Counter()
        for x in np.concatenate(list(linked.states())):
            walk = as_plain(moves.new_state(x)._replace(continuous=fixed))
            walk.restore()
            flows.update(path_flows(walk, as_plain(paths.Path.empty(guide)), start))
        assert max(len(after - before) for before, after in flows) == min(longest, 3)
        np.testing.assert_allclose([flows[y, x] for x, y in flows], list(flows.values()), rtol=1e-5)


def test_beliefs_are_exact_without_cycles():
    ends = np.array([0, 0, 1]), np.array([0, 1, 0])
    beliefs = Beliefs.propagated(np.log([10.0, 9.0, 8.0]), ends, (2, 2))
    np.testing.assert_allclose(beliefs.linked, [0.10, 0.81, 0.80])
    np.testing.assert_allclose(beliefs.alone, [[0.09, 0.20], [0.10, 0.19]])


def test_chains_pass_between_matchings_that_no_one_trade_joins(monkeypatch):
    """Two ways round a ring of six, with every other matching a million times less likely."""
    ring = 1e6 * (np.eye(6) + 1.2 * np.roll(np.eye(6), 1, axis=1))
    result = with_weights(monkeypatch, ring)
    assert result.converged
    assert_within_error(*(c[0] for c in chances(result, (6, 6))), 1 / (1 + 1.2**6))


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


def test_exchanged_names_are_evidence_for_a_link():
    """With no birth date, nothing else tells these ten from strangers."""
    left = people(200, 0)
    right = pd.concat([left[:150], people(50, 1)])
    right.iloc[:30, :2] = right.iloc[:30, [1, 0]].to_numpy()
    right.iloc[:10, 2] = ""
    result = dm.sample(config(linkage(left, right, fields=FIELDS)))
    linked = result.links.query("linked")
    assert list(linked["left"]) == list(linked["right"]) == list(range(1, 151))
    assert sorted(result.exchanged["record"]) == list(range(1, 31))


def test_nothing_is_pruned_on_request():
    settings = config(linkage(people(120, 0), people(120, 0), fields=FIELDS, prune=0), steps=100)
    assert dm.sample(settings).candidate_pairs == 120**2


@pytest.mark.parametrize("shared", [0, 150])
def test_pruning_moves_no_probability_by_more_than_its_error(shared):
    everyone = population(600 - shared)[["first", "last", "sex"]]
    target = linkage(everyone[:300], noisy(everyone[-300:], 0.2), fields=["first", "last", "sex"])
    pruned, whole = (dm.sample(config(target | {"prune": prune})) for prune in (0.001, 0))
    assert pruned.pruned_pairs > 1000 and whole.pruned_pairs == 0
    both = pruned.links.merge(whole.links, on=["left", "right"])
    errors = np.hypot(both["mcse_x"], both["mcse_y"])
    assert_within_error(both["probability_x"], errors, both["probability_y"], 1e-3)
    ours, truth = (row(run.summary, "n_links") for run in (pruned, whole))
    error = np.hypot(ours["mcse"], truth["mcse"])
    assert_within_error(ours["mean"], error, truth["mean"], 2 * pruned.pruned_links_bound)


def test_hit_miss_learns_its_distortion():
    everyone = population(500)[["first", "last", "born", "town"]]
    target = linkage(everyone[:350], noisy(everyone[150:], 0.2), model="hit_miss")
    learnt, too_low = (dm.sample(config(target | keys)) for keys in ({}, {"distortion": 0.001}))
    assert_within_error(learnt.weights.query("level == 'different'")["among_links"], 0.03, 0.2)
    found, fewer = (run.links.query("linked and left == right + 150") for run in (learnt, too_low))
    assert len(found) > 180 > len(fewer)


def test_the_last_few_records_of_two_files_that_match_find_each_other(monkeypatch):
    monkeypatch.setattr(candidates, "COMPARE_ALL", 5000)
    left = people(300, 0)
    right = left.assign(born=left["born"].mask(left.index < 20, "0"))
    right.loc[:19, ["first", "last"]] = "x" + right.loc[:19, ["first", "last"]] + "x"
    linked = dm.sample(config(linkage(left, right, fields=FIELDS))).links.query("linked")
    assert list(linked["left"]) == list(linked["right"]) == list(range(1, 301))


def test_blocking_forbids_links_across_blocks_but_a_blank_agrees_with_anything():
    left, right = LEFT.assign(area=["n", "s", ""]), RIGHT.assign(area=["N", "n", "s", ""])
    links = dm.exact({"target": linkage(left, right, fields=["a"], block_on=["area"])}).links
    assert links.groupby("left")["right"].apply(list).tolist() == [[1, 2, 4], [3, 4], [1, 2, 3, 4]]


@pytest.mark.parametrize("rules", [["b", "c"], [["b"], ["a", "c"]]], ids=str)
def test_any_mix_of_rules_and_blanks_gives_each_allowed_pair_once(rules):
    rng = np.random.default_rng(0)
    left, right = (rng.choice(["", *"pqrst"], (n, 3)) for n in (40, 50))
    a, b, c = np.moveaxis((left[:, None] == right) | (left[:, None] == "") | (right == ""), 2, 0)
    frames = (pd.DataFrame(side, columns=list("abc")) for side in (left, right))
    settings = load_config({"target": linkage(*frames, fields=["a"], block_on=rules)})
    allowed = b & c if rules == ["b", "c"] else b | a & c
    np.testing.assert_array_equal(
        model_of(settings.varied(settings.resolved)).ends, allowed.nonzero()
    )


@pytest.mark.parametrize(
    ("text", "keys", "words"),
    [
        ("id,a\n7,x\n8,y\n7,z", {"id": "id"}, "row 4, column 'id': the id '7' is also in row 2"),
        ("id,a\n7,x", {"fields": ["aa"]}, "no column 'aa'. Did you mean 'a'"),
        ("", {}, "empty"),
        ("id,a\n", {}, "no rows"),
        ("a\nx", {"right": "./f.csv"}, "the same file.*kind: deduplication"),
        ("a\nx", {"fields": {"a": "date"}}, "row 2, column 'a': 'x' is no date"),
        ("a\n1\n$2", {"fields": {"a": "number"}}, "row 3, column 'a'.*not a plain number"),
    ],
)
def test_bad_input_is_named(text, keys, words):
    target = {"kind": "record_linkage", "left": write("f.csv", text), "right": write("g.csv", text)}
    with pytest.raises(dm.InputError, match=words):
        dm.sample({"target": target | {"fields": ["a"]} | keys})


def test_a_field_that_one_file_names_otherwise_gets_the_syntax():
    with pytest.raises(dm.InputError, match=r"no column 'b', only 'a', 'c'.*left: dob"):
        dm.check({"target": linkage(right=RIGHT.rename(columns={"b": "c"}))})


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
