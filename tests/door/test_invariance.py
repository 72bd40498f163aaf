"""No name, order, bystander or file format changes a number. At most it raises a question."""

import numpy as np
import pandas as pd
import pytest

import covjax
from covjax import InputError

NAMES = [
    *("id", "patient", "onset", "first_day", "name", "date", "week", "total", "No.", "X"),
    *("community", "hospital", "notes", "zip", "index", "age", "cases", "unit", "Zeit", "a", "z"),
]


def random_table(rng):
    """Measurements, counts and labels, and by chance ids, repeated visits, gaps and a total."""
    people = int(rng.integers(40, 70))
    table = pd.DataFrame(
        {
            "years": rng.integers(18, 90, people),
            "marker": rng.lognormal(size=people).round(2),
            "smokes": rng.choice(["yes", "no"], people),
            "town": rng.choice(["Ulm", "Hof", "Kiel"], people),
            "arm": rng.choice(["A", "B"], people),
            "own": rng.normal(size=people),
        }
    )
    keys = [
        np.arange(people) + 1,
        rng.integers(10**6, 10**7, people),
        [f"p{i}" for i in range(people)],
    ]
    table["who"] = keys[rng.integers(3)]
    table = table.loc[table.index.repeat(rng.choice([1, 3]))].reset_index(drop=True)
    table["dose"] = rng.integers(1, 5, len(table)) * 10
    signal = table["years"] / 30 + table["marker"] + (table["town"] == "Ulm") + table.pop("own")
    table["y"] = (10 + signal + rng.normal(0, 0.3, len(table))).round(2)
    table.loc[rng.random(len(table)) < 0.03, "marker"] = np.nan
    return table


def searched(table, name):
    found = covjax.search(table, name["y"], grid={"linear": {}, "svr": {}}, folds=2)
    return [found.best["score"], found.held_out["score"], *found.rows["prediction"]]


def compared(table, name):
    options = {"unit": name["who"], "linear": True, "networks": False}
    effect = covjax.compare(table, name["y"], name["arm"], **options).effect
    return [effect.estimate, effect.low, effect.high]


def changes(table, rng, folder):
    """The same table in other guises, each with what its columns are now called."""
    same = dict(zip(table, table, strict=True))
    for _ in range(3):
        renamed = dict(
            zip(table, rng.choice(NAMES, table.shape[1], replace=False).tolist(), strict=True)
        )
        yield table.rename(columns=renamed), renamed
    yield table[rng.permutation(table.columns)], same
    remarks = [f"remark {i}" for i in rng.permutation(len(table))]
    yield table.assign(remark=remarks, source="survey", entered=pd.Timestamp("2024-05-01")), same
    table.to_csv(folder / "t.csv", index=False)
    table.to_csv(folder / "de.csv", index=False, sep=";", decimal=",")
    table.to_excel(folder / "t.xlsx", index=False)
    table.astype({"town": "category", "marker": "float32"}).to_parquet(folder / "t.parquet")
    yield from ((folder / file, same) for file in ("t.csv", "de.csv", "t.xlsx", "t.parquet"))


@pytest.mark.parametrize("analysis", [searched, compared])
@pytest.mark.parametrize("seed", range(6))
def test_a_table_in_another_guise_gives_the_same_numbers(analysis, seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    expected = analysis(table, dict(zip(table, table, strict=True)))
    for changed, names in changes(table, rng, tmp_path):
        try:
            assert analysis(changed, names) == expected
        except InputError as question:
            assert list(names) != list(names.values()), "only a name may raise a question"
            assert "features=" in str(question)


@pytest.mark.parametrize("seed", range(6))
def test_beside_named_features_no_other_column_counts(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    others = {
        "patient_id": rng.integers(30, size=len(table)),
        "hospital": rng.choice(list("ABCDEFGH"), len(table)),
        "weight": rng.normal(size=len(table)),
    }
    first, second = (
        covjax.search(one, "y", features=["years", "town"], grid={"linear": {}}).best
        for one in (table, table.assign(**others))
    )
    assert first == second
