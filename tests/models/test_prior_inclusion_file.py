import pytest

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import Source
from dmcmc_cli.models.regression.selection.prior import _read_chances

NAMES = ["age", "dose", "mass"]


def test_a_named_row_is_matched_by_name():
    source = Source.of_utf8("prior.csv", b"mass,age,dose\n0.3,0.1,0.2\n")
    assert _read_chances(source, NAMES).tolist() == [0.1, 0.2, 0.3]


def test_a_named_row_with_a_misspelt_name_is_not_read_by_position():
    source = Source.of_utf8("prior.csv", b"mass,age,doze\n0.3,0.1,0.2\n")
    with pytest.raises(InputError, match=r"no probability for .?dose"):
        _read_chances(source, NAMES)
