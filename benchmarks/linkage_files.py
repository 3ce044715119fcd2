"""Files whose true entities are known, each written out without them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from common import SCRATCH, public


class Files(NamedTuple):
    paths: list
    entities: list  # for each file, by row


def written(name, frames, entities):
    """Rows are shuffled, since their order gives the truth away. `row` numbers them from 0."""
    paths, truths, rng = [], [], np.random.default_rng(0)
    for number, (frame, own) in enumerate(zip(frames, entities)):
        order = rng.permutation(len(frame))
        paths.append(SCRATCH / f"{name}{number}.csv")
        frame.iloc[order].assign(row_id=range(len(frame))).to_csv(paths[-1], index=False)
        truths.append(np.asarray(own)[order])
    return Files(paths, truths)


def read(name, **options):
    if name.endswith(".parquet"):
        return pd.read_parquet(public(name))
    return pd.read_csv(public(name), dtype=str, **options)


def one_file(name, truth, ids, *, only_firsts=False):
    frame = read(name)
    frame = frame.drop_duplicates(truth) if only_firsts else frame
    return written(name.split(".")[0], [frame.drop(columns=[truth, ids])], [frame[truth]])


def transactions(share):
    frames = [read(f"transactions_{end}.parquet") for end in ("origin", "destination")]
    frames = [frame[frame["ground_truth"] < share * len(frame)] for frame in frames]
    bare = [frame.drop(columns=["ground_truth", "unique_id"]) for frame in frames]
    return written("transactions", bare, [frame["ground_truth"] for frame in frames])


def products():
    abt, buy, links = (read(f"{name}.csv", sep="|") for name in ("abt", "buy", "abt_buy_links"))
    partners = buy["id"].map(links.set_index("D2")["D1"]).fillna("buy " + buy["id"])
    return written(
        "products", [abt.drop(columns="id"), buy.drop(columns="id")], [abt["id"], partners]
    )


def febrl(columns=("given_name", "surname", "date_of_birth", "state"), *, half_unmatched=False):
    frames = [read(f"febrl4{side}.csv") for side in "ab"]
    frames = [
        f.set_index(f["rec_id"].str.extract(r"(\d+)")[0].astype(int)).sort_index() for f in frames
    ]
    frames = [frames[0][:3333], frames[1][1667:]] if half_unmatched else frames
    return written("febrl", [frame[list(columns)] for frame in frames], [f.index for f in frames])


def survey(region=None):
    frames = [read(f"shiw_{year}.csv") for year in (2008, 2010)]
    frames = [f[f["IREG"] == region].drop(columns="IREG") if region else f for f in frames]
    return written("survey", [f.drop(columns="id") for f in frames], [f["id"] for f in frames])


def population(n):
    """Names with the frequencies of FEBRL's and a long tail of rare ones. A fifth of the records
    copy another, and each of their fields may have a slip, be blank, or be another's."""
    rng, real, people = np.random.default_rng(0), read("febrl4a.csv"), int(0.8 * n)

    def names(column):
        common, ends = (rng.choice(real[column].dropna().to_numpy(), people) for _ in range(2))
        rare = pd.Series(common).str[:4] + pd.Series(ends).str[-4:]
        return rare.where(rng.random(people) < 0.3, common)

    days = pd.Timestamp("1930-01-01") + pd.to_timedelta(rng.integers(30_000, size=people), "D")
    frame = pd.DataFrame({column: names(column) for column in ("given_name", "surname", "suburb")})
    frame["born"], frame["sex"] = days.strftime("%Y-%m-%d"), rng.choice(["f", "m"], people)
    frame["phone"] = rng.integers(10**8, 10**9, people).astype(str)
    entities = np.append(np.arange(people), rng.integers(people, size=n - people))
    frame = frame.iloc[entities].reset_index(drop=True)
    for column, cells in frame.items():
        luck = np.append(np.ones(people), rng.random(n - people))
        letters = list("0123456789" if column in ("born", "phone") else "aeilnorst")
        slips = cells[(luck < 0.1) & (column != "sex")]
        frame.loc[slips.index, column] = slips.str[:-1] + rng.choice(letters, len(slips))
        swaps = (luck > 0.1) & (luck < 0.14)
        frame.loc[swaps, column] = cells.sample(swaps.sum(), random_state=rng).to_numpy()
        frame.loc[rng.random(n) < 0.05, column] = ""
    return written("population", [frame], [entities])


ONE_FILE = {
    "RLdata10000": ("RLdata10000.csv", "ent_id", "rec_id"),
    "fake_1000": ("fake_1000.csv", "cluster", "unique_id"),
    "historical_50k": ("historical_50k.parquet", "cluster", "unique_id"),
}
