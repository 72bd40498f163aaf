"""Each contender, with its own defaults, from a training and a test table to predictions.

For labels the predictions are probabilities, with a column for each label in sorted order.
"""

import numpy as np
import pandas as pd

from benchmarks.tables.sources import RealTable


def covjax(table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """The whole of `search`, with its held-out assessment."""
    import covjax

    features = train.columns.drop(table.target)
    found = covjax.search(train, table.target, features=features, cv="shuffled")
    predicted = found.model.predict(test)
    if not table.has_labels:
        return predicted["prediction"].to_numpy()
    labels = sorted(train[table.target].unique())
    return predicted[[f"probability_{label}" for label in labels]].to_numpy()


def catboost(table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier, CatBoostRegressor

    inputs, new, texts = _inputs(table, train, test)
    model = (CatBoostClassifier if table.has_labels else CatBoostRegressor)(
        cat_features=texts, verbose=False, allow_writing_files=False
    )
    model.fit(inputs, train[table.target])
    return model.predict_proba(new) if table.has_labels else model.predict(new)


def realmlp(table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return _pytabkit("RealMLP_TD", table, train, test)


def tabm(table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return _pytabkit("TabM_D", table, train, test)


def _pytabkit(name: str, table: RealTable, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    import pytabkit

    inputs, new, texts = _inputs(table, train, test)
    # pytabkit refuses gaps in numbers, so it gets the median and a column that marks them.
    for column in inputs.columns[inputs.isna().any() | new.isna().any()]:
        median = inputs[column].median()
        for part in inputs, new:
            part[f"{column} is missing"] = part[column].isna().astype(float)
            part[column] = part[column].fillna(median)
    if table.has_labels:  # its default would stop on accuracy, which harms the log loss
        model = getattr(pytabkit, f"{name}_Classifier")(
            n_cv=5, random_state=0, val_metric_name="cross_entropy"
        )
        if name == "RealMLP_TD":
            model.set_params(use_ls=False)  # as its authors advise for probabilities
    else:
        model = getattr(pytabkit, f"{name}_Regressor")(n_cv=5, random_state=0)
    model.fit(inputs, np.array(train[table.target].tolist()), cat_col_names=texts)
    return model.predict_proba(new) if table.has_labels else model.predict(new)


def _inputs(
    table: RealTable, train: pd.DataFrame, test: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Both tables without the target, and the columns of categories, in which a gap is one."""
    texts = list(train.drop(columns=table.target).select_dtypes(exclude="number"))
    inputs, new = (
        part.drop(columns=table.target)
        .astype(dict.fromkeys(texts, object))
        .fillna(dict.fromkeys(texts, "missing"))
        for part in (train, test)
    )
    return inputs, new, texts


CONTENDERS = {one.__name__: one for one in (covjax, catboost, realmlp, tabm)}
