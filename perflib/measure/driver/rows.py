"""A row of a sweep: planned first, then measured, and at last the columns of a table."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from perflib.backends.protocol import GROUPED_CALL
from perflib.kernels import Tile
from perflib.measure.worker.protocol import OUTCOME_COLUMNS, Contender, Outcome
from perflib.problem import Problem

Columns = Mapping[str, Any]
LOOP = "a loop, with one call for each group that has rows"  # a library's way with groups


class Origin(NamedTuple):
    """Where, how and when a row was measured. Each field is the table's column of that name."""

    run: str
    device: str
    device_id: str
    threads: int
    cache: str
    fingerprint: str
    measured_at: datetime.datetime


class Measurement(NamedTuple):
    outcome: Outcome
    origin: Origin
    winner: bool = False

    @classmethod
    def from_store(cls, stored: Columns) -> "Measurement":
        outcome = Outcome(**{name: stored[name] for name in OUTCOME_COLUMNS})
        return cls(outcome, Origin(*(stored[name] for name in Origin._fields)), stored["winner"])


@dataclass(frozen=True)
class Row:
    problem: Problem
    contender: Contender
    prediction: Columns
    refusal: str = ""  # why it cannot run, if that is known without trying
    measurement: Measurement | None = None
    as_a_loop: Columns | None = None  # a baseline's prediction, if it takes groups one by one

    @property
    def key(self) -> tuple[str, str]:
        """Its `kernel` and `tile`, which tell it from the problem's other rows."""
        return self.contender.kernel, str(self.contender.tile or "")

    def columns(self) -> dict[str, Any]:
        """Of a row that has its measurement."""
        assert self.measurement
        (outcome, origin, winner), (kernel, tile) = self.measurement, self.contender
        prediction, is_baseline = self.prediction, tile is None and outcome.status == "ok"
        if self.problem.groups and is_baseline and outcome.message != GROUPED_CALL:
            outcome, prediction = outcome._replace(message=LOOP), self.as_a_loop or prediction
        return {
            **prediction,
            **self.problem.row(),
            **(tile or Tile()).row(),
            **origin._asdict(),
            **{name: getattr(outcome, name) for name in OUTCOME_COLUMNS},
            "kernel": kernel,
            "tflops": outcome.time_us and self.problem.flops / outcome.time_us / 1e6,
            "winner": winner,
        }
