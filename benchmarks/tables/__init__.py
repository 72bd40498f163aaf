"""`search`'s default beside CatBoost, RealMLP and TabM, on real tables."""
