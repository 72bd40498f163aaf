"""Ranking a hub of FluSight's size, beside scripts with pandas or Polars and scoringrules."""
