import gzip
import io
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from helpers import (
    assert_probabilities,
    assert_within_error,
    config,
    dmcmc,
    regression,
    uscrime,
    write,
)
from scipy import sparse, special, stats
from scipy.signal import lfilter

import dmcmc_cli as dm


def genotypes(people, p, seed=0):
    rng = np.random.default_rng(seed)
    haplotypes = lfilter([0.2], [1, -0.98], rng.normal(size=(2, people, p + 100)))[..., 100:]
    return (haplotypes * np.resize([1, 1, -1], p) > 0.3).sum(axis=0).astype(float)


def study(p=60, n=2000, effects=((20, 0.25),)):
    """The study's table, and its own LD."""
    x = genotypes(n, p)
    y = sum(size * x[:, place] for place, size in effects) + np.random.default_rng(1).normal(size=n)
    r = np.corrcoef(x.T, y)
    table = pd.DataFrame({"snp": [f"rs{i}" for i in range(p)], "chr": "1", "bp": np.arange(p) * 10})
    z = r[-1, :-1] * np.sqrt((n - 2) / (1 - r[-1, :-1] ** 2))
    return table.assign(a1="A", a2="G", z=z), r[:-1, :-1]


def locus(table, ld, **keys):
    np.save("ld.npy", ld)
    return {"kind": "fine_mapping", "data": table, "ld": "ld.npy", "n": 2000, "panel": 500} | keys


def sets_of(result):
    return list(result.credible_sets.groupby("set")["variable"].apply(set))


@pytest.mark.parametrize("g", [47, "hyper_g"])
def test_the_studys_own_ld_gives_the_enumeration_of_the_raw_data(g):
    data, prior = uscrime(), {"g": g, "inclusion": {"beta": [1, 15]}, "max_size": 10}
    r = data.corr()
    z = r["y"][:-1] * np.sqrt(45 / (1 - r["y"][:-1] ** 2))
    table = pd.DataFrame({"snp": z.index, "z": z.to_numpy()})
    ours = dm.exact(
        {"target": locus(table, r.iloc[:-1, :-1], n=47, panel="in_sample", prior=prior)}
    )
    truth = dm.exact({"target": regression(data, prior=prior)})
    np.testing.assert_allclose(ours.inclusion["probability"], truth.inclusion["probability"], 1e-7)


@pytest.mark.parametrize("method", [None, "tempered_gibbs"])
def test_a_panel_and_prior_weights_give_the_stated_model(method):
    table, ld = study(8, effects=[(2, 0.12), (6, 0.1)])
    ld, weights = np.corrcoef(genotypes(100, 8, seed=5).T), np.arange(1.0, 9)
    target = locus(table.assign(snpvar=weights), ld, panel=100, prior={"g": 30})
    result = dm.sample(config(target, method, mcse=0.004))
    share = float(result.description[2].split()[4])
    shares = np.append(np.geomspace(1e-6, 1, 43), 1e-4)
    share = shares[np.abs(shares - share).argmin()]  # It is stated to two digits.
    z = table["z"] * np.sqrt(2000 / (table["z"] ** 2 + 1998))
    noise = (1 - share) * ld + share * np.eye(8)
    models = np.array(list(product([False, True], repeat=8)))
    sizes, odds = models.sum(axis=1), np.where(models, weights, 1).prod(axis=1)
    prior = stats.betabinom(8, 1, 8).pmf(sizes) * odds / np.bincount(sizes, odds)[sizes]
    logs = []
    for model in models:  # By the covariance of z itself.
        whole = noise + 30 * ld[:, model] @ ld[model]
        q = z @ np.linalg.solve(noise, z) - z @ np.linalg.solve(whole, z)
        logs.append(50 * np.log1p(q / 100) - 0.5 * np.linalg.slogdet(whole)[1])
    chances = special.softmax(np.log(prior) + logs)
    np.testing.assert_allclose(result.inclusion["prior"], prior @ models)
    assert_probabilities(result.inclusion, chances @ models)
    assert_within_error(
        result.sizes["probability"], result.sizes["mcse"], np.bincount(sizes, chances), 1e-4
    )


def test_a_flipped_allele_is_found_and_makes_no_second_set():
    table, ld = study(300)
    clean = dm.sample(config(locus(table, ld)))
    table.loc[22, "z"] *= -1
    result = dm.sample(config(locus(table, ld)))
    assert clean.suspects.empty and "rs22" in result.notes[0]
    assert result.suspects[["variable", "action"]].values.tolist() == [["rs22", "sign changed"]]
    assert sets_of(result) == sets_of(clean) == [{"rs20"}]


@pytest.mark.parametrize("people", [300, 3000], ids=["singular", "regular"])
def test_a_panel_that_is_smaller_than_was_declared_makes_no_false_set(people):
    """Taken at its word, such a panel gives two to eight sets."""
    x, rng = stats.zscore(genotypes(people, 300)) / people**0.5, np.random.default_rng(0)
    for causal in rng.integers(300, size=3):
        z = x.T @ (40 * x[:, causal] + rng.normal(size=people))
        table = pd.DataFrame({"snp": [f"rs{i}" for i in range(300)], "z": z})
        ld = np.corrcoef(x[rng.integers(people, size=450)].T)
        result = dm.sample(config(locus(table, ld, n=10**6, panel=10**5)))
        assert result.converged and sets_of(result) == [{f"rs{causal}"}]


def test_a_sweep_stacks_every_table():
    swept = dm.sample(config(locus(*study())) | {"sweep": {"target.panel": [200, 2000]}})
    for name in ("inclusion", "credible_sets", "sizes"):
        cells = pd.concat(run.table(name) for run in swept.runs.values())
        assert list(swept.table(name)["probability"]) == list(cells["probability"])
        assert set(swept.table(name).iloc[:, 0]) == {200, 2000}


def test_two_signals_that_oppose_their_ld_are_not_taken_for_a_flip():
    table = pd.DataFrame({"snp": ["a", "b"], "z": [10.0, -10.0]})
    result = dm.sample({"target": locus(table, [[1, 0.5], [0.5, 1]], n=10**5, panel="in_sample")})
    assert sets_of(result) == [{"a"}, {"b"}] or sets_of(result) == [{"b"}, {"a"}]
    assert "sign changed" not in set(result.suspects["action"])


def test_ld_in_another_order_exits_3_and_says_why():
    table, ld = study(300)
    table.sample(frac=1, random_state=0).to_csv("z.csv", index=False)
    outcome = dmcmc("sample", write("c.yaml", config(locus("z.csv", ld))), "--out", "out")
    assert outcome.exit_code == 3 and "The LD does not fit the z-scores" in outcome.stderr


@pytest.mark.parametrize("panel", [500, "in_sample"])
def test_a_rounded_asymmetric_and_indefinite_matrix_serves(panel):
    table, ld = study(300, n=200, effects=[(20, 0.9)])
    rough = (ld + np.random.default_rng(0).uniform(-0.004, 0.004, ld.shape)).round(2)
    assert np.linalg.eigvalsh(rough + rough.T)[0] < -0.05
    result = dm.sample(config(locus(table, rough, n=200, panel=panel)))
    assert result.converged and [("rs20" in own) for own in sets_of(result)] == [True]
    assert ("not exactly" in str(result.notes)) == (panel == "in_sample")
    assert result.verdict.endswith("Credible sets: 1.")


def as_bytes(save, *args):
    save(stream := io.BytesIO(), *args)
    return stream.getvalue()


TABLE, LD = study(10, effects=[(4, 0.15)])
NAMED = pd.DataFrame(LD, TABLE["snp"].tolist(), TABLE["snp"].tolist())
LD_FORMS = {
    "spaces": lambda: as_bytes(np.savetxt, LD),
    "gzip": lambda: gzip.compress(as_bytes(np.savetxt, LD)),
    "named, in another order": lambda: NAMED.iloc[::-1, ::-1].to_csv().encode(),
    "numbered": lambda: pd.DataFrame(LD).to_csv().encode(),
    "headed by numbers": lambda: pd.DataFrame(LD).to_csv(index=False).encode(),
    "decimal commas": lambda: NAMED.to_csv(sep=";", decimal=",").encode(),
    "npz": lambda: as_bytes(np.savez, LD),
    "a triangle": lambda: as_bytes(np.save, np.triu(LD)),
    "PolyFun's": lambda: as_bytes(sparse.save_npz, sparse.coo_matrix(np.tril(LD) - np.eye(10) / 2)),
}


@pytest.mark.parametrize("form", LD_FORMS)
def test_every_form_of_ld_gives_one_answer(form):
    Path("other").write_bytes(LD_FORMS[form]())
    target = locus(TABLE, LD)
    pd.testing.assert_frame_equal(
        *(dm.exact({"target": t}).inclusion for t in (target, target | {"ld": "other"}))
    )


@pytest.mark.parametrize(
    "header",
    [
        "rsid chromosome position allele1 allele2 beta se",
        "variant_id chromosome base_pair_location effect_allele other_allele or se",
    ],
)
def test_the_columns_of_finemap_and_of_gwas_ssf_are_known(header):
    effects = np.exp(TABLE["z"] / 10) if " or " in header else TABLE["z"] / 10
    other = TABLE.assign(z=effects, se=0.1).set_axis(header.split(), axis=1)
    other.to_csv("z.tsv.gz", sep="\t", index=False)
    pd.testing.assert_frame_equal(
        *(dm.exact({"target": locus(t, LD)}).inclusion for t in (TABLE, "z.tsv.gz"))
    )


def test_the_weight_of_a_meta_analysis_is_no_prior():
    metal = TABLE.assign(Weight=np.geomspace(10, 10_000, len(TABLE)))
    pd.testing.assert_frame_equal(
        *(dm.exact({"target": locus(t, LD)}).inclusion for t in (TABLE, metal))
    )


def test_a_bed_is_matched_by_id_and_its_alleles_are_aligned():
    calls = genotypes(301, 12, seed=3)
    calls[::7, 2], calls[:, 9] = np.nan, 1
    filled = np.where(np.isnan(calls), np.nanmean(calls, axis=0), calls)
    kept = [0, 1, 2, 3, 4, 5, 6]
    truth = dm.exact({"target": locus(TABLE.loc[kept], np.corrcoef(filled[:, kept].T), panel=301)})
    alleles = np.array([["A", "G"]] * 12)
    alleles[[3, 4, 5, 8]] = ["G", "A"], ["C", "T"], ["T", "C"], ["A", "C"]
    calls[:, [3, 4]] = 2 - calls[:, [3, 4]]
    ids = [f"rs{i}".replace("rs7", "other") for i in range(12)]
    about = {"sid": ids[::-1], "allele_1": alleles[::-1, 0], "allele_2": alleles[::-1, 1]}
    to_bed(Path("panel.bed"), calls[:, ::-1].copy(), about)
    TABLE.to_csv("z.csv", index=False)
    write("c.yaml", dmcmc("init", "fine_mapping", "--data", "z.csv", "--data", "panel.bed").stdout)
    assert dmcmc("sample", "c.yaml", "--set", "target.n=2000", "--out", "out").exit_code == 0
    result = dm.load("out")
    np.testing.assert_allclose(result.inclusion["probability"], truth.inclusion["probability"])
    assert "2 with their alleles swapped, 2 on the other strand" in result.description[1]
    assert [note.split()[-1] for note in result.notes] == ["rs7.", "rs8.", "rs9."]
    assert "The locus" in dm.write_report("out").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table, ld: locus(table, ld[1:, 1:]), "59 × 59, but the DataFrame lists 60"),
        (lambda table, ld: locus(table, ld**2), "r²"),
        (lambda table, ld: locus(table, 3 * ld), "not covariances"),
        (lambda table, ld: locus(table, ld + np.eye(60, k=30) / 5), "row 1, column 31"),
        (
            lambda table, ld: locus(table.replace("rs5", "rs4"), ld),
            "row 6: the id 'rs4' is repeated",
        ),
        (lambda table, ld: locus(table, ld, panel=None), "how many people are behind the LD"),
        (lambda table, ld: locus(table, ld, n=None), "target.n"),
        (lambda table, ld: locus(table.drop(columns="z"), ld), "needs a column z"),
        (lambda table, ld: locus(table, ld, region="2:1-1000"), "no variant lies in"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(dm.InputError, match=message):
        dm.check({"target": change(*study())})


def test_loci_are_stacked_and_a_bad_one_is_reported_and_can_be_mended():
    table, ld = study(24, effects=[(4, 0.3), (18, 0.3)])
    table.to_csv("z.csv", index=False)
    target = locus("z.csv", ld)
    write("loci.csv", "locus,region,ld\nleft,chr1:0-110,\nright,1:120-999,\nbad,1:0-110,lost.npy")
    outcome = dmcmc(
        "sample", write("c.yaml", config(target | {"loci": "loci.csv"})), "--out", "out"
    )
    assert outcome.exit_code == 3 and "Failed: bad" in outcome.stderr
    first = dm.load("out")
    alone = dm.sample({"target": target | {"region": "1:120-999"}}).inclusion
    np.testing.assert_allclose(
        first.inclusion.query("locus == 'right'")["probability"], alone["probability"]
    )
    np.save("lost.npy", ld)
    seconds, mended = list(first.loci["seconds"][:2]), dm.resume("out")
    assert mended.converged and list(mended.loci["seconds"][:2]) == pytest.approx(seconds)
    assert list(mended.credible_sets["locus"].unique()) == ["left", "right", "bad"]
    assert "The loci" in dm.write_report("out").read_text()
