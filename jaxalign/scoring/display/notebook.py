"""A result in a notebook."""

from html import escape
from typing import Any

from jaxalign.scoring.display import text


def as_html(result: Any) -> str:
    """What `print` shows of a `Result`, with its tables as tables."""
    parts = [f"<p><b>{escape(text.heading(result))}</b></p>", _table(text.score_cells(result))]
    parts.append(f"<p>{'<br>'.join(map(escape, text.remarks(result)))}</p>")
    if result.regions:
        cells, remarks = text.region_cells(result)
        parts += [_table(cells), *(f"<p>{escape(remark)}</p>" for remark in remarks)]
    # Without these classes, a notebook would take the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(cells: list[list[str]]) -> str:
    def row(own: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell.strip())}</{tag}>" for cell in own) + "</tr>"

    body = "".join(row(each, "td") for each in cells[1:])
    return f"<table><thead>{row(cells[0], 'th')}</thead><tbody>{body}</tbody></table>"
