"""`jaxalign corpus`."""

from jaxalign.cli.flag_set import Flags
from jaxalign.corpora.counts import parse_count
from jaxalign.errors import InputError


def define(values: Flags) -> None:
    values.add_list(
        "sources",
        "Text, JSON Lines or Parquet files, folders, lines:PATH (a document a line), hf:OWNER/NAME/PATH or tfds:NAME.",
        required=True,
    )
    values.add_string("out", "The new folder to write.", required=True)
    values.add_string("ratio", "Each source's part, such as 1:3. Equal parts by default.")
    values.add_list("words", "The sizes, each of which contains the smaller ones.", default="1M,10M,100M,1B")
    values.add_string("validation_words", "The size of the validation set.", default="100k")
    values.add_string("tokenizer", "A model or corpus whose tokenizer to use.", default="openai-community/gpt2")
    values.add_integer("bpe", "Train a BPE of this many tokens on the smallest size.")
    values.add_string("text_field", "The field that holds the text; by default text or book_text.")
    summary = "Text files, benchmarks by name or wikitext-103. Documents that share a passage with them are left out."
    values.add_list("keep_out", summary, default=[])
    values.add_integer("seed", "Decides which documents are used.", default=0)


def run(values: Flags) -> None:
    if values["tokenizer"].present and values["bpe"].present:
        raise InputError("give --tokenizer or --bpe, not both")
    for count in (*values.words, values.validation_words):
        parse_count(count)

    # These import JAX, which the refusals above must not wait for.
    from jaxalign.benchmarks.measured_texts import measured_texts
    from jaxalign.corpora.builder import build_corpora
    from jaxalign.corpora.sources import mix

    corpora = build_corpora(
        mix(values.sources, values.ratio, values.text_field),
        values.out,
        values.words,
        tokenizer=values.tokenizer if values.bpe is None else values.bpe,
        validation_words=values.validation_words,
        keep_out=measured_texts(values.keep_out),
        seed=values.seed,
        progress=True,
    )
    for name, split in [*(("train", corpus.train) for corpus in corpora), ("validation", corpora[0].validation)]:
        print(f"{name:<10} {split.words:>13,} words {split.tokens:>13,} tokens")
    print(corpora[-1].describe_left_out())
