"""One `Result` from a model, a `Benchmark` and a `Protocol`. Start at `score.py`."""
