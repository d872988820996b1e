"""From features and a `problem.Problem` to a `results.Fit`.

`scores.choose_solver` picks a solver by shape: `batched`, `streamed`, or for targets with gaps of their
own `lanczos` or `downdated`, which are built from `gappy` and `shifted`. The other files are the steps that they, the
permutations and the ceiling share. In order: `cohorts` (targets with the same gaps), `target_tiles` (scale the
responses), `spectrum` (decompose the features, and predict), `penalty` (the candidates), `inner_errors` (judge them)
and `evaluation` (correlate).

On a CPU, `batched` hands many targets with few rows to `maps`, which takes its maps from `one_kernel` where it can.
"""
