import functools
import importlib
import threading
from pathlib import Path

from jaxalign import benchmarks, report
from jaxalign.cli import data, shared
from jaxalign.cli.flag_set import Flags

_PROTOCOLS = "grouped, rsa, cka, cka-debiased, hosseini2022, brainscore or brainscore-shuffle. May be a list."


def define(values: Flags) -> None:
    data.define(values)
    data.define_per_target(values)
    data.define_test_groups(values)
    values.add_list("protocol", _PROTOCOLS, default="grouped")
    values.add_string("out", "The folder for the tables and the figure.", required=True)
    values.add_string("language", "Of the word frequencies in the reading-time baseline.", default="en")
    values.add_integer("headline_layer", "The layer to report, in place of the protocol's.")
    values.add_switch("ceiling", "Estimate a noise ceiling. Default: as the protocol says.")
    values.add_switch("gains", "Fit what the model adds to the baselines.", default=True)
    values.add_integer("permutations", "For a p-value per target; 1000 is usual.", default=0, lower_bound=0)
    shared.define_precision(values)
    meaning = "Score this many language-selective units, of all layers, as one feature space."
    values.add_integer("units", meaning, lower_bound=1)
    values.add_string("localiser", "Your own stimuli for --units: a table of text and condition (S or N).")


def run(values: Flags) -> None:
    data.check(values)
    shared.check_exists(values, "localiser")
    settings = "language", "headline_layer", "ceiling", "gains", "permutations", "per_target", "test_groups"
    changes = data.changes(values, *settings, "precision", "units", "localiser")
    # All input is checked here, before JAX is imported.
    designs = benchmarks.prepare_all(values.benchmark, values.protocol, data.columns(values), changes, values.progress)
    out, options = Path(values.out), shared.options(values, "cache", "progress")
    show = functools.partial(report.print_result, among=values.benchmark)
    # A core is idle while the model loads and compiles, and the figure's library is slow to import.
    importing = threading.Thread(target=importlib.import_module, args=["matplotlib.figure"])
    importing.start()
    scores = benchmarks.score_all(
        values.model, values.features, designs, out, changes=changes, on_result=show, **options
    )
    importing.join()  # two threads that import one package may see its modules half made
    report.plot_layers(scores, out / "layers.png")
    print(f"Wrote {out / 'scores.csv'}, with the details, the record and layers.png beside it.")
    if report.plot_regions(out):
        print(f"The scores by region are in {out / 'regions.csv'}, and drawn in regions.png and regions.pdf.")
