"""`jaxalign train`."""

from collections.abc import Callable
from typing import Any

from absl import flags

from jaxalign import training
from jaxalign.cli import shared
from jaxalign.cli.flag_set import Flags
from jaxalign.training.config import SETTINGS, TrainingConfig, load_config

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def define_config(values: Flags, default: str | None) -> None:
    summary = "gpt2, miniberta, miniberta-small, laptop, laptop-roberta or a TOML file. Flags override its settings."
    values.add_string("config", summary, default=default, required=default is None)
    for name, setting in SETTINGS.items():
        _DEFINERS[type(setting.default)](name, None, setting.description, flag_values=values)


def read_config(values: Flags) -> TrainingConfig:
    return load_config(values.config, **{name: values[name].value for name in SETTINGS if values[name].present})


def define(values: Flags) -> None:
    define_config(values, None)
    values.add_string("corpus", "A folder written by `jaxalign corpus`.", required=True)
    values.add_string("words", "Which of the corpus's sizes to train on, such as 10M.")
    values.add_string("out", "The run's folder. If it holds this run already, it goes on.", required=True)
    values.add_switch("distributed", "Join the other hosts of a Slurm job or TPU pod.", default=False)
    values.add_string("coordinator", "HOST:PORT of process 0, to join hosts without a scheduler.")
    values.add_integer("processes", "With --coordinator: how many processes there are.")
    values.add_integer("process_id", "With --coordinator: this one's number, from 0.")


def run(values: Flags) -> None:
    config, cluster = read_config(values), (values.coordinator, values.processes, values.process_id)
    shared.check_exists(values, "corpus")
    if values.distributed or cluster != (None, None, None):
        training.join_hosts(*cluster)
    corpus = training.load_corpus(values.corpus, values.words)
    print(training.train(config, corpus, values.out, progress=True).summary())
