"""A winner is timed in rounds, with the other problems' rounds between its own.

A machine's state changes over seconds, so samples that were taken together can all be off together.
"""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from perflib.measure.worker.estimates import estimate
from perflib.measure.worker.protocol import Outcome

# At an effort of 1. A GPU is nobody else's and mostly steady, so one round tells its time.
_FEWEST = {"cpu": 4, "gpu": 1}
_MOST = {"cpu": 8, "gpu": 4}
_WINNERS_EFFORT = 2  # the winner's and the baseline's times are the ones that get quoted
_FULL_PROBLEMS = 64
_SETTLED = 0.015  # the relative error of a time that needs no more rounds
_ROW_S = 1.0  # of samples, after which a slow kernel gets no third round
_SUSPECT_S = 5.0  # the least time that a slowdown must last, to be believed
_EVER = 500  # rounds, however long the budget


@dataclass(frozen=True)
class Expected:
    """What an earlier run found, for a winner that is timed again because it looked slower."""

    MARGIN: ClassVar = 1.04

    time_us: float
    stream_us: float

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Expected":
        stream_us = row["stream_us"] if row["threads"] and row["stream_us"] > 0 else math.inf
        return cls(row["time_us"], stream_us)


@dataclass(frozen=True)
class Schedule:
    """How many rounds the winners of some problems get."""

    kind: str  # of the device
    effort: float
    problems: int = 1
    until_s: float = 0.0  # as in `Settings`
    began_s: float = field(default_factory=time.monotonic)

    @property
    def fewest(self) -> int:
        return max(round(_FEWEST[self.kind] * self._scale), 1)

    @property
    def _scale(self) -> float:
        """A long sweep has fewer rounds, so that together they cost no more than a short one's."""
        return self.effort * min(_FULL_PROBLEMS / self.problems, 1)

    @property
    def round_effort(self) -> float:
        return _WINNERS_EFFORT * self.effort / self.fewest

    def wants_another(self, rounds: Sequence[Outcome], expected: Expected | None = None) -> bool:
        so_far, now_s = pooled(rounds, self.kind), time.monotonic()
        assert so_far.time_us and so_far.time_error
        if self.until_s and now_s > self.until_s:
            return False
        if expected and so_far.time_us > Expected.MARGIN * expected.time_us:
            # A suspect outlasts whatever else may be slowing the machine.
            is_early = now_s < self.began_s + _SUSPECT_S * min(self.effort, 1)
            is_crowded = (so_far.stream_us or 0) > Expected.MARGIN * expected.stream_us
            if is_early or is_crowded or so_far.time_error > 2 * _SETTLED:
                return len(rounds) < _EVER
        is_slow = len(rounds) > 1 and so_far.samples * so_far.time_us > 1e6 * _ROW_S * self.effort
        most = _MOST[self.kind] * self._scale * (2 if self.until_s else 1)
        if is_slow or len(rounds) >= most:
            return False
        return len(rounds) < self.fewest or so_far.time_error > _SETTLED


def pooled(rounds: Sequence[Outcome], kind: str) -> Outcome:
    """One outcome from a contender's rounds, all of which passed their checks."""
    first, can_stall = rounds[0], kind == "cpu"
    if len(rounds) == 1:
        return first
    found = estimate([each.times_us for each in rounds], can_stall)
    streams = [each.stream_times_us for each in rounds if each.stream_times_us]
    clocks_mhz = [each.clock_mhz for each in rounds if each.clock_mhz is not None]
    throttled = [each.throttled for each in rounds if each.throttled is not None]
    apart_shares = [
        each.apart_us / each.time_us for each in rounds if each.apart_us and each.time_us
    ]
    return Outcome(
        "ok",
        first.message,
        **found._asdict(),
        joules=first.joules and first.time_us and first.joules * found.time_us / first.time_us,
        apart_us=found.time_us * statistics.median(apart_shares) if apart_shares else None,
        stream_us=estimate(streams, can_stall).time_us if streams else None,
        clock_mhz=statistics.median(clocks_mhz) if clocks_mhz else None,
        throttled=statistics.fmean(throttled) if throttled else None,
    )
