"""The tiles of the `hopper` family: which are on offer, and what each takes of a CU."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from perflib.errors import InputError
from perflib.hardware import Hardware, Instruction
from perflib.kernels.family import Rule
from perflib.kernels.gpu.hopper.maps import BLOCK, LINE_BYTES, STRIP_ROWS, cluster_of
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import DTYPES, ceil_div, round_up

NAME = "hopper"
DRIVER_LDS_BYTES = 1024  # that each workgroup takes besides its own
SPARE_REGISTERS = 32  # of a lane, besides its sums; also the least that the producer keeps
# Between widths, so that each tile's lines across K start on a sector, and it has few scales of B.
COARSE_STEP = 32
_F64 = "mma_16x8x8_f64"  # since wgmma has none
_WARPGROUP = 4  # waves
_SIDES = (64, 128, 192, 256)
_OUTLINE = ("m", "n", "inner_m", "inner_n")
_SWITCHES = ("fill", "swap", "trim")  # which a tile has only where it says so
_OPTIONS = ("buffers", "cluster_m", "cluster_n", "jobs", "mapping", *_SWITCHES)
_BARRIER_BYTES = 16  # of one stage
_MAX_STAGES = 16
WIDEST_PART = 192  # whose steps are summed apart at once, as in multiply.h


class Types(NamedTuple):
    """All that the tiles on offer depend on."""

    dtype: str
    out_dtype: str
    has_groups: bool = False
    has_block_scales: bool = False

    @property
    def promotes(self) -> bool:
        """Whether each step is summed apart, and the steps added outside the tensor cores."""
        return self.dtype.startswith("f8")

    @property
    def width_step(self) -> int:
        """Between the widths that wgmma has."""
        return 16 if self.dtype == "i8" else 8

    @property
    def tile_k(self) -> int:
        return 8 * LINE_BYTES // DTYPES[self.dtype].bits


class HopperFootprint(NamedTuple):
    """What a workgroup takes of a CU: columns, or one tile's numbers."""

    teams: Any
    waves: Any  # the producer's included
    outlet_bytes: Any  # of LDS, that a wave stores through
    lds_bytes: Any
    registers: Any  # of a lane, at launch
    handed_registers: Any  # of a consumer's lane once the producer has given up its own, or 0
    kept_registers: Any  # of the producer's lane then
    needed_registers: Any  # of a consumer's lane
    resident: Any  # workgroups on one CU


class _Design(NamedTuple):
    """A build on offer, and the run-time values that it is offered with."""

    m: int
    n: int
    inner_m: int
    teams: int
    stages: int
    buffers: int
    cluster: tuple[int, int] = (1, 1)
    jobs: tuple[int, ...] = (0,)
    splits: tuple[int, ...] = (1,)
    switches: tuple[str, ...] = ("",)


def _fitted(design: _Design, *clusters: tuple[int, int]) -> list[_Design]:
    switches = ("trim", "trim fill", "swap trim", "swap trim fill")
    return [design._replace(cluster=each, switches=switches) for each in clusters]


_ALONE, _DOWN, _ACROSS = (1, 1), (2, 1), (1, 2)


def _either_way(design: _Design, shares: bool = False) -> list[_Design]:
    shared = [design._replace(cluster=_ACROSS), design._replace(cluster=_DOWN, switches=("swap",))]
    return [design._replace(switches=("", "swap")), *shared * shares]


_DEEP = (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 44, 64, 128)
_DESIGNS = (
    # Bound by arithmetic, or by the engine's loads.
    _Design(128, 256, 64, 1, 4, 2, _DOWN),
    _Design(256, 128, 128, 1, 4, 2, _DOWN),
    _Design(192, 192, 64, 1, 4, 1, _DOWN),
    _Design(192, 128, 64, 1, 4, 2, _ACROSS),
    _Design(128, 192, 128, 2, 4, 3, _DOWN),
    _Design(128, 192, 128, 2, 4, 3),
    _Design(128, 128, 128, 2, 5, 4, _DOWN),
    _Design(64, 256, 64, 2, 4, 4, _DOWN),
    # Bound by memory.
    _Design(128, 256, 64, 1, 3, 4, jobs=(4,)),
    _Design(128, 128, 64, 1, 3, 1, jobs=(1,)),
    _Design(64, 256, 64, 1, 2, 4, jobs=(1,)),
    _Design(64, 256, 64, 2, 4, 0),
    _Design(64, 128, 64, 1, 4, 2, jobs=(1, 4)),
    _Design(64, 128, 64, 1, 2, 2),
    _Design(64, 64, 64, 1, 4, 1, jobs=(0, 1)),
    # Too few tiles to fill the card.
    _Design(128, 128, 64, 1, 6, 2, splits=_DEEP),
    _Design(128, 64, 64, 1, 8, 1, splits=_DEEP),
    _Design(64, 128, 64, 1, 8, 2, _DOWN),
    _Design(64, 128, 64, 1, 8, 2, splits=_DEEP),
    _Design(64, 64, 64, 1, 12, 1, splits=_DEEP),
    _Design(256, 128, 128, 1, 3, 4, _DOWN),  # for 8 bits, where the stores take as long
    # Fitted to the problem at launch.
    *_fitted(_Design(128, 256, 64, 1, 4, 2), _DOWN, _ALONE),
    *_fitted(_Design(256, 160, 128, 1, 4, 1), _DOWN, _ACROSS),
    *_fitted(_Design(192, 192, 64, 1, 4, 1), _DOWN, _ACROSS),
    *_fitted(_Design(128, 192, 128, 2, 4, 3), _DOWN, _ACROSS),
    *_fitted(_Design(128, 192, 64, 1, 5, 1), _ACROSS),
    *_fitted(_Design(128, 128, 64, 1, 6, 2), _ALONE, _DOWN, _ACROSS),
    *_fitted(_Design(128, 96, 64, 1, 7, 1), _ALONE, _DOWN),
    *_fitted(_Design(128, 64, 64, 1, 8, 1), _ALONE, _ACROSS),
    *_fitted(_Design(64, 192, 64, 1, 6, 3), _DOWN),
    *_fitted(_Design(64, 128, 64, 1, 8, 2), _ALONE, _DOWN),
    *_fitted(_Design(64, 64, 64, 1, 13, 1), _ALONE, _DOWN, _ACROSS),
    *_fitted(_Design(64, 64, 64, 1, 6, 1), _ALONE),
)
# Block scales leave the large tiles no registers for a fitted build, so these stand in for them.
_BLOCK_SCALED_DESIGNS = (
    *(
        _Design(128, n, 64, 1, stages, 1 + (stages == 4), cluster)
        for n, stages in ((256, 4), (224, 4), (192, 5), (160, 5))
        for cluster in ((_ALONE,) if n == 256 else (_ALONE, _DOWN))
    ),
    _Design(128, 96, 64, 1, 7, 1),
    _Design(64, 96, 64, 1, 10, 1),
    *(_Design(64, n, 64, 1, 10, 1, splits=_DEEP, switches=("swap",)) for n in (16, 32)),
)
# A cluster shares a group's rows, since few groups would fill two tiles of them.
_GROUP_DESIGNS = (
    *_either_way(_Design(128, 256, 64, 1, 4, 2), shares=True),
    *_either_way(_Design(128, 192, 128, 2, 5, 1), shares=True),
    *_either_way(_Design(128, 192, 64, 1, 5, 1), shares=True),
    *_either_way(_Design(192, 128, 64, 1, 5, 1)),
    *_either_way(_Design(256, 128, 128, 1, 4, 2)),
    *_either_way(_Design(128, 128, 64, 1, 6, 2)),
    *_either_way(_Design(64, 128, 64, 1, 8, 2)),
    _Design(128, 64, 64, 1, 8, 1, switches=("swap",)),
    _Design(64, 64, 64, 1, 12, 1, switches=("swap",)),
    _Design(64, 32, 64, 1, 8, 1, switches=("swap",)),
)
# mma has its operands in registers too, and its sums are twice as wide.
_F64_DESIGNS = (
    _Design(64, 64, 64, 1, 6, 2, splits=_DEEP),
    *_fitted(_Design(128, 128, 64, 1, 6, 2), _ALONE),
    *_fitted(_Design(128, 64, 64, 1, 8, 2), _ALONE),
    *_fitted(_Design(64, 64, 64, 1, 4, 4), _ALONE),
)


def instruction_for(dtype: str, hardware: Hardware) -> Instruction | None:
    usable = (x for x in hardware.instructions_for(dtype) if x.unit == "wgmma" or x.name == _F64)
    return next(usable, None)


def turned(tile: Tile) -> Tile:
    """Under `swap`, the tile with its m and n exchanged: from D's terms to wgmma's, or back."""
    if not tile.option("swap"):
        return tile
    names = {"cluster_m": "cluster_n", "cluster_n": "cluster_m"}
    options = {names.get(name, name): value for name, value in tile.options}
    sides = {"m": tile.n, "n": tile.m, "inner_m": tile.inner_n, "inner_n": tile.inner_m}
    return tile.replace(**sides, options=options)


@functools.lru_cache(maxsize=64)
def all_turned(tiles: Tiles) -> Tiles:
    return Tiles([turned(tile) for tile in tiles])


@functools.cache
def offered(types: Types, hardware: Hardware) -> Tiles:
    if (instruction := instruction_for(types.dtype, hardware)) is None:
        return Tiles([])
    every = Tiles(
        [
            turned(
                _tile(design, types, instruction).replace(
                    split_k=slices, jobs=jobs, **dict.fromkeys(switches.split(), 1)
                )
            )
            for design in _designs(types)
            for switches in design.switches
            for slices in design.splits
            for jobs in design.jobs
        ]
    )
    fits = np.array([rule.holds for rule in tile_rules(types, every, hardware)])
    return every.select(np.asarray(fits.all(axis=0)))


def _designs(types: Types) -> tuple[_Design, ...]:
    if types.dtype == "f64":
        return _F64_DESIGNS
    return (
        _GROUP_DESIGNS
        if types.has_groups
        else _DESIGNS + _BLOCK_SCALED_DESIGNS * types.has_block_scales
    )


def completed(tile: Tile, types: Types, hardware: Hardware) -> Tile:
    """Open axes come from the first tile on offer with the same sides, or else are made to fit."""
    if (instruction := instruction_for(types.dtype, hardware)) is None:
        raise InputError(f"wgmma does not take {types.dtype}: take the tiled family")
    alike = (
        other
        for other in offered(types, hardware)
        if all(getattr(tile, side) in (0, getattr(other, side)) for side in _OUTLINE)
        and all(tile.option(name) == other.option(name) for name in _SWITCHES)
    )
    if (whole := next(alike, None)) is None:
        whole = _tile(_fitting(turned(tile), types, hardware), types, instruction)
        whole = turned(whole.replace(swap=1)) if tile.option("swap") else whole
    given = {name: value for name, value in vars(tile).items() if value and name != "options"}
    return whole.replace(**{**given, **dict(tile.options)})


@functools.lru_cache(maxsize=64)
def footprint(types: Types, tiles: Tiles, hardware: Hardware) -> HopperFootprint:
    """The producer is one wave. Where the consumers need its SIMD's registers too, it is a whole
    warpgroup, since only that can hand registers over."""
    tiles = all_turned(tiles)
    buffers, columns = tiles.option("buffers"), round_up(tiles.n, 16)
    row_bytes = columns * DTYPES[types.out_dtype].bytes
    outlet_bytes = np.where(
        buffers, STRIP_ROWS * buffers * LINE_BYTES, STRIP_ROWS * (row_bytes + 16) - 16
    )
    lds_bytes = tiles.stages * _stage_bytes(tiles.m, tiles.n) + tiles.waves * outlet_bytes + 16
    partial = types.promotes * np.where(columns > WIDEST_PART, 2 * BLOCK, columns)
    needed = (tiles.inner_m / BLOCK * columns + partial) / 2 + SPARE_REGISTERS
    if types.has_block_scales:
        needed = needed + _scale_registers(tiles)
    needed *= 2 if types.dtype == "f64" else 1
    simd_registers = hardware.registers_kib * 256 / hardware.simds / hardware.wave_size
    by_registers = simd_registers // needed * hardware.simds // (tiles.waves + 1)
    by_lds = hardware.lds_kib * 1024 // (lds_bytes + DRIVER_LDS_BYTES)
    resident = np.maximum(np.minimum(by_registers, by_lds), 1)
    waves = tiles.waves + np.where(by_registers, 1, _WARPGROUP)
    registers = simd_registers // ceil_div(resident * waves, hardware.simds) // 8 * 8
    handed = (registers * waves - _WARPGROUP * SPARE_REGISTERS) / tiles.waves // 8 * 8
    return HopperFootprint(
        teams=tiles.waves / _WARPGROUP * tiles.inner_m / tiles.m,
        waves=waves,
        outlet_bytes=outlet_bytes,
        lds_bytes=lds_bytes,
        registers=np.minimum(registers, hardware.max_registers),
        handed_registers=np.where(by_registers, 0, handed),
        kept_registers=(registers * waves - handed * tiles.waves) / _WARPGROUP // 8 * 8,
        needed_registers=needed,
        resident=resident,
    )


def _is_fitted(tiles: Tiles) -> Any:
    return tiles.option("trim") + tiles.option("fill") > 0


def scale_piece(tiles: Tiles) -> Any:
    """The columns that a build takes to share one of B's block scales."""
    return np.where(_is_fitted(tiles), COARSE_STEP, np.gcd(tiles.n.astype(int), 2 * BLOCK))


def _scale_registers(tiles: Tiles) -> Any:
    """Beyond the spare ones: each scale's address and two values, and the factors of scales.h."""
    swaps, blocks = tiles.option("swap") > 0, tiles.inner_m / BLOCK
    held = np.where(swaps, tiles.n / 8, 2 * blocks) + 1
    factors = blocks * np.where(swaps, tiles.n / 2, 2 * tiles.n / scale_piece(tiles))
    return np.maximum(4 * held + factors - SPARE_REGISTERS / 2, 0) + np.where(
        swaps, tiles.n, 8
    ) * _is_fitted(tiles)


@functools.lru_cache(maxsize=64)
def tile_rules(types: Types, tiles: Tiles, hardware: Hardware) -> tuple[Rule, ...]:
    if (instruction := instruction_for(types.dtype, hardware)) is None:
        return (
            Rule(False, lambda: f"has no instruction for {types.dtype}: take the tiled family"),
        )
    use, tiles = footprint(types, tiles, hardware), all_turned(tiles)
    available = np.minimum(np.maximum(use.registers, use.handed_registers), hardware.max_registers)
    depths = (instruction.name, types.tile_k, instruction.k)
    return (
        Rule(
            np.array([(tile.instruction, tile.k, tile.inner_k) == depths for tile in tiles]),
            lambda: "needs {}, k = {} and an inner k of {}".format(*depths),
        ),
        Rule(
            np.isin([tiles.m, tiles.inner_m], _SIDES).all(0)
            & (tiles.inner_n == tiles.n)
            & _is_a_width(tiles.n, types),
            lambda: _sides_wanted(types),
        ),
        Rule(
            np.array([dict(tile.options).keys() <= set(_OPTIONS) for tile in tiles]),
            lambda: f"has an axis that {NAME} lacks: it has {', '.join(_OPTIONS)}",
        ),
        Rule(
            np.isin(use.teams, (1, 2)) & (tiles.waves <= 4 * _WARPGROUP),
            lambda: "needs 4 waves for each inner tile, or 8 for two teams, and 16 at most",
        ),
        Rule(
            (tiles.stages >= 2) & (tiles.stages <= _MAX_STAGES),
            lambda: f"needs 2 to {_MAX_STAGES} stages",
        ),
        Rule(
            tiles.option("buffers") >= ((tiles.split_k > 1) | (tiles.option("swap") > 0)),
            lambda: "needs 0 buffers or more, and under split_k or swap at least 1",
        ),
        Rule(
            np.asarray(np.isin([tiles.option(name) for name in _SWITCHES], (0, 1)).all(0)),
            lambda: f"needs 0 or 1 for each of {', '.join(_SWITCHES)}",
        ),
        Rule(
            tiles.option("fill") * (tiles.option("jobs") + tiles.split_k - 1) == 0,
            lambda: "cuts its own slices under fill, and so needs jobs=0 and no split_k",
        ),
        *_feature_rules(types, tiles),
        Rule(
            np.asarray(np.isin(cluster_of(tiles), (1, 2)).all(0)),
            lambda: "needs a cluster_m and a cluster_n of 1 or 2",
        ),
        Rule(
            (tiles.option("mapping", 1) >= 1) & (tiles.option("jobs") >= 0),
            lambda: "needs a mapping of at least 1, and 0 jobs or more",
        ),
        Rule(
            use.lds_bytes <= hardware.workgroup_lds_kib * 1024,
            lambda: (
                f"needs {use.lds_bytes.item() / 1024:.0f} KiB of LDS and {hardware.name} has "
                f"{hardware.workgroup_lds_kib:g}: take fewer stages or buffers"
            ),
        ),
        Rule(  # ptxas asks this whatever is handed over later
            tiles.n / 2 + SPARE_REGISTERS <= use.registers,
            lambda: "starts with too few registers for one wgmma's sums: take fewer waves",
        ),
        Rule(
            use.needed_registers <= available,
            lambda: (
                f"needs {use.needed_registers.item():.0f} registers a lane and can have "
                f"{available.item():.0f}: lower the inner m, or n"
            ),
        ),
    )


def _feature_rules(types: Types, tiles: Tiles) -> Iterator[Rule]:
    if types.has_groups:
        yield Rule(
            ~_is_fitted(tiles) & (tiles.split_k == 1),
            lambda: "takes no trim, fill or split_k for groups",
        )
    if types.has_block_scales:
        yield Rule(
            (tiles.n % COARSE_STEP == 0) | (tiles.option("swap") > 0),
            lambda: f"with block scales needs an n that is a multiple of {COARSE_STEP}",
        )


def _tile(design: _Design, types: Types, instruction: Instruction) -> Tile:
    sharing = zip(("cluster_m", "cluster_n"), design.cluster, strict=True)
    return Tile(
        NAME,
        *(design.m, design.n, types.tile_k),
        *(design.inner_m, design.n, instruction.k),
        instruction.name,
        waves=design.teams * design.m // design.inner_m * _WARPGROUP,
        stages=design.stages,
    ).replace(buffers=design.buffers, jobs=0, mapping=8, **dict(sharing))


def _fitting(tile: Tile, types: Types, hardware: Hardware) -> _Design:
    """One team for sides that are not on offer, with the stages that LDS has room for."""
    m, n = tile.m or 128, tile.n or 128
    if m not in _SIDES or not _is_a_width(n, types):
        raise InputError(f"tile {turned(tile)} {_sides_wanted(types)}")
    inner_m = tile.inner_m or (2 * BLOCK if m == 4 * BLOCK else BLOCK)
    outlet_bytes = (tile.waves or m // inner_m * _WARPGROUP) * STRIP_ROWS * LINE_BYTES + 16
    room_bytes = int(hardware.workgroup_lds_kib * 1024) - outlet_bytes
    stages = min(room_bytes // _stage_bytes(m, n), _MAX_STAGES)
    return _Design(m, n, inner_m, teams=1, stages=stages, buffers=1)


def _is_a_width(n: Any, types: Types) -> Any:
    return (n % types.width_step == 0) & (n <= _SIDES[-1])


def _sides_wanted(types: Types) -> str:
    return (
        f"needs m and the inner m among {_SIDES}, and n and the inner n one multiple of "
        f"{types.width_step} up to {_SIDES[-1]}; under swap, the other way round"
    )


def _stage_bytes(m: Any, n: Any) -> Any:
    return (m + round_up(n, 16)) * LINE_BYTES + _BARRIER_BYTES
