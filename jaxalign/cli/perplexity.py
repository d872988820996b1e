import dataclasses
import json

import jaxalign
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    shared.define_model(values)
    values.add_string("input", "A text file, or wikitext-103 for its test set.", required=True)
    values.add_switch("wikitext_rows", "Join a file's lines as the hub's WikiText rows are.", default=False)
    values.add_integer("max_tokens", "Score only this many tokens from the start.")
    values.add_switch("json", "Print JSON.", default=False)
    shared.define_window(values)
    shared.define_precision(values)
    shared.define_progress(values)


def run(values: Flags) -> None:
    from jaxalign.readout.wikitext import load_text  # NumPy and more, which --help should not wait for

    text = load_text(values.input, values.wikitext_rows)
    options = shared.options(values, "context", "stride", "max_tokens", "precision", "progress")
    fit = jaxalign.text_likelihood(jaxalign.load_model(values.model), text, **options)
    if values.json:
        figures = {"measure": fit.label, "perplexity": fit.perplexity, "bits_per_byte": fit.bits_per_byte}
        print(json.dumps(figures | dataclasses.asdict(fit)))
        return
    print(f"{values.model} on {values.input}: {fit.tokens:,} tokens, context {fit.context}, stride {fit.stride}")
    print(f"{fit.label}: {fit.perplexity:.3f}")
    print(f"{'pseudo-' if fit.masked else ''}bits per byte: {fit.bits_per_byte:.4f}")
