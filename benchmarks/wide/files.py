"""The files in a case's folder."""

TABLE, TRUTH, HUB = "table.csv", "truth.csv", "hub"
MODEL, PEER_MODEL = "model", "model.joblib"
