"""`jaxalign corpus`."""

from absl import flags

from jaxalign.corpora.counts import parse_count
from jaxalign.errors import InputError


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_list(
        "sources",
        None,
        "Text files, JSON Lines files, folders of either, lines:PATH (a document a line) or tfds:NAME.",
        values,
        required=True,
    )
    flags.DEFINE_string("out", None, "The new folder to write.", values, required=True)
    flags.DEFINE_string("ratio", None, "Each source's part, such as 1:3. Equal parts by default.", values)
    flags.DEFINE_list("words", "1M,10M,100M,1B", "The sizes, each of which contains the smaller ones.", values)
    flags.DEFINE_string("validation_words", "100k", "The size of the validation set.", values)
    flags.DEFINE_string("tokenizer", "openai-community/gpt2", "A model or corpus whose tokenizer to use.", values)
    flags.DEFINE_integer("bpe", None, "Train a BPE of this many tokens on the smallest size.", flag_values=values)
    flags.DEFINE_string("text_field", None, "The field that holds the text; by default text or book_text.", values)
    flags.DEFINE_integer("seed", 0, "Decides which documents are used.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    if values["tokenizer"].present and values["bpe"].present:
        raise InputError("give --tokenizer or --bpe, not both")
    for count in (*values.words, values.validation_words):
        parse_count(count)

    # These import JAX, which the refusals above must not wait for.
    from jaxalign.corpora.builder import build_corpora
    from jaxalign.corpora.sources import mix

    corpora = build_corpora(
        mix(values.sources, values.ratio, values.text_field),
        values.out,
        values.words,
        tokenizer=values.tokenizer if values.bpe is None else values.bpe,
        validation_words=values.validation_words,
        seed=values.seed,
        progress=True,
    )
    for name, split in [*(("train", corpus.train) for corpus in corpora), ("validation", corpora[0].validation)]:
        print(f"{name:<10} {split.words:>13,} words {split.tokens:>13,} tokens")
