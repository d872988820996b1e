import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxalign
from jaxalign.cli.main import COMMANDS
from jaxalign.datasets.simulated import simulate
from tests import tiny


def test_score_writes_its_tables_and_keeps_earlier_results(command, gpt2_folder, roberta_folder, tmp_path):
    simulated = simulate().benchmark
    columns = {"text": simulated.stimuli, "passage": simulated.groupings["context"], "=ifg": simulated.responses[:, 0]}
    pd.DataFrame(columns).to_csv(tmp_path / "mine.csv", index=False)
    out = tmp_path / "out"
    first = command(
        "score", f"--model={gpt2_folder},untrained-hf:{gpt2_folder}", f"--benchmark=simulated,{tmp_path}/mine.csv",
        "--text_column=text", "--response_columns==ifg", "--context_column=passage", f"--out={out}",
    )  # fmt: skip
    assert first.returncode == 0 and first.stdout.count("SIMULATED") == 2, first.stderr
    for _ in range(2):
        assert command("score", f"--model={roberta_folder}", "--benchmark=simulated", f"--out={out}").returncode == 0

    scores = pd.read_csv(out / "scores.csv")
    assert list(scores.groupby(["model", "benchmark"]).size()) == [6] * 5
    assert scores["layer"].notna().equals(scores["kind"] == "layer")
    own = scores[(scores["model"] == str(gpt2_folder)) & (scores["benchmark"] == "simulated")]
    expected = jaxalign.score(gpt2_folder, simulated).to_frame()
    np.testing.assert_allclose(own[["r", "r_low", "r_high"]], expected[["r", "r_low", "r_high"]], atol=1e-6)
    assert "'=ifg" in set(pd.read_csv(out / "targets.csv")["target"])
    records = json.loads((out / "record.json").read_text())["results"]
    assert len({record["weights_sha256"] for record in records}) == 3
    assert (out / "layers.png").read_bytes().startswith(b"\x89PNG")


def test_read_outs_come_back_in_the_files_order(command, gpt2_folder, tmp_path):
    words = ["The", "old", "keeper", "=NA", "A", "storm"]
    table = pd.DataFrame({"story": [1, 1, 1, 1, 2, 2], "zone": [1, 2, 3, 4, 1, 2], "word": words})
    shuffle = [4, 2, 0, 5, 3, 1]
    table.iloc[shuffle].to_csv(tmp_path / "words.tsv", sep="\t", index=False)
    (tmp_path / "words.txt").write_text("The old\r\nkeeper =NA\r\n \r\nA storm\r\n")
    model = jaxalign.load_model(gpt2_folder)
    bits, features = jaxalign.surprisal(model, words, table["story"]), jaxalign.extract(model, words, table["story"])
    from_table = [
        f"--input={tmp_path}/words.tsv",
        "--text_column=word",
        "--context_column=story",
        "--order_column=zone",
    ]

    def run(name, out, *flags):
        done = command(name, f"--model={gpt2_folder}", f"--out={tmp_path / out}", *flags)
        assert done.returncode == 0, done.stderr
        return pd.read_csv(tmp_path / out) if out.endswith("csv") else np.load(tmp_path / out)

    written = run("surprisal", "bits.csv", *from_table)
    np.testing.assert_allclose(written["bits"], bits[shuffle], rtol=1e-6)
    assert written["word"][4] == "'=NA"
    np.testing.assert_allclose(run("surprisal", "bits.npz", f"--input={tmp_path}/words.txt")["bits"], bits)
    np.testing.assert_array_equal(run("extract", "states.npz", *from_table)["features"], features[:, shuffle])
    lines = run("extract", "states.csv", f"--input={tmp_path}/words.txt", "--layers=2")
    np.testing.assert_allclose(lines.filter(like="unit_"), features[2, [1, 3, 5]], atol=1e-5)
    bare = jaxalign.extract(model, words, table["story"], bos=False)[:, shuffle]
    np.testing.assert_array_equal(run("extract", "states.npz", "--nobos", *from_table)["features"], bare)
    assert tiny.relative_error(bare, features[:, shuffle]) > 0.1


def test_perplexity_labels_a_masked_model(command, roberta_folder, tmp_path):
    (tmp_path / "text.txt").write_text(tiny.TEXT)
    printed = command("perplexity", f"--model={roberta_folder}", f"--input={tmp_path}/text.txt").stdout
    value = jaxalign.perplexity(jaxalign.load_model(roberta_folder), tiny.TEXT)
    assert f"not comparable with causal perplexity): {value:.3f}" in printed and "bits per byte" in printed


def test_nothing_of_the_users_is_overwritten(command, gpt2_folder, tmp_path):
    (tmp_path / "scores.csv").write_text("word\nmine\n")
    for line in (
        ["score", "--benchmark=simulated", f"--out={tmp_path}"],
        ["export", f"--out={tmp_path}"],
        ["surprisal", f"--input={tmp_path}/scores.csv", "--text_column=word", f"--out={tmp_path}/scores.csv"],
    ):
        assert command(*line, f"--model={gpt2_folder}").returncode == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["word\nmine\n"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scor", "did you mean 'score'"),
        ("score --model={model} --out={out}", "--benchmark"),
        ("score --model={model} --out={out} --benchmark=simulated --protocl=x", "protocl"),
        ("score --model={model} --out={out} --benchmark=simulated stray", "unexpected argument 'stray'"),
        ("score --model={model} --out={out} --benchmark=simulatd", "did you mean 'simulated'"),
        ("score --model={model} --out={out} --benchmark=absent.csv", "no such file"),
        ("score --model={model} --out={out} --benchmark=simulated --protocol=best", "unknown protocol"),
        ("score --model={model},./absent --out={out} --benchmark=simulated", "unknown model './absent'"),
        ("extract --model={model} --input=absent.txt --out={out}.npz", "absent.txt: no such file"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(line, message, command, gpt2_folder, tmp_path):
    done = command(*line.format(model=gpt2_folder, out=tmp_path / "out").split())
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout and not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from jaxalign.cli.main import main, COMMANDS; [main([name, '--help']) for name in COMMANDS];"
        "assert not {'jax', 'pandas', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and all(f"jaxalign {name}:" in done.stdout for name in COMMANDS), done.stderr


def test_refusals_do_not_wait_for_jax():
    lines = [
        "score --model=m --benchmark=simulated --protocol=best --out=o",
        "banded --model=m --benchmark=simulatd --out=o",
        "fit --model=m --benchmark=simulatd --out=o.npz",
        "extract --model=m --input=absent.txt --out=o.npz",
        "fetch --benchmark=simulatd",
        "experiment --config=quikstart --out=o",
    ]
    script = (
        "import sys; from jaxalign.cli.main import main\n"
        "for line in sys.argv[1:]: assert main(line.split()) == 2 and 'jax' not in sys.modules, line"
    )
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
