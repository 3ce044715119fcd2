"""What the plots and the page show."""

import pytest
from helpers import linear_data, regression

import dmcmc_cli as dm


def labels(axis):
    return [label.get_text() for label in axis.get_yticklabels()]


def test_a_selection_has_one_sorted_bar_a_predictor_and_effects_in_the_tables_units():
    data = linear_data(n=200, p=3).assign(group=list("abcd") * 50, x1=lambda d: 100 * d["x1"])
    result = dm.sample({"seed": 1, "target": regression(data[["x2", "group", "x1", "x0", "y"]])})
    bars, forest = (result.plots()[title].axes[0] for title in ("Inclusion", "Effects"))
    lengths = [bar.get_width() for bar in bars.patches]
    assert labels(bars) == ["x1", "x0", "x2", "group"] and lengths == sorted(lengths)[::-1]
    means = result.coefficients.set_index("variable")["mean"][labels(forest)]
    assert len(means) == 6 and list(forest.lines[0].get_xdata()) == pytest.approx(list(means))


def test_a_sweep_plots_the_variables_that_matter():
    data = linear_data(n=200, p=12)
    target = regression(data[data.columns[::-1]])
    result = dm.sample({"seed": 1, "target": target, "sweep": {"target.prior.g": [10, 1000]}})
    shown = [axis.get_ylabel() for axis in result.plots()["The sweep"].axes]
    assert len(shown) == 8 and {"x0", "x1"} < set(shown)


def test_a_long_table_can_be_opened_and_names_its_file():
    data = linear_data(n=30, p=8)
    dm.sample({"seed": 1, "target": regression(data)}, out="out")
    page = dm.write_report("out").read_text()
    assert "Show 256 rows" in page and 'href="models.csv"' in page and 'href="draws.csv"' in page
    assert ">x0, x1, x2, x3, x4, x5, x6, x7<" in page


def test_a_swept_cv_has_the_same_folds_in_every_cell_and_a_plot():
    sweep = {"target.prior.g": [100, 100, 10_000]}
    result = dm.cv({"target": regression(linear_data(p=2)), "cv": {"folds": 3}, "sweep": sweep})
    first, second, _ = (cell.scores["value"] for cell in result.runs.values())
    assert list(first) == list(second)
    axis = result.plots()["The sweep"].axes[0]
    assert (axis.get_ylabel(), axis.get_xscale()) == (result.scores["metric"][0], "log")
