"""Aggregation, intervals, p-values, comparisons and ceilings."""
