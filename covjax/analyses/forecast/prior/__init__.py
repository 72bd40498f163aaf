"""The forecaster that was trained on simulated epidemics, before it saw any table."""
