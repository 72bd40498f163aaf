"""Models with a closed form or a convex loss: pure functions of NumPy arrays, in float64.

Each `fit_*` takes inputs (rows, features), targets (rows,) and settings, and gives a dictionary of
arrays from which the matching `predict_*` works in the data's own units. `logistic_regression`
is the solver that the searched model, the risk score and the overlap of groups share.

The steps are NumPy's and SciPy's solvers. scikit-learn's estimators give the same results and serve
as the tests' oracles, but took three to eight times as long on a fold of 450 rows, and a grid fits
thousands of those. Its logistic regression also cannot keep coefficients positive.
"""
