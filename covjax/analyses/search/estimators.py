"""The default of `covjax.search` as scikit-learn estimators."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from covjax.analyses.search.families import Setup
from covjax.analyses.search.filling import InputLayout
from covjax.analyses.search.folds import Fold, Split, split, split_with, strata_of
from covjax.analyses.search.grids import GridLike, default_grid
from covjax.analyses.search.intervals import FEWEST_ERRORS, fit_intervals
from covjax.analyses.search.learning import Selected, learn
from covjax.analyses.search.outcomes import Outcome, kind_of_numbers
from covjax.data.patterns import FEWEST_CODES
from covjax.errors import InputError
from covjax.execution import Runner, with_progress


class _Estimator(BaseEstimator):
    """What the two estimators share: their settings, the reading of `X`, and the search."""

    def __init__(
        self,
        *,
        models: Sequence[str] | None = None,
        grid: GridLike | None = None,
        cv: Any = 5,
        metric: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        runner: Runner | None = None,
        progress: bool = False,
    ) -> None:
        self.models = models
        self.grid = grid
        self.cv = cv
        self.metric = metric
        self.random_state = random_state
        self.runner = runner
        self.progress = progress

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """The training inputs as a matrix, and the targets as a vector."""
        validate_data(self, X, y, skip_check_array=True)
        frame = _as_frame(X)
        self.categories_ = {} if frame is None else _categories(frame)
        inputs = self._matrix(X, fewest_rows=2)
        targets = check_array(y, ensure_2d=False, dtype=None, input_name="y", estimator=self)
        check_consistent_length(inputs, targets)
        return inputs, column_or_1d(targets, warn=True)

    def _read_new(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        if _as_frame(X) is None:
            X = self._matrix(X)  # first, so that a wrong shape is reported as such
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._matrix(X)

    def _matrix(self, X: Any, fewest_rows: int = 1) -> np.ndarray:
        if (frame := _as_frame(X)) is not None:
            columns = (column for _, column in frame.items())
            coded = {i: _coded(one, self.categories_.get(i)) for i, one in enumerate(columns)}
            X = pd.DataFrame(coded)
        elif self.categories_:
            raise InputError("The training table had categories, so X must be a DataFrame too.")
        return check_array(
            X,
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            ensure_min_samples=fewest_rows,
            input_name="X",
            estimator=self,
        )

    def _learn(
        self, inputs: np.ndarray, targets: np.ndarray, groups: Any, outcome: Outcome, metric: str
    ) -> Selected:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        levels = [len(self.categories_.get(i, ())) for i in range(inputs.shape[1])]
        layout = InputLayout.of(inputs, np.array(levels))
        setup = Setup(metric, int(seed), with_progress(self.runner, self.progress), outcome, layout)
        splits = self._splits(inputs, targets, groups, setup)
        grid = default_grid(self.models, None) if self.grid is None else self.grid
        learnt = learn(inputs, targets, splits, None, setup, grid, self.models)
        self.model_, self.results_ = learnt.model, learnt.results()
        return learnt

    def _splits(
        self, inputs: np.ndarray, targets: np.ndarray, groups: Any, setup: Setup
    ) -> list[Split]:
        rows = np.arange(len(targets))
        if groups is not None:
            check_consistent_length(rows, groups)
            groups = pd.factorize(column_or_1d(groups), sort=True, use_na_sentinel=False)[0]
        if not isinstance(self.cv, Integral):
            return split_with(self.cv, Fold(inputs, targets, rows, rows[:0]), groups, False)[0]
        units, scheme = (rows, "shuffled") if groups is None else (groups, "group")
        folds = min(int(self.cv), max(units.max() + 1, 2))
        return split(units, scheme, folds, 0, setup.seed, strata_of(setup.outcome, targets))[0]

    def _chosen_metric(self, default: str, *others: str) -> str:
        if self.metric not in (None, default, *others):
            allowed = ", ".join([default, *others])
            raise InputError(f"For these targets, metric is one of {allowed}, not {self.metric!r}.")
        return self.metric or default


class Regressor(RegressorMixin, _Estimator):
    """A blend of ridge models, boosted trees and small networks that predicts a number.

    It is the default of `covjax.search`, without rows set aside. `X` is an array or a DataFrame,
    and may have gaps. A DataFrame's columns of text or of dtype "category" are categories, and
    one that was not trained on counts as a gap. If no target is negative, no prediction is.

    Args:
        models: the families to keep, such as `["ridge", "boosting"]`.
        grid: another grid than the blend, as for `covjax.search`.
        cv: the number of folds on which the blend is chosen, or a splitter.
        metric: "rmse", "mae", "mape" or "poisson"; by default RMSE.
        random_state: the seed of the folds and of every model.
        runner: where the work runs.
        progress: whether to show a progress bar.

    Attributes:
        results_: a row for each candidate, with its cross-validated score and its share.
        categories_: by position, the values of each column of categories.

    >>> doses = np.arange(60.0)[:, None]
    >>> model = Regressor(models=["ridge"]).fit(doses, 3 + 2 * doses[:, 0])
    >>> model.predict([[10.0]]).round()
    array([23.])
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the blend by cross-validation, and refit it on every row.

        Args:
            X: the inputs, as (rows, features).
            y: a number for each row.
            groups: for each row a label, such as its patient, whose rows belong in one fold.
        """
        inputs, targets = self._read(X, y)
        targets = check_array(targets, ensure_2d=False, dtype=np.float64, input_name="y")
        outcome = Outcome(kind_of_numbers(targets))
        others = ["mae"] + ["mape"] * bool(targets.all()) + ["poisson"] * outcome.is_never_negative
        learnt = self._learn(inputs, targets, groups, outcome, self._chosen_metric("rmse", *others))
        rows = learnt.tested_rows
        self.intervals_ = fit_intervals(outcome, targets[rows], learnt.out_of_fold, inputs[rows])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A prediction for each row of `X`."""
        inputs = self._read_new(X)
        return self.model_.predict(inputs)

    def predict_interval(self, X: Any) -> np.ndarray:
        """The limits of a 95% prediction interval for each row of `X`, as (rows, 2)."""
        inputs = self._read_new(X)
        if self.intervals_ is None:
            raise InputError(f"Prediction intervals need at least {FEWEST_ERRORS} training rows.")
        return np.column_stack(self.intervals_.around(self.model_.predict(inputs), inputs))


class Classifier(ClassifierMixin, _Estimator):
    """A blend of ridge models, boosted trees and small networks that predicts a class.

    It is the default of `covjax.search`, without rows set aside. It reads `X` as `Regressor`
    does, and has the same arguments, but its `metric` is "log_loss" (the default) or "brier".

    Attributes:
        classes_: the labels, in the order of the columns of `predict_proba`.
        results_: a row for each candidate, with its cross-validated score and its share.
        categories_: by position, the values of each column of categories.

    >>> people = pd.DataFrame({"age": range(20, 80), "smoker": ["no", "yes"] * 30})
    >>> state = np.where(people["age"] > 50, "ill", "well")
    >>> model = Classifier(models=["ridge"]).fit(people, state)
    >>> model.predict(pd.DataFrame({"age": [25, 75], "smoker": ["no", None]})).tolist()
    ['well', 'ill']
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the blend by cross-validation, and refit it on every row.

        Args:
            X: the inputs, as (rows, features).
            y: a label for each row.
            groups: for each row a label, such as its patient, whose rows belong in one fold.
        """
        inputs, labels = self._read(X, y)
        check_classification_targets(labels)
        self.classes_, positions = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]}. Add rows of another.")
        outcome = Outcome("classes", tuple(map(str, self.classes_)))
        metric = self._chosen_metric("log_loss", "brier")
        self._learn(inputs, positions.astype(float), groups, outcome, metric)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability for each row of `X`, as (rows, classes)."""
        inputs = self._read_new(X)
        return self.model_.predict(inputs)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class for each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _as_frame(X: Any) -> pd.DataFrame | None:
    """A DataFrame of pandas or of another library, such as Polars, and None for an array."""
    if isinstance(X, pd.DataFrame):
        return X
    return X.to_pandas() if hasattr(X, "to_pandas") else None


def _categories(frame: pd.DataFrame) -> dict[int, pd.Index]:
    """By position, the values that occur in each column of categories or of text."""
    found = {}
    for position, (name, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) in ("categorical", "string", "mixed", "mixed-integer"):
            found[position] = pd.Index(sorted(column.dropna().unique(), key=str), dtype=object)
            if not isinstance(column.dtype, pd.CategoricalDtype):
                _refuse_measurements(str(name), found[position])
    return found


def _refuse_measurements(name: str, values: pd.Index) -> None:
    """One cell such as "<5" makes pandas read a whole column of measurements as text."""
    numbers = pd.to_numeric(values.to_numpy(), errors="coerce")
    readable = ~np.isnan(numbers)
    if readable.sum() >= max(FEWEST_CODES, len(values) / 2) and np.any(numbers % 1 != 0):
        example = values[np.argmin(readable)]
        raise InputError(
            f"Column {name!r} holds numbers as text, such as {example!r}. Convert it to numbers, "
            "or if they are labels, give it the dtype 'category'."
        )


def _coded(column: pd.Series, categories: pd.Index | None) -> np.ndarray:
    """The column as numbers: a category as its position, a time in days, and a gap as NaN."""
    if categories is not None:
        codes = categories.get_indexer(column.astype(object))
        return np.where(codes < 0, np.nan, codes)
    if pd.api.types.infer_dtype(column) in ("datetime64", "datetime", "date"):
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    return column.astype("Float64").to_numpy(float, na_value=np.nan)
