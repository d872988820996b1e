"""Training and validation loss, with the step that was chosen."""

import functools
from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from jaxalign.io.figures import GREY, Plot, look, shorten
from jaxalign.report.folder_tables import Tables
from jaxalign.report.style import amount


def loss_plots(tables: Tables) -> Iterator[Plot]:
    if tables.training.empty:
        return
    runs = tables.models.drop_duplicates("model")[["model", "series", "role", "words", "seed", "initialisation"]]
    losses = runs.merge(tables.training, on="model").astype({"words": "Int64", "seed": "Int64"})
    start = (", from " + losses["initialisation"]).where(losses["role"] == "study", "")
    titles = (
        losses["series"].map(lambda name: shorten(name, 20)) + ", " + losses["words"].map(amount) + " words" + start
    )
    seeds = sorted(set(losses["seed"]))
    panels = [
        functools.partial(_draw, rows["title"].iloc[0], rows, seeds)
        for _, rows in losses.assign(title=titles).groupby(["series", "words", "title"], sort=False)
    ]
    caption = (
        "Faint lines are the training loss, averaged over neighbouring steps, and solid lines the validation "
        "loss. A mark shows the step with the least validation loss, whose checkpoint stands for its corpus size."
    )
    yield Plot("loss", "Training and validation loss", caption, losses, panels, columns=2 if len(panels) == 4 else 3)


def _draw(title: str, losses: pd.DataFrame, seeds: list[int], axes: Axes) -> None:
    for seed, rows in losses.groupby("seed"):
        style = look(seeds.index(seed))
        training, validation = (rows[rows["split"] == split] for split in ("training", "validation"))
        axes.plot(training["step"], training["loss"], color=style["color"], alpha=0.35, linewidth=1)
        chosen = validation["chosen"].to_numpy(bool).nonzero()[0].tolist()
        axes.plot(validation["step"], validation["loss"], markevery=chosen, mec="black", label=f"seed {seed}", **style)
    axes.plot([], [], color=GREY, alpha=0.35, linewidth=1, label="training")
    axes.plot([], [], color=GREY, label="validation")
    axes.plot([], [], color=GREY, ls="", marker="o", mec="black", label="chosen step")
    axes.xaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    axes.set(xlabel="Step", ylabel="Loss (nats a token)", title=title)
