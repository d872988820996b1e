"""The report: one HTML page that needs no other file, with each figure also as PDF, PNG and CSV."""

import base64
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from jaxalign.datasets.pairs import OVERALL
from jaxalign.files import atomic
from jaxalign.io.figures import Plot
from jaxalign.io.write import write_csv
from jaxalign.report import sentences
from jaxalign.report.amounts import amount_plots
from jaxalign.report.citations import citations
from jaxalign.report.folder_tables import FIGURES, PAGE, PANEL, Tables, load_tables
from jaxalign.report.initialisation import study_plots
from jaxalign.report.layers import series_plots
from jaxalign.report.learning import learning_plots
from jaxalign.report.losses import loss_plots
from jaxalign.report.methods import methods
from jaxalign.report.perplexity import perplexity_plots
from jaxalign.report.regions import region_plots
from jaxalign.scoring.display.layers import every_model
from jaxalign.scoring.display.titles import benchmark_label, with_titles

_KINDS_OF_PLOT = (learning_plots, amount_plots, series_plots, perplexity_plots, loss_plots, study_plots)
_FORMATS = ("pdf", "png", "csv")
# The figures that an earlier config may have left, and that would otherwise pass for this one's.
_STEMS = ("curves-by-*", "score-by-*", "gain-by-*", "layers-[0-9]*", "loss", "initialisation-*", "regions")


@dataclasses.dataclass(frozen=True)
class Report:
    page: Path
    answers: list[tuple[str, str]]  # each after what it is about

    def summary(self) -> str:
        return "".join(f"\n{question}\n  {answer}\n" for question, answer in self.answers) + f"\nWrote {self.page}"


def write_report(folder: str | Path) -> Report:
    """Draws the output folder of `jaxalign experiment` or `jaxalign score` from its tables."""
    folder = Path(folder)
    tables = load_tables(folder)
    plots = (
        [plot for kind in _KINDS_OF_PLOT for plot in kind(tables)] if tables.manifest else [every_model(tables.scores)]
    )
    plots += region_plots(tables)
    figures = [(plot, _save(plot, folder / FIGURES)) for plot in plots if plot.panels]
    for stale in (file for stem in _STEMS for form in _FORMATS for file in (folder / FIGURES).glob(f"{stem}.{form}")):
        if tables.manifest and stale.stem not in [plot.name for plot, _ in figures]:
            stale.unlink()

    rows = tables.answers.sort_values("experiment", kind="stable").itertuples()
    report = Report(folder / PAGE, [(sentences.question(row), sentences.answer(row)) for row in rows])
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    html = templates.get_template("page.html").render(
        title=tables.manifest["config"]["title"] if tables.manifest else "Scores by layer",
        simulated=sorted(
            {row.title for rows in (tables.scores, tables.curves) for row in rows.itertuples() if row.simulated}
        ),
        unfinished=tables.manifest.get("unfinished", {}),
        answers=report.answers,
        figures=figures,
        formats=_FORMATS,
        table=_headlines(tables),
        region_tables=dict(_by_region(tables)),
        methods=methods(tables),
        citations=citations(tables),
    )
    with atomic(report.page) as draft:
        draft.write_text(html, encoding="utf-8")
    return report


def _save(plot: Plot, folder: Path) -> str:
    """Returns the PNG in base 64."""
    pdf, png, csv = (folder / f"{plot.name}.{form}" for form in _FORMATS)
    plot.save(png, pdf)
    whole = [column for column in ("experiment", "words", "seeds") if column in plot.numbers]
    write_csv(plot.numbers.drop(columns="title", errors="ignore").astype(dict.fromkeys(whole, "Int64")), csv)
    return base64.b64encode(png.read_bytes()).decode()


def _headlines(tables: Tables) -> pd.DataFrame:
    """As text, a row for each model and baseline, and a column for each benchmark and protocol."""
    models = tables.models if tables.manifest else tables.scores
    table = pd.DataFrame(index=pd.Index(dict.fromkeys(models["model"])))
    if tables.manifest:
        measured = models.drop_duplicates("model").set_index("model").dropna(subset="perplexity")
        pseudo = measured["masked"].map({True: " (pseudo)", False: ""})
        for heading, column in {"Perplexity": "perplexity", "Bits per byte": "bits_per_byte"}.items():
            table[heading] = measured[column].map("{:,.2f}".format).astype(str) + pseudo.astype(str)
    baselines = tables.scores[tables.scores["kind"] == "baseline"].drop_duplicates([*PANEL, "name"])
    baselines = baselines.assign(model="baseline: " + baselines["name"])
    table = table.reindex([*table.index, *dict.fromkeys(baselines["model"])])
    for _, rows in pd.concat([tables.scores[tables.scores["headline"]], baselines]).groupby(PANEL):
        cells = {row.model: _cell(row) for row in rows.dropna(subset="r").itertuples()}
        table[f"r: {_heading(rows)}"] = pd.Series(cells, dtype=str)
    for heading, cells in _other_measures(tables):
        table[heading] = cells
    return table.fillna("n/a")


def _other_measures(tables: Tables) -> Iterator[tuple[str, pd.Series]]:
    """For each response's surprisal effect and each set of pairs, a heading and each model's cell."""
    for (benchmark, response), rows in tables.effects.groupby(["benchmark", "response"], sort=False):
        for heading, column in {"Slope": "slope", "ΔLL": "delta_ll"}.items():
            yield f"{heading}: {benchmark} [{response}]{_marked(rows)}", _cells(rows, column, ".3g")
    for name, rows in tables.pairs[tables.pairs["paradigm"] == OVERALL].groupby("input", sort=False):
        yield f"Accuracy: {name}{_marked(rows)}", _cells(rows, "accuracy", ".3f")


def _marked(rows: pd.DataFrame) -> str:
    return " (simulated)" if rows["simulated"].any() else ""


def _cells(rows: pd.DataFrame, column: str, form: str) -> pd.Series:
    figures = rows.set_index("model")[[column, f"{column}_low", f"{column}_high"]].dropna()
    cells = [f"{value:{form}} ({low:{form}} to {high:{form}})" for value, low, high in figures.to_numpy()]
    return pd.Series(cells, figures.index, str)


def _by_region(tables: Tables) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each benchmark and protocol of the figure, as text: a row for each region, and columns for each model."""
    for plot in region_plots(tables):
        shown = with_titles(plot.numbers[plot.numbers["kind"] != "baseline"], tables.scores["benchmark"].unique())
        for _, rows in shown.groupby(PANEL, sort=False):
            columns = {
                f"{model}: {metric}": pd.Series(map(_cell, own.itertuples()), own["region"], str)
                for (model, metric), own in rows.dropna(subset="r").groupby(["model", "metric"], sort=False)
            }
            yield _heading(rows), pd.DataFrame(columns, index=rows["region"].unique()).fillna("n/a")


def _heading(rows: pd.DataFrame) -> str:
    return f"{benchmark_label(rows['title'].iloc[0], rows['simulated'].any())}, {rows['protocol'].iloc[0]}"


def _cell(row: Any) -> str:
    return f"{row.r:.3f} ({row.r_low:.3f} to {row.r_high:.3f})" if pd.notna(row.r_low) else f"{row.r:.3f}"
