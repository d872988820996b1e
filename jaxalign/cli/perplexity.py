import dataclasses
import json

from absl import flags

import jaxalign
from jaxalign.cli import shared


def define(values: flags.FlagValues) -> None:
    shared.define_model(values)
    flags.DEFINE_string("input", None, "A text file, or wikitext-103 for its test set.", values, required=True)
    flags.DEFINE_bool("wikitext_rows", False, "Join a file's lines as the hub's WikiText rows are.", flag_values=values)
    flags.DEFINE_integer("max_tokens", None, "Score only this many tokens from the start.", flag_values=values)
    flags.DEFINE_bool("json", False, "Print JSON.", flag_values=values)
    shared.define_window(values)
    shared.define_progress(values)


def run(values: flags.FlagValues) -> None:
    from jaxalign.readout.wikitext import load_text  # NumPy and more, which --help should not wait for

    text = load_text(values.input, values.wikitext_rows)
    options = shared.options(values, "context", "stride", "max_tokens", "progress")
    fit = jaxalign.text_likelihood(jaxalign.load_model(values.model), text, **options)
    if values.json:
        figures = {"measure": fit.label, "perplexity": fit.perplexity, "bits_per_byte": fit.bits_per_byte}
        print(json.dumps(figures | dataclasses.asdict(fit)))
        return
    print(f"{values.model} on {values.input}: {fit.tokens:,} tokens, context {fit.context}, stride {fit.stride}")
    print(f"{fit.label}: {fit.perplexity:.3f}")
    print(f"{'pseudo-' if fit.masked else ''}bits per byte: {fit.bits_per_byte:.4f}")
