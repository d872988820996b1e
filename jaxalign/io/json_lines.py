"""A file with a JSON object on each line, as a table."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from jaxalign.errors import InputError, first_line
from jaxalign.io.tables import Table, read_table, read_text


def is_json_lines(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))


def read_json_lines(path: Path, columns: Iterable[str | None]) -> Table:
    """The objects' keys are its columns, and must include `columns`. A list or object within one is an empty cell."""
    records, numbers = [], []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {number} is not one JSON object: {first_line(error)}") from error
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number} is not one JSON object")
        records.append({key: None if isinstance(cell, list | dict) else cell for key, cell in record.items()})
        numbers.append(number)
    frame = pd.DataFrame(records, dtype=object)
    frame.attrs["name"] = str(path)
    table = read_table(frame, columns)
    return dataclasses.replace(table, lines=[numbers[row] for row in table.lines], unit="line")
