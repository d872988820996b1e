from pathlib import Path

from jaxalign import experiments, training
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags


def define(values: Flags) -> None:
    summary = "quickstart, miniature, pythia, babylm, paper or another named config, or a TOML file."
    values.add_string("config", summary, required=True)
    values.add_string("out", "The experiment's folder. Steps finished there are kept.", required=True)
    define_checkpoints(values)
    values.add_switch("dry_run", "Only list the steps, downloads and disk needed.", default=False)
    values.add_switch("distributed", "Join the other hosts of a Slurm job or TPU pod.", default=False)
    shared.define_progress(values)


def define_checkpoints(values: Flags) -> None:
    meaning = "For the configs pythia and babylm: the repository or folder to follow. In a list, each is a seed."
    values.add_list("checkpoints", meaning, default=[])


def run(values: Flags) -> int:
    config = experiments.load_experiment(values.config, values.checkpoints)
    if values.dry_run:
        print(experiments.describe_steps(config, Path(values.out)))
        return 0
    if values.distributed:
        training.join_hosts()
    outcome = experiments.run_experiment(config, values.out, progress=values.progress)
    print(outcome.summary())
    return 1 if outcome.failures else 0
