"""The `Benchmark` type, and a reader for each source of one."""
