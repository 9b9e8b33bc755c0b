"""What a tile comes to for one kind of problem, in wgmma's terms. Plans and the model share it."""

import functools
from typing import Any

import numpy as np

from perflib.hardware import Hardware
from perflib.kernels.gpu.hopper import maps, space
from perflib.kernels.gpu.hopper.grid import Cover
from perflib.kernels.gpu.hopper.maps import STRIP_ROWS, cluster_of
from perflib.kernels.gpu.hopper.space import HopperFootprint, Types
from perflib.kernels.gpu.shared.operands import along_k
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import Array, Problem, Problems

_USABLE_IN_FOURS = 0.91  # of the CUs: a cluster lies within one GPC, and those differ in size


def is_boxed(problems: Problems, tiles: Tile | Tiles, cover: Cover) -> Array:
    """Whether the engine stores the sums. It can leave a group's last rows to the lanes only where
    a box is whole lines of D."""
    is_boxed = maps.stores_boxes(problems) | (tiles.split_k > 1)
    if problems.groups is None:
        return is_boxed
    return is_boxed & (not problems.like.trans_d) & ((cover.narrows > 0) | cover.has_blocks)


def cover_of(like: Problem, tiles: Tiles, hardware: Hardware) -> Cover:
    return _cover_of(types_of(like), tiles, both_along_k(like), hardware)


@functools.lru_cache(maxsize=64)
def _cover_of(types: Types, tiles: Tiles, along: tuple[bool, bool], hardware: Hardware) -> Cover:
    own, resident = space.all_turned(tiles), space.footprint(types, tiles, hardware).resident
    cluster_m, cluster_n = cluster_of(own)
    swaps = tiles.option("swap") > 0
    step = np.maximum(types.width_step, STRIP_ROWS * types.has_groups)
    is_coarse = ~np.where(swaps, *along) | (~swaps & types.has_block_scales)
    usable = np.where(cluster_m * cluster_n > 2, _USABLE_IN_FOURS, 1)
    return Cover(
        *(own.m, own.n, own.k, cluster_m, cluster_n, own.split_k),
        *(own.option("trim"), own.option("fill")),
        width_step=np.where(is_coarse, space.COARSE_STEP, step),
        room=np.maximum(usable * hardware.cus * resident // (cluster_m * cluster_n), 1),
        narrows=swaps & types.has_groups,
    ).with_widths()


def numbers_of(problem: Problem, tile: Tile, hardware: Hardware) -> tuple[HopperFootprint, Cover]:
    """The footprint and the cover of one tile."""
    return _numbers_of(types_of(problem), tile, both_along_k(problem), hardware)


@functools.lru_cache(maxsize=1024)
def _numbers_of(
    types: Types, tile: Tile, along: tuple[bool, bool], hardware: Hardware
) -> tuple[HopperFootprint, Cover]:
    tiles = Tiles([tile])
    use, cover = space.footprint(types, tiles, hardware), _cover_of(types, tiles, along, hardware)
    return HopperFootprint(*(int(x[0]) for x in use)), Cover(*(int(x[0]) for x in cover))


def both_along_k(like: Problem) -> tuple[bool, bool]:
    return along_k(like, "a"), along_k(like, "b")


def sides_along_k(like: Problem, tiles: Tiles) -> tuple[Array, Array]:
    """Whether the operand of wgmma's rows is stored along K, and that of its columns."""
    return exchanged(tiles.option("swap") > 0, *both_along_k(like))


def exchanged(swaps: Array, one: Any, other: Any) -> tuple[Array, Array]:
    return np.where(swaps, other, one), np.where(swaps, one, other)


def types_of(problem: Problem) -> Types:
    return Types(problem.dtype, problem.out_dtype, bool(problem.groups), problem.scale_depth > 0)
