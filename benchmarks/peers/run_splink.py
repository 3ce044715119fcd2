"""Usage: apart|together LEFT RIGHT. Prints the pairs that Splink puts above one half."""

import json
import sys
import time

import pandas as pd
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

start, database = time.perf_counter(), DuckDBAPI()
fields = ["given_name", "surname", "date_of_birth", "state"]
frames = [pd.read_csv(path, dtype=str)[["rec_id", *fields]].astype(object) for path in sys.argv[2:]]
names = [compare.NameComparison(field) for field in fields[:2]]
if sys.argv[1] == "together":  # This has a level for exchanged names.
    names = [compare.ForenameSurnameComparison(*fields[:2])]
settings = SettingsCreator(
    link_type="link_only",
    unique_id_column_name="rec_id",
    comparisons=[
        *names,
        compare.DamerauLevenshteinAtThresholds("date_of_birth", [1, 2]),
        compare.ExactMatch("state").configure(term_frequency_adjustments=True),
    ],
    blocking_rules_to_generate_predictions=[block_on(field) for field in fields[:3]],
)
linker = Linker([database.register(frame) for frame in frames], settings)
rules = [block_on("given_name", "surname"), block_on("surname", "date_of_birth")]
linker.training.estimate_probability_two_random_records_match(rules, recall=0.7)
linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
for rule in (block_on("date_of_birth"), block_on("given_name", "surname")):
    linker.training.estimate_parameters_using_expectation_maximisation(rule)
found = linker.inference.predict(threshold_match_probability=0.5).as_duckdbpyrelation()
pairs = found.select("rec_id_l, rec_id_r").fetchall()
print(json.dumps({"pairs": pairs, "seconds": time.perf_counter() - start}))
