"""The files in a case's folder."""

TABLE, TRUTH = "table.csv", "truth.csv"
MODEL, PEER_MODEL = "model", "model.joblib"
WORKLOADS = "workloads.json"
