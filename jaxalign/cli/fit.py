from jaxalign import benchmarks
from jaxalign.cli import data, shared
from jaxalign.cli.flag_set import Flags
from jaxalign.errors import InputError


def define(values: Flags) -> None:
    data.define(values)
    data.define_per_target(values)
    values.add_string("out", "The .npz file to write.", required=True)
    shared.refuse_unless(values, "out", lambda out: out.lower().endswith(".npz"), "must end in .npz")


def run(values: Flags) -> None:
    data.check(values, one_benchmark=True)
    if len(values.model + values.features) > 1:
        raise InputError("an encoder is fitted to one --model, or one file of --features")
    benchmark, protocol = data.benchmark_and_protocol(values, "per_target")
    options = shared.options(values, "out", "cache", "progress")
    encoder = benchmarks.write_encoder(values.model, values.features, benchmark, protocol=protocol, **options)
    targets = "SIMULATED targets" if benchmark.simulated else "targets"
    print(f"Wrote the weights from layer {encoder.layer} to {len(encoder.targets):,} {targets} to {values.out}")
