"""Which tile `matmul` runs: the caller's, a measured winner, or the model's first."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from perflib.backends import Backend, Launcher, open_device
from perflib.backends.arrays import CPU
from perflib.backends.calibrations import calibrated
from perflib.backends.gpu import open_gpu
from perflib.dispatch.deferred import deferring_launcher
from perflib.errors import InputError
from perflib.hardware import Hardware
from perflib.kernels import Tile, cpu, plan_for, resolve
from perflib.limits import MAX_SIZE
from perflib.model import rank
from perflib.model.ranking import best_for_all
from perflib.model.variants import best_variant
from perflib.problem import Problem, folded, round_up
from perflib.problem.routing import skewed, typical

_REMEMBERED_PICKS = 4096
_LEAST_ROW_STEP, _ROW_BITS = 8, 6  # rows are rounded up to that, and to so many leading bits
_SKEWS = (0.3, 0.6, 0.9)  # of the routings that a tile for groups must suit, besides a typical one
_LEAST_WEIGHTS = 2**17  # elements of a layer's B
_WINNER_COLUMNS = ("problem", "device", "threads", "kernel", "status", "winner", "tile")


@dataclass(frozen=True, eq=False)
class Winners:
    """A table of results as a key for caches: the same object is the same key."""

    table: Any

    def __hash__(self) -> int:
        return id(self.table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Winners) and other.table is self.table


def launcher_for(
    problem: Problem,
    card: int,
    threads: int | None,
    tile: str | Tile | None,
    winners: str | Winners | None,
) -> Launcher:
    backend, hardware = _open(card, threads)
    if tile is not None:
        chosen = best_variant(tile, problem, hardware)
    else:
        measured = {} if winners is None else _winning_tiles(winners, card, threads)
        chosen = _best(problem, measured, hardware)
        if card == CPU and _alike(problem) not in measured:
            return deferring_launcher(problem, chosen, hardware)
    return backend.launcher(problem, plan_for(problem, chosen, hardware))


@functools.cache
def _open(card: int, threads: int | None) -> tuple[Backend, Hardware]:
    backend = open_device("cpu", threads) if card == CPU else open_gpu(card, make_current=False)
    return backend, calibrated(backend.hardware)


def _alike(problem: Problem) -> Problem:
    """The problem without what has no bearing on its best tile, or is not known at a call."""
    if problem.groups:
        groups = typical(len(problem.groups), problem.m)
        problem = problem.replace(groups=groups, strides_offsets=())
    if problem.alpha == 1 and problem.beta in (0, 1) and not problem.seed:
        return problem
    return problem.replace(alpha=1, beta=float(problem.beta != 0), seed=0)


@functools.lru_cache(maxsize=_REMEMBERED_PICKS)
def _predicted(problem: Problem, hardware: Hardware) -> Tile:
    if hardware.kind == "cpu" and cpu.is_slight(problem):
        return resolve("blocked", problem, hardware)
    if problem.groups and hardware.kind == "gpu":  # whose routing only the kernel will see
        routings = [skewed(len(problem.groups), problem.m, skew) for skew in _SKEWS]
        return best_for_all([problem, *(problem.replace(groups=x) for x in routings)], hardware)
    return rank(problem, hardware)[0]


def _best(problem: Problem, measured: dict[Problem, str], hardware: Hardware) -> Tile:
    alike = _alike(problem)
    if alike in measured:
        with contextlib.suppress(InputError):  # a tile of another version of perflib
            return resolve(measured[alike], problem, hardware)
    return _predicted(alike if hardware.kind == "cpu" else _with_round_rows(alike), hardware)


def _with_round_rows(problem: Problem) -> Problem:
    """A layer meets every number of tokens, and those that are nearly equal share one ranking. A
    tile that suits the most of them can run them all."""
    flat = folded(problem)
    step = max(_LEAST_ROW_STEP, 1 << flat.m.bit_length() >> _ROW_BITS)
    is_layer = flat.batch == 1 and problem.n * problem.k >= _LEAST_WEIGHTS
    has_plain_rows = not (flat.trans_a or flat.features & {"transposed_output", "strides", "nz"})
    if not (is_layer and has_plain_rows and step <= flat.m <= MAX_SIZE - step):
        return problem
    return _alike(flat.replace(m=round_up(flat.m, step)))


@functools.lru_cache(maxsize=16)
def _winning_tiles(winners: str | Winners, card: int, threads: int | None) -> dict[Problem, str]:
    """The last winner for each problem, among those measured on this kind of device."""
    from perflib.results import load_results  # pandas is slow to import

    backend, _ = _open(card, threads)
    table = load_results(winners) if isinstance(winners, str) else winners.table
    if missing := [name for name in _WINNER_COLUMNS if name not in getattr(table, "columns", ())]:
        raise InputError(f"winners must be a sweep's results, and has no {missing[0]} column")
    here = (table.device == backend.describe()["device"]) & (table.threads == backend.threads)
    rows = table[here & table.winner & (table.kernel == "perflib") & (table.status == "ok")]
    pairs = zip(rows.problem, rows.tile, strict=True)
    return {_alike(Problem.parse(line)): tile for line, tile in pairs}
