"""From features and a `problem.Problem` to a `results.Fit`.

There are three solvers, `batched`, `streamed` and `lanczos`, and `scores.choose_solver` picks one by shape. The other
files are the steps that they, the permutations and the ceiling share. In order: `cohorts` (targets with the same gaps),
`target_tiles` (scale the responses), `spectrum` (decompose the features, and predict), `penalty` (the candidates),
`inner_errors` (judge them) and `evaluation` (correlate).
"""
