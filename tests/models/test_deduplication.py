import math
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from forking import law_of
from helpers import assert_within_error, config, dmcmc, row, write
from people import noisy, population, words
from scipy.special import logsumexp
from scipy.stats import gamma, qmc
from small_targets import job_for

import dmcmc_cli as dm
from dmcmc_cli.commands import ledger
from dmcmc_cli.commands.jobs import model_of
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.config import load_config
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.models.linkage import candidates, tables
from dmcmc_cli.models.linkage.partition import model as partition_model
from dmcmc_cli.models.linkage.partition.split_merge import SplitMerge

FIELDS = {"first": "name", "last": "name", "born": "date", "town": "exact", "sex": "exact"}
FEW = pd.DataFrame(
    {
        "name": ["martha", "marhta", "martha", "marta b", "john", "jon", "john", ""],
        "code": ["x", "x", "y", "x", "y", "y", "z", "z"],
    }
)


def deduplication(frame, fields=None, **keys):
    fields = fields or {name: FIELDS.get(name, "exact") for name in frame}
    return {"kind": "deduplication", "data": frame, "fields": fields} | keys


def partitions(records):
    if not records:
        yield []
        return
    for rest in partitions(records[1:]):
        yield [(records[0],), *rest]
        yield from ([*rest[:i], (records[0], *own), *rest[i + 1 :]] for i, own in enumerate(rest))


def pair_chances(frame, evidence):
    """Of the model as the manual states it, with its hyperparameters integrated by Sobol points."""

    def draws(field):
        points = qmc.Sobol(field.n_levels + 1, seed=0).random(2**14)
        rates = gamma.ppf(points[:, 1:], field.prior)
        rates /= rates.sum(axis=1, keepdims=True)
        return rates[rates[:, -1] <= 0.5], points[rates[:, -1] <= 0.5, 0]

    hyperparameters = list(map(draws, evidence.fields))

    @cache
    def log_ratio(f, cluster):
        field, odds, (rates, discount) = evidence.fields[f], evidence.odds[f], hyperparameters[f]
        a, seen, total = rates[:, 0], Counter(), 0 * discount
        d = discount * (1 - a)
        theta = (1 - d) / a - 1
        for value in filter(None, field.codes[list(cluster)]):  # one record after another
            if seen:
                weight = (
                    (seen[value] - d) * odds[value, 0] if value in seen else theta + d * len(seen)
                )
                total = total + np.log(weight / (theta + seen.total()))
            seen[value] += 1
        ranked = sorted(seen, key=lambda v: (-seen[v], -field.counts[v], v))
        for i, v in enumerate(ranked[1:], 1):
            levels = list(field.comparison.of_unequal(np.full(i, v), np.array(ranked[:i])))
            level = levels[0] if levels[0] < field.n_levels - 1 else min(levels)
            r = ranked[levels.index(level)]
            share = 1 if r == ranked[0] else seen[r] / sum(seen[u] for u in ranked[:i])
            mixed = np.average(odds[[v, r], level], weights=[seen[v], seen[r]])
            total = total + np.log(rates[:, level] / (1 - a) * share * mixed)
        return evidence.weights[f] * total

    logs, together = [], []
    for clusters in partitions(tuple(range(len(frame)))):
        sizes, log = Counter(), 0.0
        for size in map(len, clusters):
            log += math.log(math.factorial(size) * (sizes[size] + 1 / (size * (size + 1))))
            sizes[size] += 1
        for f in range(len(evidence.fields)):
            log += logsumexp(sum(log_ratio(f, own) for own in clusters))
        names = np.array([next(own[0] for own in clusters if i in own) for i in range(len(frame))])
        logs.append(log)
        together.append((names[:, None] == names)[np.triu_indices(len(frame), 1)])
    return np.exp(logs - logsumexp(logs)) @ np.array(together)


def test_enumeration_is_of_the_stated_model(monkeypatch):
    monkeypatch.setattr(tables, "LEAST_LISTED", 0.0)
    settings = {"target": deduplication(FEW[:6], {"name": "name", "code": "exact"})}
    truth = pair_chances(FEW[:6], model_of(load_config(settings)).found.evidence)
    np.testing.assert_allclose(dm.exact(settings).links["probability"], truth, atol=5e-4)


@pytest.mark.parametrize(
    ("method", "keys"),
    [("scan", {}), ("scan", {"block_on": ["area"]}), ("naive", {}), ("informed", {})],
)
def test_partitions_of_eight_records_match_enumeration(monkeypatch, method, keys):
    monkeypatch.setattr(tables, "LEAST_LISTED", 0.0)
    frame = FEW.assign(area=["n", "", "s", "s", "", "n", "s", "n"])
    settings = config(deduplication(frame, {"name": "name", "code": "exact"}, **keys), method)
    sampled, exact = dm.sample(settings), dm.exact(settings)
    ours = sampled.links.merge(exact.links[exact.links["mcse"] == 0], on=["left", "right"])
    assert sampled.converged and len(ours) >= 19
    assert_within_error(ours["probability_x"], ours["mcse_x"], ours["probability_y"])
    ours, truth = (row(run.summary, "n_entities") for run in (sampled, exact))
    assert_within_error(ours["mean"], ours["mcse"], truth["mean"])


class Threshold:
    """The log of a uniform variate."""

    def __init__(self, uniform):
        self.uniform = uniform

    def __lt__(self, log_ratio):
        return self.uniform < math.exp(min(log_ratio, 0.0))


@pytest.mark.parametrize("kind", ["groups", "splits"])
def test_every_move_is_in_detailed_balance(kind):
    """On a path of records and one chord, so that some partitions are not connected."""
    model = job_for("deduplication", "link").model
    is_kept = np.isin(10 * model.first + model.second, [1, 12, 23, 34, 13])
    found = replace(model.found, pairs=model.found.pairs.part(is_kept))
    model = partition_model.Deduplication(model.records, found, model.values)
    chances = np.array([0.9, 0.1, 0.05, 0.97, 0.02])
    moves = model.moves(model.first_tuning([]) | {"chances": chances})
    states = [x for x in np.concatenate(list(model.states())) if model.log_target(x) > -np.inf]
    assert len(states) == 20

    def state_at(x):
        state = as_plain(moves.new_state(x.copy()))
        state.restore()
        return state

    def mass(x):
        state, sizes = state_at(x), np.bincount(np.bincount(x))[1:]
        prior = [
            math.factorial(s) * (m + 1 / (s * (s + 1)))
            for s, count in enumerate(sizes, 1)
            for m in range(count)
        ]
        return np.prod(prior) * math.exp(state.log_likelihood())

    def move(state, number, rng):
        if kind == "groups":
            scan = as_plain(moves.own_samplers["scan"](Scan.along(1, 1)))
            scan.visit(state, number, [Threshold(rng.uniform())], rng)
        else:
            watched = np.arange(len(chances)) == number
            as_plain(SplitMerge.of(model.first, model.second, watched, 5)).step(state, rng)

    reached = set()
    for number in range(moves.n_sites if kind == "groups" else len(chances)):
        flows = Counter()
        for x in states:

            def step(rng, x=x, number=number):
                move(state := state_at(x), number, rng)
                assert state.log_likelihood() == pytest.approx(state_at(state.x).log_likelihood())
                return tuple(state.x)

            flows.update({(tuple(x), y): mass(x) * p for y, p in law_of(step).items()})
        np.testing.assert_allclose([flows[y, x] for x, y in flows], list(flows.values()), 1e-5)
        reached |= {y for x, y in flows if x != y}
    assert len(reached) == len(states)


def with_duplicates(frame, count):
    entities = np.append(np.arange(len(frame)), np.random.default_rng(1).integers(150, size=count))
    copies = noisy(frame.iloc[entities[len(frame) :]], 0.08)
    return pd.concat([frame, copies], ignore_index=True), entities


def assert_finds(result, entities, least):
    links = result.links.assign(true=lambda d: entities[d["left"] - 1] == entities[d["right"] - 1])
    n_true = (np.bincount(entities) * (np.bincount(entities) - 1) // 2).sum()
    assert 2 * links.query("linked")["true"].sum() / (links["linked"].sum() + n_true) > least
    assert links.query("probability > 0.99")["true"].mean() >= 0.98


def test_a_search_finds_the_duplicates_among_too_many_pairs_to_compare():
    frame, entities = with_duplicates(population(2500), 400)
    result = dm.sample(
        config(deduplication(frame), "scan", mcse=0.03) | {"output": {"review": True}}, "out"
    )
    assert result.converged and result.pruned_pairs > 4e6
    assert_finds(result, entities, 0.97)
    assert f"Clusters: {result.clusters['cluster'].nunique():,}, of 2,900" in result.verdict
    count = row(result.summary, "n_entities")
    assert abs(count["mean"] - 2500) < 3 * count["sd"] + 2
    imputed = result.partitions.groupby("imputation")["cluster"].agg(["size", "nunique"])
    assert list(imputed["size"]) == [2900] * 20
    assert_within_error(imputed["nunique"].mean(), count["sd"] / 10**0.5, count["mean"])
    linked, names = result.links.query("linked"), result.clusters.set_index("record")["cluster"]
    assert list(names[linked["left"]]) == list(names[linked["right"]])
    doubt = result.review.iloc[0]
    assert doubt["last_right"] == frame["last"][doubt["right"] - 1]
    page = dm.write_report("out").read_text()
    assert (
        "Sizes of the clusters" in page and "What agreement" in page and doubt["last_right"] in page
    )


def test_the_review_has_every_doubtful_pair_with_its_values_as_they_were_compared():
    people = population(200)
    frame = noisy(pd.concat([people] * 5), 0.3)
    frame.iloc[::10, :2] = frame.iloc[::10, [1, 0]].to_numpy()
    result = dm.sample(config(deduplication(frame), steps=10**5) | {"output": {"review": True}})
    doubtful, review = result.links.query("0.05 <= probability <= 0.95"), result.review
    assert {*zip(review["left"], review["right"])} == {*zip(doubtful["left"], doubtful["right"])}
    assert review["left"].isin(result.exchanged["record"]).any()
    is_equal = review["last_left"] == review["last_right"]
    assert (review["last_log_ratio"][is_equal] > 0).all()


@pytest.mark.parametrize("count", [0, 200])
def test_households_are_not_taken_for_people(count):
    rng, frame = np.random.default_rng(5), population(1000)
    homes = rng.integers(500, size=1000)
    shared = {name: words(500, rng)[homes] for name in ("street", "phone")}
    frame, entities = with_duplicates(
        frame.assign(**shared, **frame.loc[homes, ["last", "town"]].reset_index(drop=True)), count
    )
    result = dm.sample(config(deduplication(frame), mcse=0.03, max_seconds=20))
    assert any("differ wholly in first and born" in note for note in result.notes)
    assert result.clusters["cluster"].nunique() > 985
    if count:
        assert_finds(result, entities, 0.9)


def test_columns_that_say_nothing_of_identity_part_no_duplicates():
    (frame, entities), rng = with_duplicates(population(500), 150), np.random.default_rng(3)
    frame = frame.assign(nickname=words(650, rng), created=words(650, rng))
    assert_finds(dm.sample(config(deduplication(frame), steps=30_000)), entities, 0.95)


def test_a_few_entities_with_many_copies_are_found():
    entities = np.arange(400) % 10
    frame = noisy(population(10).assign(code=list("0123456789")).iloc[entities], 0.1)
    assert_finds(dm.sample(config(deduplication(frame), steps=10_000)), entities, 0.95)


def test_copies_are_found_by_one_field_alone():
    emails = words(1000, np.random.default_rng(0))
    frame = pd.DataFrame({"email": [*emails, *emails[:20]]})
    linked = dm.sample(config(deduplication(frame, {"email": "edit"}))).links.query("linked")
    assert list(linked["left"]) == list(linked["right"] - 1000) == list(range(1, 21))


def test_a_rule_holds_for_a_value_that_most_records_have():
    frame = population(200).assign(town=lambda d: d["town"].mask(d.index < 140, "london"))
    frame = pd.concat([frame, frame[:20].assign(town=["london", "leeds"] * 10)])
    links = dm.sample(config(deduplication(frame, block_on=["town"]))).links
    assert list(links.query("linked")["left"]) == list(range(1, 21, 2))


def test_a_file_with_no_duplicates_gives_none_and_its_folder_holds_none_of_its_values():
    (frame := population(800)).to_csv("d.csv", index=False)
    result = dm.sample(config(deduplication("d.csv", FIELDS)), "out")
    assert result.clusters["cluster"].is_unique and "review" not in result.table_names
    assert not any(frame["last"][0] in path.read_text() for path in Path("out").glob("*.*"))


def test_a_run_that_is_stopped_while_it_finds_candidates_resumes(monkeypatch):
    with_duplicates(population(200), 30)[0].to_csv("d.csv", index=False)
    path = write("c.yaml", config(deduplication("d.csv", FIELDS), steps=20_000))
    whole = dm.sample(path)

    def stop(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ledger, "SLOW_SECONDS", 0.0)
        patch.setattr(candidates._Search, "refit", stop)
        assert dmcmc("sample", path, "--out", "out").exit_code == 130
    pd.testing.assert_frame_equal(dm.resume("out").links, whole.links)
    assert dm.resume("out", ["run.steps=30000"]).links.equals(
        dm.sample(load_config(path, ["run.steps=30000"])).links
    )
