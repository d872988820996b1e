"""Runs models on benchmarks, and writes what they give to files."""
