"""The learning curves of scores, surprisal effects and minimal pairs, on one axis of words."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxalign.io.figures import Plot, look, shorten
from jaxalign.report.folder_tables import ACCURACY, CHANCE, DELTA_LL, HIDDEN_STATES, PANEL, Tables, within
from jaxalign.report.sentences import AMOUNT_OF, measured_on
from jaxalign.report.word_axis import FILE_OF, WordAxis, draw_curves, draw_margins

_OF_SCORES = f"gain of {HIDDEN_STATES}"
_LABELS = {
    _OF_SCORES: "Gain of the layer",
    DELTA_LL: "ΔLL of surprisal\n(nats per observation)",
    ACCURACY: "Accuracy\n(share of pairs)",
}
_MOST_OF_A_KIND = 12  # panels, since each electrode may have an effect of its own
_MOST_IN_ONE_COLUMN, _PANEL_INCHES = 4, 2.3


def learning_plots(tables: Tables) -> Iterator[Plot]:
    """With scores alone, the figure of the gains says it all."""
    shown = tables.curves[tables.curves["quantity"].isin(list(_LABELS))]
    for experiment, curves in shown.groupby("experiment"):
        if (curves["quantity"] == _OF_SCORES).all() or not (curves["role"] == "trained").any():
            continue
        answers = tables.answers[tables.answers["experiment"] == experiment]
        kinds = [list(curves[curves["quantity"] == name].groupby(PANEL, sort=False)) for name in _LABELS]
        by_panel = [rows for kind in kinds for _, rows in kind[:_MOST_OF_A_KIND]]
        more = f" Only the first {_MOST_OF_A_KIND} of a kind are drawn." if len(by_panel) < sum(map(len, kinds)) else ""
        columns = 1 if len(by_panel) <= _MOST_IN_ONE_COLUMN else 2
        draw = functools.partial(_draw, answers, WordAxis.spanning(curves), tables.series())
        yield Plot(
            f"curves-by-{FILE_OF[experiment]}",
            f"Learning curves by {AMOUNT_OF[experiment]}",
            "Each point is the mean over seeds, with its 95% interval. A layer's gain is what it adds to the baseline, "
            "and ΔLL is what surprisal adds to the covariates. Where there is an answer, a band spans the margin below "
            f"the best, and a triangle marks the least training that reaches it, on a line over its 95% range.{more}",
            curves.drop(columns="normalised"),
            [
                functools.partial(draw, rows, lowest=index >= len(by_panel) - columns)
                for index, rows in enumerate(by_panel)
            ],
            columns,
            [_PANEL_INCHES] * math.ceil(len(by_panel) / columns),
        )


def _draw(
    answers: pd.DataFrame, axis: WordAxis, order: list[str], curves: pd.DataFrame, axes: Axes, lowest: bool
) -> None:
    quantity = curves["quantity"].iloc[0]
    answers, label = within(answers, tuple(curves[PANEL].iloc[0])), _LABELS[quantity]
    if quantity == _OF_SCORES:
        answers = answers[answers["predictor"] == HIDDEN_STATES]
        label += "".join(f"\n({measure})" for measure in answers["measure"].dropna()[:1])
    draw_curves(curves, axis, order, axes)
    draw_margins(answers, order, axes, CHANCE if quantity == ACCURACY else 0)
    _draw_answers(answers[answers["verdict"] == "answered"], axis, order, axes)
    axes.set_ylabel(label)
    if quantity != _OF_SCORES:
        axes.set_title(measured_on(curves.iloc[0]), wrap=True)
    if not lowest:
        axes.set_xlabel("")


def _draw_answers(answers: pd.DataFrame, axis: WordAxis, order: list[str], axes: Axes) -> None:
    for line, each in enumerate(answers.itertuples()):
        # Infinite words stand for the reference.
        low, words, high = np.log10([each.words_low, each.words, each.words_high]).clip(max=axis.last + axis.gap)
        height = 0.04 + 0.06 * line  # as a share of the panel's
        style = {"color": look(order.index(each.series))["color"], "transform": axes.get_xaxis_transform()}
        axes.plot([low, high], [height, height], linewidth=3, alpha=0.5, **style)
        axes.plot(words, height, "v", label=f"{shorten(each.series, 24)}: enough words", **style)
