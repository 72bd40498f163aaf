import shlex

import pytest

import covjax
from covjax.cli.common import names
from covjax.options import command_line, option


@pytest.mark.parametrize(
    ("keyword", "value", "python", "command"),
    [
        ("backtest_from", None, "backtest_from=", "--backtest-from"),
        ("cumulative", False, "cumulative=False", "--no-cumulative"),
        ("horizon_zero", -3, "horizon_zero=-3", "--horizon-zero=-3"),
        ("seeds", 1, "seeds=1", "--seeds 1"),
        ("start", "2020-03-01", "start='2020-03-01'", "--from 2020-03-01"),
        ("unit", "my site", "unit='my site'", "--unit 'my site'"),
        ("unit", "--x", "unit='--x'", "--unit=--x"),
        ("coords", ["x", "y"], "coords=['x', 'y']", "--coords x,y"),
        ("date_order", "dmy", "read_table(…, date_order='dmy')", "--date-order dmy"),
    ],
)
def test_a_setting_is_spelt_as_its_user_types_it(keyword, value, python, command):
    with command_line():
        assert option(keyword, value) == command
    assert option(keyword, value) == python


def test_a_suggested_option_can_be_pasted_into_a_shell():
    columns = ["age, years", "it's", '5" $HOME']
    with command_line():
        flag, value = shlex.split(option("features", columns))
    assert (flag, names(value)) == ("--features", columns)


def test_one_mistake_names_the_option_in_a_command_and_then_the_keyword_in_python(cli):
    outcome = cli("risk", "--model=--seeds")
    assert "--model takes paper, or a risk study's folder. --seeds is neither" in outcome.err
    with pytest.raises(covjax.InputError, match=r"^model= takes paper.* --seeds is neither"):
        covjax.risk("people.csv", model="--seeds")
