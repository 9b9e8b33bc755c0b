"""Which tiles to try first. This needs no pandas, since `matmul` waits for it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from perflib.errors import InputError, UnsupportedError
from perflib.hardware import Hardware, load_hardware
from perflib.kernels import Family, Tile, Tiles, all_as_run, families, legal, refusal
from perflib.model.constants import FamilyConstants, calibration_for
from perflib.model.limit import HardwareLike, is_warm
from perflib.model.work import Work, each_column
from perflib.problem import Array, Problem, Problems

# A tile counts as slower by these shares for each faster one of its family, up to a few of them,
# and for each of its size, waves and split, and again of its outline and split.
_FAMILY_DISCOUNT, _MOST_RIVALS, _TWIN_DISCOUNT = 0.015, 4, 0.02
_SHORTLIST = 16  # candidates weighed for each place in the ranking
_PAIRS_AT_ONCE = 80_000  # so that the equations' arrays stay in the cache
_SINGLE_PRECISION_FLOPS = 1e18  # up to here, the square of any time fits a float32


class Offer(NamedTuple):
    """One family's tiles for one kind of problem."""

    family: Family
    tiles: Tiles
    calibration: FamilyConstants


class Picks(NamedTuple):
    """The (problem, tile) pairs of one offer that made the ranking."""

    offer: Offer
    problems: Array
    tiles: Array
    ranks: Array  # from 0


def rank(
    problem: Problem, hardware: HardwareLike, top: int | str | None = 1, cache: str = "cold"
) -> list[Tile]:
    """The `top` most promising tiles of all families, the predicted fastest first."""
    machine = load_hardware(hardware)
    found = best_tiles([problem], Problems.of([problem]), machine, places(top), is_warm(cache))
    ranked = {
        place: picks.offer.tiles[tile]
        for picks in found
        for place, tile in zip(picks.ranks.tolist(), picks.tiles.tolist(), strict=True)
    }
    return [ranked[place] for place in sorted(ranked)]


def places(top: int | str | None) -> int | None:
    """How many tiles were asked for; None for all."""
    if top is None or top == "all":
        return None
    if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number above 0, or 'all', not {top!r}")
    return int(top)


def best_tiles(
    problems: Sequence[Problem], columns: Problems, hardware: Hardware, top: int | None, warm: bool
) -> Iterator[Picks]:
    """The picks of each family, for problems of one kind."""
    offers, time_us = _all_times_us(problems, columns, hardware, warm)
    chosen = choose(time_us, [offer.tiles for offer in offers], top)
    runs = time_us[np.arange(len(chosen))[:, None], chosen] < np.inf
    first = 0
    for offer in offers:
        rows, ranks = np.nonzero(runs & (chosen >= first) & (chosen < first + len(offer.tiles)))
        if len(rows):
            yield Picks(offer, rows, chosen[rows, ranks] - first, ranks)
        first += len(offer.tiles)


def best_for_all(problems: Sequence[Problem], hardware: Hardware) -> Tile:
    """For problems of one kind, the tile with the least geometric mean of their times."""
    offers, time_us = _all_times_us(problems, Problems.of(problems), hardware, False)
    tiles = [tile for offer in offers for tile in offer.tiles]
    return tiles[int(np.log(time_us).sum(axis=0).argmin())]


def _all_times_us(
    problems: Sequence[Problem], columns: Problems, hardware: Hardware, warm: bool
) -> tuple[list[Offer], Array]:
    offers = [
        Offer(family, tiles, calibration_for(hardware, family.NAME, columns.like))
        for family in families(hardware)
        if len(tiles := family.tiles(all_as_run(family, columns).like, hardware))
    ]
    if not offers:
        raise _no_tile(columns.like, offers, hardware)
    time_us = np.concatenate([_times_us(o, columns, hardware, warm) for o in offers], axis=1)
    if not (fastest_us := time_us.min(axis=1)).max() < np.inf:
        raise _no_tile(problems[int(fastest_us.argmax())], offers, hardware)
    return offers, time_us


def _times_us(offer: Offer, problems: Problems, hardware: Hardware, warm: bool) -> Array:
    """[problems, tiles], infinite where a tile cannot run. Single precision orders them as well."""
    precision = np.float32 if problems.flops.max() < _SINGLE_PRECISION_FLOPS else np.float64
    time_us = np.full((len(problems), len(offer.tiles)), np.inf, precision)
    step = max(_PAIRS_AT_ONCE // len(offer.tiles), 1)
    for start in range(0, len(problems), step):
        some = problems[start : start + step] if len(problems) > step else problems
        if (allowed := legal(offer.family, some, offer.tiles, hardware)).any():
            with np.errstate(all="ignore"):  # an illegal tile's demand need not make sense
                work = Work.of(offer.family, some, offer.tiles, hardware, warm)
                if len(some) > 1:  # for one, converting costs what it saves
                    work = each_column(lambda column: column.astype(precision), work)
                total_us = work.total_us(work.parts(hardware, offer.calibration.values))
            np.copyto(time_us[start : start + step], total_us, where=allowed)
    return time_us


def choose(time_us: Array, offers: Sequence[Tiles], top: int | None) -> Array:
    """Each problem's `top` tiles, fastest first, as places among those of all offers.

    The model errs alike on tiles that are alike. So a place that would go to yet another of one
    family, or to a twin, goes to a different tile if that is nearly as fast.
    """
    if top == 1:
        return time_us.argmin(axis=1)[:, None]
    if top is None:
        return time_us.argsort(axis=1, kind="stable")
    rows, first, shortlists, discounts = np.arange(len(time_us))[:, None], 0, [], []
    for tiles in offers:
        own_us, length = time_us[:, first : first + len(tiles)], min(top * _SHORTLIST, len(tiles))
        best = np.sort(own_us.argpartition(length - 1, axis=1)[:, :length], axis=1)
        best = best[rows, own_us[rows, best].argsort(axis=1, kind="stable")]
        if own_us[rows, best[:, :1]].min() < np.inf:
            shortlists.append(first + best)
            discounts.append(_discounts(tiles, best))
        first += len(tiles)
    shortlist = np.concatenate(shortlists, axis=1)
    discounted_us = time_us[rows, shortlist] * np.concatenate(discounts, axis=1)
    kept = shortlist[rows, discounted_us.argsort(axis=1, kind="stable")[:, :top]]
    return kept[rows, time_us[rows, kept].argsort(axis=1, kind="stable")]


def _discounts(tiles: Tiles, best: Array) -> Array:
    """How much slower each of a family's best tiles counts, for the faster ones like it."""
    m, n, split_k = tiles.m[best], tiles.n[best], tiles.split_k[best]
    size = np.round(np.log2(m * n)) + 64 * (tiles.waves[best] + 64 * split_k)
    twins = _earlier_equals(size) + _earlier_equals((split_k * 2**16 + m) * 2**16 + n)
    rivals = np.minimum(np.arange(best.shape[1]), _MOST_RIVALS)
    return 1 + _FAMILY_DISCOUNT * rivals + _TWIN_DISCOUNT * twins


def _earlier_equals(codes: Array) -> Array:
    """For each entry, how many before it in its row are equal to it."""
    rows, places = np.arange(len(codes))[:, None], np.arange(codes.shape[1])
    order = codes.argsort(axis=1, kind="stable")
    grouped = codes[rows, order]
    starts = (grouped != grouped[:, places - 1]) * places
    counts = np.empty_like(order)
    counts[rows, order] = places - np.maximum.accumulate(starts, axis=1)
    return counts


def _no_tile(problem: Problem, offers: Sequence[Offer], hardware: Hardware) -> UnsupportedError:
    reason = f"no kernel there takes {problem.dtype} operands of this layout"
    if not families(hardware):
        reason = f"perflib has no kernels for {hardware.arch}; --kernel vendor predicts its library"
    if offers:
        reason = str(refusal(offers[0].family, problem, offers[0].tiles[0], hardware))
    return UnsupportedError(f"no tile can run {problem} on {hardware.name}: {reason}")
