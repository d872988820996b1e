from absl import flags

from jaxalign.cli import data, shared
from jaxalign.errors import InputError


def define(values: flags.FlagValues) -> None:
    data.define(values)
    data.define_per_target(values)
    flags.DEFINE_string("out", None, "The .npz file to write.", required=True, flag_values=values)
    shared.refuse_unless(values, "out", lambda out: out.lower().endswith(".npz"), "must end in .npz")


def run(values: flags.FlagValues) -> None:
    data.check(values, one_benchmark=True)
    if len(values.model + values.features) > 1:
        raise InputError("an encoder is fitted to one --model, or one file of --features")
    benchmark, protocol = data.benchmark_and_protocol(values, "per_target")

    from jaxalign.analyses.encoder import check_destination, fit_encoder
    from jaxalign.datasets.own_features import load_features

    check_destination(values.out)
    source = values.model[0] if values.model else load_features(values.features[0], benchmark)
    encoder = fit_encoder(source, benchmark, protocol, **shared.options(values, "cache", "progress"))
    encoder.save(values.out)
    simulated = " SIMULATED" * benchmark.simulated
    print(
        f"Wrote the weights from layer {encoder.layer} to {len(encoder.targets):,}{simulated} targets to {values.out}"
    )
