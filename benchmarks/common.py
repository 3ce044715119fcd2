"""What the benchmarks share. Each writes its figures as a table into docs/benchmarks.md."""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs" / "benchmarks.md"
DMCMC = [str(Path(sys.executable).with_name("dmcmc"))]
PEER_PYTHON = os.environ.get("DMCMC_PEER_PYTHON", str(ROOT / ".peers" / "bin" / "python"))
PEER_R = os.environ.get("DMCMC_PEER_R", str(ROOT / ".peers-r" / "bin" / "Rscript"))
_scratch = tempfile.TemporaryDirectory(prefix="dmcmc-benchmark-")
SCRATCH = Path(_scratch.name)


def public(name):
    """A file of other people's data. docs/benchmarks.md says where each comes from."""
    return Path(os.environ.get("DMCMC_DATA", ROOT / "benchmarks" / "data"), name)


def peer(script, *args):
    """Run a script of benchmarks/peers in the peers' environment, and read the JSON it prints."""
    program = PEER_R if script.endswith(".R") else PEER_PYTHON
    command = [program, ROOT / "benchmarks" / "peers" / script, *map(str, args)]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True)
    return json.loads(done.stdout.splitlines()[-1]) | {"process": time.perf_counter() - start}


def command(verb, config, *options):
    """Run the installed command. Returns run.json, with the wall time, peak memory and folder."""
    out = Path(tempfile.mkdtemp(dir=SCRATCH))
    path = out.with_suffix(".yaml")
    path.write_text(yaml.safe_dump(json.loads(json.dumps(config, default=str))))
    start = time.perf_counter()
    words = [*DMCMC, verb, path, "--out", out, "--quiet", *options]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, _peak_megabytes(process.pid))
        time.sleep(0.01)
    wall = time.perf_counter() - start
    assert process.returncode in (0, 3), config
    return json.loads((out / "run.json").read_text()) | {
        "wall": wall,
        "megabytes": peak,
        "out": out,
    }


def once_compiled(verb, config):
    """The same, repeated if it had to compile a kernel."""
    run = command(verb, config)
    return command(verb, config) if run["seconds"]["compile"] > 0.8 else run


def _peak_megabytes(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1000 if found else 0.0


def seconds_of(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def wall(*words):
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "check": True}
    return seconds_of(lambda: subprocess.run([*DMCMC, *words], **quietly))


def run_parts(*parts):
    """Those named on the command line, or all."""
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


def median_of(repeats, measure):
    return float(np.median([measure() for _ in range(repeats)]))


def publish(name, rows, page=FIGURES):
    frame = pd.DataFrame(rows).map(_cell)
    lines = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    rewrite(name, "".join(f"| {' | '.join(line)} |\n" for line in lines), page)


def rewrite(name, text, page):
    print(f"{name}\n{text}", flush=True)
    page.write_text(_block(name).sub(lambda m: m[1] + text + m[3], page.read_text()))


def published(name):
    """A table of docs/benchmarks.md, with numbers wherever a whole column has them."""
    header, _, *rows = _block(name).search(FIGURES.read_text())[2].splitlines()
    text = "\n".join(line[2:-2].replace(" | ", "|") for line in (header, *rows))
    return pd.read_csv(io.StringIO(text), sep="|", thousands=",")


def _block(name):
    return re.compile(rf"(<!-- {name} -->\n)(.*?)(<!-- end -->)", re.S)


def _cell(value):
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | int | np.number):
        return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
