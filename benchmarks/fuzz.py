"""Usage: SECONDS [PARSER ...]. Mutated files must be read or refused: no traceback and no hang.

Each parser gets a process of its own, with a cap on memory. It prints every distinct failure.
"""

import gzip
import logging
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from dmcmc_cli.config import load_config
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.limits import cores
from dmcmc_cli.models.network import network
from dmcmc_cli.models.regression.design import read_design
from dmcmc_cli.models.spins.graphs import field_on, graph_of, read_terms

DATA = Path(__file__).parents[1] / "configs" / "data"
MOST_BYTES, MOST_SECONDS = 6 * 2**30, 10
PIECES = [
    *(bytes([byte]) for byte in b"\"',;\t |\n\r#%{}()[]/*-+.e0\0\x1a\xe9\xff"),
    *b"NA nan inf -inf 1e999 1e-999 99999999999 -1 0,5 0x1F 08:00 p c y table default".split(),
    *(b"9" * 30, b"9" * 5000, b"\r\n", b"\xef\xbb\xbf", "²٣İ\u2028".encode()),
]
TABLE = b'x,g,z,y\n1.5,a,3,2\n2.25,"b, c",1,4\n,a,7,1\n4,a,2,9\n0.5,"b, c",5,3\n8,a,4,7\n'
EDGES = b"1 2 0.5\n2 3 -1\n1 4 0.25\n3 4 2\n"
MATRIX = b"%%MatrixMarket matrix coordinate real general\n% note\n4 4 4\n"


def target(kind, **keys):
    return load_config({"target": {"kind": kind, **keys}}).settings.target


def read_table(path, rng):
    settings = target("linear_regression", data=path, response="y", missing="drop")
    read_design(settings, selecting=True)


def read_graph(path, rng):
    if (use := rng.randrange(3)) == 0:
        read_terms(target("qubo", terms=path).terms)
    elif use == 1:
        graph_of(target("ising", edges=path), "SPIN")
    else:
        settings = target("ising", lattice=[2, 2], field=path)
        field_on(graph_of(settings), settings.field, settings.lattice)


def read_network(path, rng):
    evidence = path if rng.random() < 0.1 else None
    settings = target(
        "markov_network", file=DATA / "chain.uai" if evidence else path, evidence=evidence
    )
    network(settings, NeighborhoodSettings(kind="category"))


PARSERS = {
    "headers": (
        read_table,
        [TABLE, b"Title\n\n" + TABLE.replace(b",", b";"), TABLE.replace(b",", b"  ")],
    ),
    "graphs": (
        read_graph,
        [
            *(head + EDGES for head in (b"", b"4 4\n", b"c a\np qubo 0 5 0 4\n", MATRIX)),
            *(head + EDGES for head in (b"# vartype=SPIN\n", b"weight u v\n", b"# i j value\n")),
            b"site,value\n0,1.5\n2,-1\n",
            b"%%MatrixMarket matrix array real symmetric\n2 2\n0\n1\n0\n",
        ],
    ),
    "uai": (
        read_network,
        [
            (DATA / "chain.uai").read_bytes(),
            b"BAYES 2 2 2 2 1 0 2 0 1 2 .5 .5 4 1 0 .2 .8",
            b"1 0 1",
        ],
    ),
    "bif": (read_network, [(DATA / "lawn.bif").read_bytes()]),
}


def mutated(content, rng):
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        parts = re.split(rng.choice([rb"(\n)", rb"([\s,;])", rb"(.)"]), content)
        i, j = (rng.randrange(len(parts)) for _ in range(2))
        parts[i] = rng.choice(
            [b"", rng.choice(PIECES), parts[i] + rng.choice(PIECES), parts[j], parts[i] * 30]
        )
        content = b"".join(parts[: i if rng.random() < 0.03 else None])[:200_000]
    return gzip.compress(content) if rng.random() < 0.01 else content


def hang(*_):
    raise TimeoutError("a hang")


def fuzz(name, seconds, seed=0):
    """Counts of outcomes, and a file for each distinct failure."""
    (read, samples), rng, end = PARSERS[name], random.Random(seed), time.time() + seconds
    counts, failures = Counter(), {}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="error"):
        while time.time() < end:
            (path := Path(folder, "file")).write_bytes(content := mutated(rng.choice(samples), rng))
            signal.alarm(MOST_SECONDS)
            try:
                read(path, rng)
                counts["read"] += 1
            except InputError:
                counts["refused"] += 1
            except Exception as error:
                counts["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                last = [frame for frame in frames if "dmcmc_cli" in frame.filename][-1]
                place = f"{Path(last.filename).name}:{last.lineno} {type(error).__name__}"
                failures.setdefault(place, (str(error)[:100], content[:300]))
            signal.alarm(0)
    return counts, failures


def confine():
    os.environ["DMCMC_MEMORY_GB"] = "2"
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, hang)
    logging.disable()


if __name__ == "__main__":
    seconds, names = float(sys.argv[1]), sys.argv[2:] or list(PARSERS)
    with ProcessPoolExecutor(cores(), initializer=confine) as pool:
        for name, (counts, failures) in zip(names, pool.map(fuzz, names, [seconds] * len(names))):
            print(name, dict(counts), *failures.items(), sep="\n  ", flush=True)
