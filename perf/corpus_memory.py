"""The corpus builder's peak memory at 10M and 100M words, drawn from Parquet files.

    python -m perf.corpus_memory BOOKS

BOOKS is a folder of text files, such as LitBank's 100 novels. The articles are simulated: words picked from the books
at random, in row groups of 1,000. The first 250,000 words of the books are kept out, as WikiText's would be.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import compute, parquet

from jaxalign.training import build_corpora

FILES, GROUPS, ROWS, WORDS = 12, 25, 1_000, 400  # 120M words


def write_text(books: Path, folder: Path) -> None:
    words = [word for file in sorted(books.rglob("*.txt")) for word in file.read_text("utf-8").split()]
    (folder / "measured.txt").write_text(" ".join(words[:250_000]), "utf-8")
    (folder / "articles").mkdir()
    stock, random, schema = pyarrow.array(words), np.random.default_rng(0), pyarrow.schema({"text": pyarrow.string()})
    for number in range(FILES):
        with parquet.ParquetWriter(folder / "articles" / f"train-{number:05}.parquet", schema) as writer:
            for _ in range(GROUPS):
                picked = stock.take(random.integers(len(stock), size=ROWS * WORDS))
                rows = pyarrow.ListArray.from_arrays(np.arange(ROWS + 1) * WORDS, picked)
                writer.write_table(pyarrow.table({"text": compute.binary_join(rows, " ")}))


def build(folder: Path, size: str, tokenizer: str) -> str:
    measured, start = (folder / "measured.txt").read_text("utf-8"), time.process_time()
    (corpus,) = build_corpora([folder / "articles"], folder / size, [size], tokenizer=tokenizer, keep_out=[measured])
    speed = corpus.words / (time.process_time() - start)
    # getrusage would report the parent's peak, if that were higher.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    return f"{size:>4} words: peak memory {peak:,.0f} MiB, {speed:,.0f} words a second of CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", type=Path)
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    options = parser.parse_args()
    # Each job has a new process, and so its own peak of memory.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        pool.submit(write_text, options.books, Path(scratch)).result()
        for size in ("10M", "100M"):
            print(pool.submit(build, Path(scratch), size, options.tokenizer).result(), flush=True)


if __name__ == "__main__":
    main()
