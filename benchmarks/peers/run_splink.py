"""Usage: PROBLEM OUT FILE... Writes the pairs that Splink scores, as Parquet.

Comparisons, blocking and training follow Splink's own examples for these files. It has none for
RLdata10000, which is treated like the other files of people.
"""

import json
import sys

import pandas as pd
import splink.comparison_level_library as levels
import splink.comparison_library as compare
from splink import DuckDBAPI, Linker, SettingsCreator, block_on


def common(column):
    return compare.ExactMatch(column).configure(term_frequency_adjustments=True)


def birth(column):
    return compare.DateOfBirthComparison(column, input_is_string=True)


def blocks(*rules):
    return [block_on(*rule.split("; ")) for rule in rules]


def fake_1000():
    names = [compare.NameComparison(column) for column in ("first_name", "surname")]
    comparisons = [*names, birth("dob"), common("city"), compare.EmailComparison("email")]
    sure = blocks("first_name; surname; dob", "email")
    return (
        comparisons,
        blocks("first_name", "surname", "dob", "email"),
        sure,
        blocks("first_name; surname", "dob"),
    )


def historical_50k():
    names = compare.ForenameSurnameComparison(
        "first_name", "surname", forename_surname_concat_col_name="first_and_surname"
    )
    comparisons = [
        names,
        birth("dob"),
        compare.PostcodeComparison("postcode_fake"),
        common("birth_place"),
        common("occupation"),
    ]
    rules = blocks(
        "substr(first_name, 1, 3); substr(surname, 1, 4)",
        "surname; dob",
        "first_name; dob",
        "postcode_fake; first_name",
        "postcode_fake; surname",
        "dob; birth_place",
        "substr(postcode_fake, 1, 3); dob",
        "substr(postcode_fake, 1, 3); first_name",
        "substr(postcode_fake, 1, 3); surname",
        "substr(first_name, 1, 2); substr(surname, 1, 2); substr(dob, 1, 4)",
    )
    sure = blocks("first_name; surname; dob", "dob; postcode_fake")
    return comparisons, rules, sure, blocks("first_name; surname", "dob")


def rldata10000():
    names = [compare.NameComparison(column) for column in ("fname_c1", "lname_c1")]
    comparisons = [*names, *map(common, ("fname_c2", "lname_c2", "year", "bm", "bd"))]
    rules = blocks(
        "fname_c1; lname_c1", "year; bm; bd", "fname_c1; year", "lname_c1; year", "lname_c1; bm; bd"
    )
    return comparisons, rules, blocks("fname_c1; lname_c1; year; bm"), rules[:2]


def febrl():
    names = compare.ForenameSurnameComparison("given_name", "surname")
    comparisons = [
        names,
        compare.DamerauLevenshteinAtThresholds("date_of_birth", [1, 2]),
        common("state"),
    ]
    sure = blocks("given_name; surname", "surname; date_of_birth")
    return (
        comparisons,
        blocks("given_name", "surname", "date_of_birth"),
        sure,
        blocks("date_of_birth", "given_name; surname"),
    )


def transactions():
    def graded(column, nearer):
        listed = [levels.NullLevel(column), *nearer, levels.ElseLevel()]
        return compare.CustomComparison(listed, column)

    shares = [levels.PercentageDifferenceLevel("amount", s) for s in (0.01, 0.03, 0.1, 0.3)]
    gap = "transaction_date_r::date - transaction_date_l::date"
    days = [levels.CustomLevel(f"{gap} between 0 and {n}") for n in (1, 4, 10, 30)]
    comparisons = [
        graded("amount", [levels.ExactMatchLevel("amount"), *shares]),
        compare.LevenshteinAtThresholds("memo", [2, 6, 10]),
        graded("transaction_date", days),
    ]
    rules = blocks("substr(memo, 1, 9)", "amount")
    for shift in (0, 15):
        month = f"month(l.transaction_date::date + {shift}) = month(r.transaction_date::date)"
        rules.append(
            f"{month} and substr(l.memo, 1, 3) = substr(r.memo, 1, 3) "
            "and l.amount / r.amount between 0.7 and 1.3"
        )
        week = f"week(l.transaction_date::date + {shift // 4}) = week(r.transaction_date::date)"
        rules.append(
            f"{week} and round(l.amount / 2 + {shift / 30}) = round(r.amount / 2 + {shift / 30})"
        )
    return comparisons, rules, None, blocks("memo", "amount")


problem, out, *paths = sys.argv[1:]
comparisons, rules, sure, training = globals()[problem.lower()]()
numbers = {"amount": float, "row_id": int}
frames = [pd.read_csv(path, dtype=str).rename(columns={"by": "year"}) for path in paths]
frames = [f.astype({c: numbers.get(c, object) for c in f}) for f in frames]
settings = SettingsCreator(
    link_type="link_only" if len(frames) == 2 else "dedupe_only",
    unique_id_column_name="row_id",
    comparisons=comparisons,
    blocking_rules_to_generate_predictions=rules,
    probability_two_random_records_match=1 / len(frames[0]),
)
database = DuckDBAPI()
linker = Linker(
    [database.register(f, dataset_display_name=n) for n, f in zip("ab", frames)], settings
)
if sure:
    linker.training.estimate_probability_two_random_records_match(sure, recall=0.6)
linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
for rule in training:
    linker.training.estimate_parameters_using_expectation_maximisation(rule)
found = linker.inference.predict(threshold_match_probability=0.001).as_duckdbpyrelation()
found.select("row_id_l, row_id_r, match_weight").write_parquet(out)
print(json.dumps({}))
