"""One problem's contenders are checked, timed in turns on the same operands, and checked again."""

import contextlib
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from perflib.backends import Backend, Buffers, DeviceFault, Runner
from perflib.errors import MachineError, PerflibError, UnsupportedError
from perflib.measure.worker.estimates import Estimate, estimate
from perflib.measure.worker.heartbeat import Heartbeat
from perflib.measure.worker.protocol import Outcome, TimingOptions, status_of
from perflib.measure.worker.rotation import MOST_CALLS, Rotation, ring_bytes
from perflib.measure.worker.sampling import SAMPLE_US, Sensors, Series, joules_a_call
from perflib.problem import Problem
from perflib.problem.check import Trial, scratch_bytes
from perflib.problem.golden import read_golden

Shared = dict[str, Any]  # the fields of an `Outcome` that contenders timed together have alike
_LOOSE_K = 1024  # from about here, the bound on real inputs is too wide to show one lost term
_REPEAT_OUTPUTS = 2**14
_SPACER_SAMPLES = 5
_FAR_SLOWER = 3  # times slower than another way to call the baseline


@dataclass
class _Entry:
    """One runner as it is checked and timed."""

    place: int  # of its contender
    runner: Runner
    failure: Outcome | None = None
    probe_us: float = 0.0
    stretch: list[int] = field(default_factory=list)
    series: Series = field(init=False)
    apart: "_Entry | None" = None  # the same calls, with the spacer after each
    joules: float | None = None

    def wants_samples(self, effort: float) -> bool:
        is_stream = self.place == Heartbeat.NOBODY  # which wins nothing, and so needs fewer
        return not self.series.is_enough(effort / 2 if is_stream else effort)


class ProblemTimer:
    """A problem's inputs, references and rotation, made once for all its contenders."""

    def __init__(
        self,
        problem: Problem,
        goldens: Sequence[str],
        backend: Backend,
        heartbeat: Heartbeat,
        evict: Callable[[], None] | None,
    ) -> None:
        _check_memory(problem, backend, cold=evict is not None)
        self.problem, self._backend, self._heartbeat = problem, backend, heartbeat
        self._golden_folders = goldens
        self._rotation = Rotation(problem, backend, evict)
        self._filled = False
        self._trials: list[Trial] = []  # those that come before the timing, the exact one last

    def measure(
        self, contenders: Sequence[Callable[[], list[Runner]]], options: TimingOptions
    ) -> list[Outcome]:
        """An outcome for each contender, which is given as a function that makes its runners."""
        entries = [
            each for place, make in enumerate(contenders) for each in self._entries(place, make)
        ]
        shared = self._check_and_time(entries, options) if _not_failed(entries) else {}
        by_place = [[e for e in entries if e.place == place] for place in range(len(contenders))]
        return [self._outcome(ways, options)._replace(**shared) for ways in by_place]

    def _check_and_time(self, entries: Sequence[_Entry], options: TimingOptions) -> Shared:
        self._heartbeat.reset()  # making the trials is no contender's doing
        self._make_trials(options.is_repeat)
        for trial in [] if options.is_repeat else self._trials:
            self._check(entries, trial)
        if not options.timed:
            self._check(entries, self._real)
        return self._time(entries, options) if options.timed and _not_failed(entries) else {}

    def _make_trials(self, is_repeat: bool) -> None:
        """A later round has only a sample of its output checked, so that rounds stay cheap."""
        problem, xp = self.problem, self._backend.xp
        if is_repeat and not hasattr(self, "_real"):
            self._real = Trial.real(problem, xp, _REPEAT_OUTPUTS)
        elif not is_repeat and not self._trials:
            self._real = Trial.real(problem, xp)
            self._trials = [
                Trial.golden(problem, read_golden(problem.replace(golden=folder)), xp)
                for folder in self._golden_folders
            ] + [Trial.exact(problem, xp)]

    def _entries(self, place: int, make: Callable[[], list[Runner]]) -> list[_Entry]:
        unbuilt = _Entry(place, lambda buffers: None)
        with self._as_cause(unbuilt):
            return [_Entry(place, runner) for runner in make()]
        return [unbuilt]

    def _check(self, entries: Sequence[_Entry], trial: Trial) -> None:
        rotation, spoiled = self._rotation, True
        for entry in _not_failed(entries):
            if spoiled:
                rotation.load(0, trial.inputs)
            trial.blank(rotation.output(0))
            with self._as_cause(entry):
                entry.runner(rotation.buffers(0))
            self._verify(entry, trial, 0)
            spoiled = entry.failure is not None

    def _time(self, entries: Sequence[_Entry], options: TimingOptions) -> Shared:
        """Take the samples, and check what was timed."""
        if self._filled:
            self._rotation.load(0, self._real.inputs)
        else:
            self._rotation.fill(self._real.inputs)
        stream = _Entry(Heartbeat.NOBODY, self._backend.stream(self.problem))
        runners = self._prepare([*_not_failed(entries), stream])
        spaced = self._spaced(runners[:-1]) if options.apart else []
        self._warm_up(runners, options.warm_up_s)
        sensors = self._sample([*runners, *spaced], options.effort)
        for entry in _not_failed(runners[:-1]):
            if options.energy:
                with self._as_cause(entry):
                    entry.joules = joules_a_call(entry.series, self._backend)
            self._check_timed(entry)
            if entry.apart:
                if not entry.apart.failure:
                    self._check_timed(entry.apart)
                entry.failure = entry.failure or entry.apart.failure
        if self.problem.k > _LOOSE_K and not options.is_repeat:
            self._check(entries, self._trials[-1])
        self._filled = not any(entry.failure for entry in runners)  # a wrong one may write anywhere
        if stream.failure:
            return sensors
        stream_us = self._estimate(stream).time_us
        return {**sensors, "stream_us": stream_us, "stream_times_us": stream.series.times_us}

    def _estimate(self, entry: _Entry) -> Estimate:
        return estimate([entry.series.times_us], can_stall=self._backend.hardware.kind == "cpu")

    def _outcome(self, ways: Sequence[_Entry], options: TimingOptions) -> Outcome:
        if not _not_failed(ways):
            return next(entry.failure for entry in ways if entry.failure)
        if not options.timed:
            return Outcome("ok")
        found, best = min(((self._estimate(e), e) for e in _not_failed(ways)), key=lambda x: x[0])
        spaced_us = [self._estimate(e.apart).time_us for e in _not_failed(ways) if e.apart]
        apart_us = min(spaced_us) - self._spacer_us if spaced_us else found.time_us
        return Outcome(
            "ok",
            getattr(best.runner, "remark", ""),
            **found._asdict(),
            joules=best.joules,
            apart_us=apart_us if options.apart else None,
            times_us=best.series.times_us,
        )

    def _spaced(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """Give each entry its twin, if calls can overlap here. The spacer's own time is noted."""
        if (spacer := self._backend.spacer()) is None:
            return []

        def then_spacer(runner: Runner, buffers: Buffers) -> None:
            runner(buffers)
            spacer(buffers)

        alone = self._backend.timer(spacer, [{}] * MOST_CALLS)
        self._spacer_us = statistics.median(alone() for _ in range(_SPACER_SAMPLES))
        for entry in entries:
            twin = entry.apart = _Entry(entry.place, functools.partial(then_spacer, entry.runner))
            self._start_series(twin, len(entry.stretch))
        self._rotation.disturb()
        return [entry.apart for entry in entries if entry.apart]

    def _start_series(self, entry: _Entry, calls: int) -> None:
        entry.stretch = self._rotation.stretch(calls)
        with self._as_cause(entry):
            timer = self._rotation.timer(entry.runner, entry.stretch)
            entry.series = Series(timer, len(entry.stretch))

    def _prepare(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """Give a series to each entry that is worth timing, with as many calls as fill a sample."""
        for entry in entries:
            with self._as_cause(entry):
                probe = self._backend.timer(entry.runner, [self._rotation.buffers(0)])
                entry.probe_us = probe()
                if entry.probe_us < SAMPLE_US:
                    entry.probe_us = min(entry.probe_us, probe())
        for entry in _not_failed(entries):
            fastest_us = min(e.probe_us for e in _not_failed(entries) if e.place == entry.place)
            if entry.probe_us > _FAR_SLOWER * fastest_us + SAMPLE_US:
                entry.failure = Outcome("unsupported", "another way is far faster")
                continue
            self._start_series(entry, math.ceil(SAMPLE_US / max(entry.probe_us, 1e-3)))
        self._rotation.disturb()
        return [*_not_failed(entries[:-1]), entries[-1]]

    def _warm_up(self, entries: Sequence[_Entry], seconds: float) -> None:
        until_s = time.monotonic() + seconds
        while time.monotonic() < until_s and _not_failed(entries):
            for entry in _not_failed(entries):
                with self._as_cause(entry):
                    entry.series.timer()

    def _sample(self, entries: Sequence[_Entry], effort: float) -> Shared:
        sensors = Sensors(self._backend)
        while entries := [each for each in _not_failed(entries) if each.wants_samples(effort)]:
            for entry in entries:
                with self._as_cause(entry):
                    entry.series.times_us.append(entry.series.timer())
            sensors.read_if_due()
        return sensors.columns()

    def _check_timed(self, entry: _Entry) -> None:
        """Run the very series that was timed once more, and check its last call."""
        last = entry.stretch[-1]
        self._rotation.load(last, self._real.inputs)
        self._real.blank(self._rotation.output(last))
        with self._as_cause(entry):
            entry.series.timer()
        self._verify(entry, self._real, last, "after it was timed, ")

    def _verify(self, entry: _Entry, trial: Trial, copy: int, when: str = "") -> None:
        if entry.failure is None:
            fault = trial.verdict(self._rotation.output(copy))
            if fault := fault or trial.changed_input(self._rotation.buffers(copy)):
                entry.failure = Outcome("wrong", when + fault)

    @contextlib.contextmanager
    def _as_cause(self, entry: _Entry) -> Iterator[None]:
        """Whatever goes wrong in here is the entry's doing, even if it ends the process."""
        self._heartbeat.enter(entry.place)
        try:
            yield
        except DeviceFault:
            raise
        except PerflibError as error:
            entry.failure = Outcome(status_of(error), one_line(error))
        except Exception as error:
            entry.failure = Outcome("crashed", one_line(error))
        self._backend.synchronize()
        self._heartbeat.leave()


def one_line(error: BaseException) -> str:
    text = " ".join(str(error).split())[:500]
    if isinstance(error, MemoryError):
        return f"out of memory: {text}".removesuffix(": ")
    return (
        text if isinstance(error, PerflibError | DeviceFault) else f"{type(error).__name__}: {text}"
    )


def _not_failed(entries: Sequence[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if entry.failure is None]


def _check_memory(problem: Problem, backend: Backend, cold: bool) -> None:
    inputs = sum(each.buffer_bytes for name, each in problem.operands.items() if name != "d")
    needed = ring_bytes(problem, backend.hardware, cold) + 3 * inputs
    needed += scratch_bytes(problem, backend.xp)
    if needed > (free := backend.free_bytes()):
        is_crowded = needed < backend.hardware.memory_gib * 2**30 / 2  # by some other program
        raise (MachineError if is_crowded else UnsupportedError)(
            f"checking and timing it needs {needed / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free"
        )
