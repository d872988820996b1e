#!/usr/bin/env bash
# Checks jaxalign's numbers on this GPU, and then times it, within ten minutes. It needs no network, data or
# installation: only a checkout, and a Python with the `cuda` and `test` extras' packages.
#
#   launch/gpu_check.sh [parity] [training] [experiment]     (these three by default)
#   launch/gpu_check.sh throughput pytorch                   (more timings, with no time limit)
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1

# Each compares with PyTorch, scikit-learn, SciPy, statsmodels or himalaya on the CPU, or with a planted effect.
tests=(
    # Every family, the rotary ones too; read-out, sentences' probabilities, and bfloat16
    tests/models/test_parity.py
    tests/models/test_families.py::test_weights_keep_their_type_and_compute_in_float32
    tests/readout/test_readout.py
    tests/readout/test_sentences.py
    tests/readout/test_shared_pass.py
    # Training, and cuDNN's attention
    tests/training/test_kernels.py
    tests/training/test_step.py
    # Regression by each route, similarity, gains and ceilings
    tests/encoding/test_scores.py
    tests/encoding/test_gappy.py::test_scores_match_refitting_with_scikit_learn
    tests/encoding/test_large.py
    tests/encoding/test_similarity.py
    tests/scoring/test_score.py::test_every_number_follows_from_a_plain_loop
    tests/scoring/test_score.py::test_resampled_r_is_that_of_the_repeated_rows
    tests/scoring/test_gains.py::test_the_partial_r_follows_from_scikit_learn
    tests/scoring/test_ceilings.py::test_extrapolated_ceilings_match_the_plain_method
    # --units, --covariates, effects, pairs, fit and predict
    tests/scoring/test_units.py::test_the_units_are_those_of_pytorch_and_scipy
    tests/scoring/test_units.py::test_they_score_as_the_same_columns_given_as_features
    tests/scoring/test_covariates.py::test_each_subject_has_their_own_covariates_in_the_baseline_and_the_partial_r
    tests/analyses/test_effects.py::test_slopes_errors_and_gain_are_those_of_statsmodels
    tests/analyses/test_pairs.py::test_a_folder_gathers_results_and_tells_namesakes_apart
    tests/analyses/test_encoder.py::test_saved_weights_predict_new_sentences
    # ECoG
    tests/ecog/encoding/test_lagged_encoding.py::test_r_matches_scikit_learn
    tests/ecog/encoding/test_lagged_encoding.py::test_a_surrogate_keeps_amplitudes_and_has_uniform_phases
    tests/ecog/encoding/test_lagged_encoding.py::test_the_null_matches_refitting_on_numpy_surrogates
    tests/ecog/encoding/test_lagged_encoding.py::test_on_noise_nothing_is_selected_and_the_note_says_so
    tests/ecog/decoding/test_network.py
    tests/ecog/decoding/test_word_decoding.py::test_the_command_finds_the_planted_lag_and_resumes_lag_by_lag
)

# Runs Python, and stops it when the script is this many seconds old. So time that one check saves goes to the next.
by() {
    timeout --verbose --kill-after=3 $(($1 > SECONDS ? $1 - SECONDS : 1)) "$python" "${@:2}"
}
parity() {
    # The time goes into compiling, so several processes share the GPU.
    XLA_PYTHON_CLIENT_PREALLOCATE=false OMP_NUM_THREADS=1 by 280 -m pytest -q -n logical --maxprocesses=12 "${tests[@]}"
}
training() {
    # GPT-2 124M as llm.c trains it, at half a million tokens a step. A lower rate is reported, and is no failure.
    by 420 -m jaxalign throughput --jobs=training --tied --activation=gelu_new --dropout=0 --batch=512 --seconds=5 --json |
        "$python" -c '
import json, sys
report = json.loads(sys.stdin.read() or sys.exit(1))
rate = report["timings"][0]["rate"] / report["devices"]
print(report["timings"][0]["workload"])
print(f"{rate:,.0f} tokens/s on each GPU: {rate / 470_000:.0%} of the 470,000 of llm.c on an H100")'
}
experiment() {
    XLA_PYTHON_CLIENT_PREALLOCATE=false by 595 -m perf.experiment
}
throughput() {
    "$python" -m jaxalign throughput --seconds=3
}
pytorch() {
    "$python" -m perf.training
}

(($#)) || set -- parity training experiment
for check in "$@"; do
    [[ $check =~ ^(parity|training|experiment|throughput|pytorch)$ ]] ||
        { echo "unknown check $check: choose from parity, training, experiment, throughput, pytorch" >&2; exit 2; }
done
"$python" -c '
import jax
print("JAX", jax.__version__, "on", jax.device_count(), "x", jax.devices()[0].device_kind)
raise SystemExit(None if jax.default_backend() == "gpu" else "JAX sees no GPU, so there is nothing to check.")' || exit
failed=()
for check in "$@"; do
    echo "== $check, at $SECONDS s"
    "$check" || failed+=("$check")
done
if ((${#failed[@]})); then
    echo "Failed: ${failed[*]}" >&2
    exit 1
fi
echo "All checks passed, in $SECONDS s."
