"""Every comparison of docs/speed.md, one after another. It takes about an hour on two cores.

    python -m perf --peer_python=PEER/bin/python --books=BOOKS [--released=CHECKOUT]

PEER is an environment with `brainscore-language==2.3.0` and `six`, and BOOKS a folder of text files with 11M words.
"""

import argparse
import subprocess
import sys

SCRIPTS = (
    "default {released}",
    "whole_process {peer}",
    "ridge",
    "large_model",
    "readout story perplexity roberta --tokens=4096 {peer}",
    "readout conversion",  # apart, since a process inherits the peak memory of its parent
    "ceiling {peer}",
    "readers",
    "permutations",
    "training",
    "corpus {books}",
    "corpus_memory {books}",
    "ecog",
    "stories",
    "similarity",
    "functions",
    "sentences",
    "effects",
    "pairs causal masked",
    "growth",
    "commands",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peer_python", required=True)
parser.add_argument("--books", required=True)
parser.add_argument("--released", help="another checkout, to time the default command against")
options = parser.parse_args()
given = {"peer": f"--peer_python={options.peer_python}", "books": options.books}
given["released"] = f"--released={options.released}" if options.released else ""
failed = []
for script in SCRIPTS:
    words = [filled for word in script.split() if (filled := word.format(**given))]
    print(f"\n== {words[0]}", flush=True)
    if subprocess.run([sys.executable, "-m", f"perf.{words[0]}", *words[1:]]).returncode:
        failed.append(words[0])
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
