"""Models with a closed form or a convex loss: pure functions of NumPy arrays, in float64.

Each `fit_*` takes inputs (rows, features), targets (rows,) and settings, and gives a dictionary of
arrays from which the matching `predict_*` works in the data's own units. `logistic_regression`
is the solver that the searched model, the risk score and the overlap of groups share.
"""
