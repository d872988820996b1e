"""A run's numbers, as a CSV table and as TensorBoard events."""

import csv
import time
from pathlib import Path
from typing import Any

from jaxalign.files import atomic
from jaxalign.training.runs import METRICS

COLUMNS = (
    "step",
    "tokens_seen",
    "words_seen",
    "loss",
    "gradient_norm",
    "learning_rate",
    "tokens_per_second",
    "utilisation",
    "validation_loss",
    "validation_perplexity",
)
_FLUSH_SECONDS = 5


class MetricsLog:
    def __init__(self, folder: Path, first_step: int) -> None:
        """Drops any rows from `first_step` on, which a killed run left behind and this one will write again."""
        # tensorboardX imports PyTorch if that is installed, which only a run with steps to take should wait for.
        from tensorboardX import RecordWriter
        from tensorboardX.proto.event_pb2 import Event

        path = folder / METRICS
        rows = path.read_text().splitlines(keepends=True)[1:] if path.exists() else []
        with atomic(path) as draft:
            whole = (row for row in rows if row.endswith("\n") and int(row.partition(",")[0]) < first_step)
            draft.write_text(",".join(COLUMNS) + "\n" + "".join(whole))
        self._file = path.open("a", buffering=1, newline="")
        self._table = csv.DictWriter(self._file, COLUMNS, lineterminator="\n")

        # TensorBoard reads files in the order of their names, and forgets steps from a session's start on.
        (folder / "tensorboard").mkdir(exist_ok=True)
        events = folder.absolute() / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        self._events, self._event_type, self._flushed_at = RecordWriter(str(events)), Event, 0.0
        self._write_event(first_step, file_version="brain.Event:2")
        self._write_event(first_step, session_log={"status": "START"})

    def write(self, row: dict[str, float]) -> None:
        self._table.writerow({name: value if type(value) is int else f"{value:.9g}" for name, value in row.items()})
        scalars = [{"tag": name, "simple_value": value} for name, value in row.items() if name != "step"]
        self._write_event(int(row["step"]), summary={"value": scalars})
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Waits for the disk, and so is not called at every step."""
        self._events.flush()
        self._flushed_at = time.monotonic()

    def close(self) -> None:
        self._file.close()
        self._events.close()

    def _write_event(self, step: int, **content: Any) -> None:
        self._events.write(self._event_type(wall_time=time.time(), step=step, **content).SerializeToString())
