"""Each command as a whole process: with an empty compilation cache, again, and on ten times the input.

    python -m perf.commands [NAME ...]

The text is the built-in grammar's, and the responses are simulated. The model is DistilGPT2, from the hub's cache.
`fetch` waits on the network, and `throughput` is itself a timing, so neither is here.
"""

import contextlib
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jaxalign.datasets import grammar
from perf.common import run_process, timed

MODEL = "--model=distilbert/distilgpt2"
DATA = "--benchmark={size}/stimuli.csv --text_column=text --context_column=passage --responses={size}/subject.npy"
TIMES = (
    "--benchmark={size}/times.csv --text_column=word --context_column=text --subject_column=reader "
    "--response_columns=ms --reading_times"
)
AMOUNTS = {"usual": {"words": "20k", "steps": 10, "surrogates": 200}}
AMOUNTS["larger"] = {"words": "200k", "steps": 100, "surrogates": 2000}
# A later command may read what an earlier one wrote. Those without {size} have no larger input.
COMMANDS = {
    "score": f"score --features={{size}}/layers.npy,{{size}}/other.npy {DATA} --nocache --out={{size}}/scores",
    "rsa": f"score --features={{size}}/layers.npy {DATA} --nocache --protocol=rsa --out={{size}}/rsa",
    "units": f"score {MODEL} --units=64 --localiser=localiser.csv --nocache {DATA} --out={{size}}/units-{{state}}",
    "compare": "compare --results={size}/scores --reference={size}/other.npy",
    "report": "report {size}/scores",
    "banded": f"banded --features={{size}}/other.npy --baseline {DATA} --out={{size}}/shares-{{state}}",
    "fit": f"fit {MODEL} --layers=4 --nocache {DATA} --out={{size}}/encoder.npz",
    "predict": "predict --encoder={size}/encoder.npz --input={size}/stimuli.csv --text_column=text --out={size}/y.npz",
    "extract": f"extract {MODEL} --nocache --input={{size}}/text.txt --out={{size}}/features.npz",
    "surprisal": f"surprisal {MODEL} --input={{size}}/text.txt --out={{size}}/bits.csv",
    "perplexity": f"perplexity {MODEL} --input={{size}}/text.txt",
    "effects": f"effects {MODEL} --nocache {TIMES} --out={{size}}/effects-{{state}}",
    "pairs": f"pairs {MODEL} --input={{size}}/pairs.jsonl --out={{size}}/pairs-{{state}}",
    "corpus": (
        "corpus --sources=lines:{size}/book.txt --words={words} --validation_words=1k --bpe=400 "
        "--out={size}/corpus-{state}"
    ),
    "train": "train --config=laptop --steps={steps} --corpus=usual/corpus-cold --out={size}/run-{state}",
    "experiment": "experiment --config=quickstart --out=experiment-{state}",
    "lags": "lags --recording=simulated --surrogates={surrogates} --out={size}/lags-{state}",
    "decode": "decode --recording=simulated --lags=250 --surrogates=200 --networks=1 --epochs=5 --out=decode-{state}",
    "export": f"export {MODEL} --out=exported-{{state}}",
    "benchmarks": "benchmarks",
    "help": "score --help",
}
REFUSALS = ("score --modle=x", "score --model=x --benchmark=pereira --out=x", "train --config=lap --corpus=x --out=x")


def write_inputs(folder: Path, scale: int) -> None:
    """200 rows and 2,000 targets, or ten times the targets; 400 words and 20 pairs, or ten times those."""
    folder.mkdir()
    random = np.random.default_rng(0)
    sentences = list(dict.fromkeys(grammar.documents(4000, seed=1, sentences=1)))[:200]
    pd.DataFrame({"text": sentences, "passage": np.arange(200) // 4}).to_csv(folder / "stimuli.csv", index=False)
    np.save(folder / "layers.npy", layers := random.standard_normal((7, 200, 768), np.float32))
    np.save(folder / "other.npy", layers[3, :, :50])
    np.save(folder / "subject.npy", layers[3, :, :1] + random.standard_normal((200, 2000 * scale), np.float32))
    (folder / "text.txt").write_text("\n\n".join(grammar.documents(400 * scale, seed=2)))
    (folder / "book.txt").write_text("\n\n".join(grammar.documents(30_000 * scale, seed=3)))
    texts = enumerate(grammar.documents(400 * scale, seed=2))
    words = pd.DataFrame([(text, word) for text, each in texts for word in each.split()], columns=["text", "word"])
    times = pd.concat(words.assign(reader=reader) for reader in range(10))
    times.assign(ms=random.lognormal(6, 0.3, len(times)).round()).to_csv(folder / "times.csv", index=False)
    good = sentences[: 20 * scale]
    pairs = pd.DataFrame({"sentence_good": good, "sentence_bad": [f"{each[:-1]} the." for each in good], "UID": "ends"})
    pairs.to_json(folder / "pairs.jsonl", orient="records", lines=True)
    scrambled = ["".join(random.permutation(list(each))) for each in sentences[:20]]
    pd.DataFrame({"text": sentences[:20] + scrambled, "condition": np.repeat(["S", "N"], 20)}).to_csv(
        "localiser.csv", index=False
    )


def main() -> None:
    program = [sys.executable, "-m", "jaxalign"]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_inputs(Path("usual"), 1)
        write_inputs(Path("larger"), 10)
        for name in sys.argv[1:] or COMMANDS:
            cases = [("usual", "cold"), ("usual", "warm"), *[("larger", "first")] * ("{size}" in COMMANDS[name])]
            figures = []
            for size, state in cases:
                line = [*program, *shlex.split(COMMANDS[name].format(size=size, state=state, **AMOUNTS[size]))]
                seconds, memory = timed(lambda line=line, name=name: run_process(line, Path(scratch) / f"cache-{name}"))
                figures.append(f"{size}, {state}: {seconds:.1f} s, {memory:.2f} GB")
            print(f"{name:<11}{' | '.join(figures)}", flush=True)
        for line in REFUSALS:
            seconds, done = timed(lambda line=line: subprocess.run([*program, *line.split()], capture_output=True))
            print(f"{line}: status {done.returncode} in {seconds:.2f} s")


if __name__ == "__main__":
    main()
