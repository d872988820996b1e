"""`jaxalign train`."""

from collections.abc import Callable
from typing import Any

from absl import flags

from jaxalign import training
from jaxalign.cli import shared
from jaxalign.training.config import SETTINGS, TrainingConfig, load_config

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}


def define_config(values: flags.FlagValues, default: str | None) -> None:
    summary = "gpt2, miniberta, miniberta-small, laptop, laptop-roberta or a TOML file. Flags override its settings."
    flags.DEFINE_string("config", default, summary, values, required=default is None)
    for name, setting in SETTINGS.items():
        _DEFINERS[type(setting.default)](name, None, setting.description, flag_values=values)


def read_config(values: flags.FlagValues) -> TrainingConfig:
    return load_config(values.config, **{name: values[name].value for name in SETTINGS if values[name].present})


def define(values: flags.FlagValues) -> None:
    define_config(values, None)
    flags.DEFINE_string("corpus", None, "A folder written by `jaxalign corpus`.", values, required=True)
    flags.DEFINE_string("words", None, "Which of the corpus's sizes to train on, such as 10M.", values)
    flags.DEFINE_string(
        "out", None, "The run's folder. If it holds this run already, it goes on.", values, required=True
    )
    flags.DEFINE_boolean("distributed", False, "Join the other hosts of a Slurm job or TPU pod.", values)
    flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to join hosts without a scheduler.", values)
    flags.DEFINE_integer("processes", None, "With --coordinator: how many processes there are.", flag_values=values)
    flags.DEFINE_integer("process_id", None, "With --coordinator: this one's number, from 0.", flag_values=values)


def run(values: flags.FlagValues) -> None:
    config, cluster = read_config(values), (values.coordinator, values.processes, values.process_id)
    shared.check_exists(values, "corpus")
    if values.distributed or cluster != (None, None, None):
        training.join_hosts(*cluster)
    corpus = training.load_corpus(values.corpus, values.words)
    print(training.train(config, corpus, values.out, progress=True).summary())
