"""The `hopper` family: wgmma fed by the copy engine (TMA), for A and B in aligned rows.

Besides its sides and `stages`, a tile has:

- `inner_m`: the rows of one warpgroup. A team of `m / inner_m` warpgroups does a job.
- `waves`: those that multiply, in one team or in two that take turns. The producer is extra.
- `buffers`: chunks of output that each wave can leave in LDS for the engine to store. With 0 it
  leaves whole rows instead, which need not be aligned.
- `cluster_m`, `cluster_n`: workgroups along M that share each load of B, and along N, of A.
- `mapping`: rows of tiles that neighbouring jobs cover, column by column.
- `jobs`: the most that a workgroup does. With 0 the grid is persistent: what the card holds.
  Persistent workgroups drift apart, which costs reuse in L2, and a lone job has nothing to hide
  its first load behind.
- `swap`: computes Dᵀ = Bᵀ·Aᵀ. wgmma takes rows by 64 and columns by 8, so this frees m, and not n.
- `trim`: the free side is only the most. A launch narrows it to suit the problem (grid.py).
- `fill`: the last round's tiles are cut along K so that they fill the card, and the slices are
  added within the kernel.

`mapping`, `jobs`, the number of slices and the trimmed width cost no build of their own.
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from perflib.hardware import Hardware
from perflib.kernels.family import Rule
from perflib.kernels.gpu.hopper import maps, space
from perflib.kernels.gpu.hopper.constants import HopperConstants
from perflib.kernels.gpu.hopper.grid import Cover, Grid, Loads, grid_of, loads_of
from perflib.kernels.gpu.hopper.maps import BLOCK, LINE_BYTES, STRIP_ROWS, cluster_of
from perflib.kernels.gpu.hopper.space import NAME, HopperFootprint, Types
from perflib.kernels.gpu.shared import jobs
from perflib.kernels.gpu.shared.demand import GpuDemand
from perflib.kernels.gpu.shared.operands import along_k, bytes_an_output, whole_output
from perflib.kernels.gpu.shared.target import gpu_program
from perflib.kernels.plan import Launch, Plan
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import DTYPES, Array, Order, Problem, Problems, ceil_div, round_up, supports
from perflib.problem.axes import Panel

FOLDS = True
SUPPORTS = supports(
    *("alpha", "beta", "outer_scales", "block_scales", "groups"),
    *("transposed_output", "unaligned", "broadcast", "strides", "nz", "view"),
)
SOURCE = Path(__file__).with_name("hopper.cu")

_USABLE_IN_FOURS = 0.91  # of the CUs: a cluster lies within one GPC, and those differ in size


def runs_on(hardware: Hardware) -> bool:
    return hardware.arch == "sm_90a" and any(each.unit == "wgmma" for each in hardware.instructions)


def tiles(like: Problem, hardware: Hardware) -> Tiles:
    return space.offered(_types(like), hardware)


def complete(tile: Tile, problem: Problem, hardware: Hardware) -> Tile:
    whole = space.completed(tile, _types(problem), hardware)
    if whole.option("buffers") == 0 and problem.operands["d"].order != Order.ROWS:
        return whole.replace(buffers=1)  # folding a batch into n can leave D with no rows to send
    return whole


def rules(problems: Problems, tiles: Tiles, hardware: Hardware) -> Iterator[Rule]:
    like = problems.like
    yield from maps.input_rules(problems, "a")
    yield from maps.input_rules(problems, "b")
    yield from space.tile_rules(_types(like), tiles, hardware)
    yield Rule(
        (space.all_turned(tiles).n % BLOCK == 0) | _sides_along_k(like, tiles)[1],
        lambda: f"needs sides that are multiples of {BLOCK} for an operand stored across K",
    )
    yield Rule(
        (tiles.option("buffers") > 0) | (like.operands["d"].order == Order.ROWS),
        lambda: "stores whole rows, and d is not in rows: take 1 buffer or more",
    )
    depths = {scale.depth for scale in like.scales.values() if not scale.is_outer}
    yield Rule(
        not depths or (depths == {LINE_BYTES} and _types(like).promotes and not any(like.view)),
        lambda: "takes only f32 block scales, on 8-bit floats with no view: take the tiled family",
    )
    yield from jobs.job_rules(problems, tiles, hardware)


def demand(problems: Problems, tiles: Tiles, hardware: Hardware) -> GpuDemand:
    like, swaps, types = problems.like, tiles.option("swap") > 0, _types(problems.like)
    use, tile = space.footprint(types, tiles, hardware), _cover(like, tiles, hardware)
    instruction = space.instruction_for(like.dtype, hardware)
    batch, m, padded_m = problems.batch, problems.view_m, problems.view_m
    if problems.groups is not None:  # as one matrix, in which each group has whole patches
        patch_m = tiles.m * cluster_of(tiles)[0]
        padded_m = np.round(batch * problems.tiles_down(patch_m)) * patch_m
        batch, m = np.ones_like(batch), batch * m
    all_rows, all_columns = _exchanged(swaps, padded_m, problems.view_n)
    grid = grid_of(batch, all_rows, all_columns, problems.k, tile)
    width, down, across = grid.width, grid.down * tile.cluster_m, grid.across * tile.cluster_n
    rows, columns = _exchanged(swaps, m, problems.view_n)
    rows, columns = rows / down, columns / across
    whole_steps, whole_rounds = jobs.step_counts(problems, tiles), grid.whole_jobs / tile.room
    depth_bytes = problems.k / (tiles.split_k * whole_steps) * DTYPES[like.dtype].bytes
    is_boxed = _is_boxed(problems, tiles, tile)
    stores, is_staged = rows * columns / hardware.wave_size, tiles.option("buffers") > 0
    sides = loads_of(tile, width, all_rows, all_columns, down, across, *_sides_along_k(like, tiles))
    height = tile.m
    if problems.groups is not None:  # whose jobs load and multiply little more than their rows
        loaded = _share(problems, tiles, np.where(swaps, tile.box_lines, BLOCK))
        multiplied = _share(problems, tiles, np.where(swaps, tile.width_step, BLOCK))
        sides = [
            Loads(*(x * share for x in side))
            for side, share in zip(sides, _exchanged(swaps, loaded, 1), strict=True)
        ]
        height, width = (
            height * np.where(swaps, 1, multiplied),
            width * np.where(swaps, multiplied, 1),
        )
    loads = Loads(*map(np.add, *sides))
    loaded_bytes = loads.lines * depth_bytes
    # For f64 each wave of a warpgroup reads all of B, once for all its blocks.
    b_reads = height / (space.all_turned(tiles).inner_m / 4 if like.dtype == "f64" else BLOCK)
    tile_m, tile_n = _exchanged(swaps, tile.m, grid.width)
    cluster, jobs_each = tile.cluster_m * tile.cluster_n, tiles.option("jobs")
    return GpuDemand(
        tile_m=tile_m,
        tile_n=tile_n,
        tile_k=tiles.k,
        jobs=grid.jobs * hardware.cus * use.resident / tile.room,  # some CUs may be of no use
        steps=(whole_rounds * whole_steps + grid.slice_steps) / (whole_rounds + 1),
        waves=use.waves,
        registers=use.registers,
        lds_bytes=use.lds_bytes + space.DRIVER_LDS_BYTES,
        stages=tiles.stages,
        flops_per_step=2 * height * width * tiles.k,
        flops_per_cu_cycle=instruction.sustained_rate if instruction else np.nan,
        load_bytes_per_step=loaded_bytes,
        padding_bytes_per_step=(loads.lines + loads.zeros) * LINE_BYTES - loaded_bytes,
        requests_per_step=loads.boxes,
        most_zeros_per_step=loads.most_zeros,
        lds_bytes_per_step=(height + b_reads * width) * LINE_BYTES,
        # They add as another team multiplies.
        issues_per_step=(types.promotes + types.has_block_scales / 4)
        * height
        * width
        / hardware.wave_size
        / 4,
        issues_per_job=stores * ((is_boxed & is_staged) + 2.0 * ("outer_scales" in like.features)),
        turned_stores=stores * is_boxed * (swaps != like.trans_d),
        has_variants=tile.is_fitted,
        loose_stores=stores * ~is_staged,
        staged_stores=stores * (~is_boxed & is_staged),
        store_bytes=rows * columns * bytes_an_output(like, tiles),
        split_k=tiles.split_k,
        handed_slices=grid.slices - 1,
        mapping=tiles.option("mapping", 1),
        cluster=cluster,
        copy_engine=True,
        persistent=1 - (jobs_each > 0) / np.maximum(jobs_each, 1),
    )


def plan(problem: Problem, tile: Tile, hardware: Hardware) -> Plan:
    use, cover = _numbers(_types(problem), tile, _along_k(problem), hardware)
    constants = _constants(problem, tile, use, cover, hardware)
    launches, workspace_bytes = [], jobs.workspace_bytes(problem, tile)
    for panel in problem.panels:
        sides = (panel.columns, panel.rows) if constants.SWAPS else (panel.rows, panel.columns)
        grid = Grid(*map(int, grid_of(problem.batch, *sides, problem.k, cover)))
        launches.append(launch := _launch(problem, panel, tile, cover, grid, use, constants))
        if tile.split_k > 1:
            launches.append(jobs.sum_slices(problem, panel, launch.arguments, hardware))
        if grid.slices > 1:  # as addends.h lays it out
            sums_bytes = cover.m * grid.width * DTYPES[DTYPES[problem.dtype].accumulator].bits // 8
            workspace_bytes = max(workspace_bytes, launch.workgroups * (LINE_BYTES + sums_bytes))
    return Plan(gpu_program(SOURCE, problem, hardware, constants), tuple(launches), workspace_bytes)


def _constants(
    problem: Problem, tile: Tile, use: HopperFootprint, cover: Cover, hardware: Hardware
) -> HopperConstants:
    swaps, is_fitted, is_split = bool(tile.option("swap")), cover.is_fitted, tile.split_k > 1
    along_a, along_b = _along_k(problem)[:: -1 if swaps else 1]
    columns, way = Problems.of([problem]), "WHOLE_ROWS"
    if tile.option("buffers"):
        way = "BOXES" if _is_boxed(columns, tile, cover).item() else "ELEMENTS"
    loads_c = not is_split and maps.loads_c(problem)
    return HopperConstants(
        SWAPS=swaps,
        TILE_M=cover.m,
        TILE_N=cover.n,
        WIDTH_STEP=cover.width_step * bool(is_fitted or cover.narrows),
        LEAST_N=cover.least_n,
        INNER_M=tile.inner_n if swaps else tile.inner_m,
        TEAMS=use.teams,
        STAGES=tile.stages,
        BUFFERS=tile.option("buffers"),
        OUTLET_BYTES=use.outlet_bytes,
        CLUSTER_M=cover.cluster_m,
        CLUSTER_N=cover.cluster_n,
        SPLIT_K=is_split,
        FILLS=is_fitted and not is_split,
        THREADS=use.waves * hardware.wave_size,
        RESIDENT=use.resident,
        CONSUMER_REGISTERS=use.handed_registers,
        PRODUCER_REGISTERS=use.kept_registers if use.handed_registers else 0,
        A_ACROSS_K=not along_a,
        B_ACROSS_K=not along_b,
        B_BOX_LINES=cover.box_lines,
        D_WHOLE=whole_output(columns).item(),
        HAS_D_END=way == "BOXES" and not (cover.has_blocks or cover.narrows),
        C_IN_RING=loads_c,
        C_REPEATS=loads_c and maps.repeats(problem.operands["c"]),
        HAS_ALPHA="alpha" in problem.features,
        PROMOTES=_types(problem).promotes,
        WAY=way,
    )


def _launch(
    problem: Problem,
    panel: Panel,
    tile: Tile,
    cover: Cover,
    grid: Grid,
    use: HopperFootprint,
    built: HopperConstants,
) -> Launch:
    order = -1 if built.SWAPS else 1
    m, n = (cover.m * cover.cluster_m, grid.width * cover.cluster_n)[::order]
    mapping = ceil_div(tile.option("mapping", 1), cluster_of(tile)[0])
    patch = Tile(m=m, n=n, k=tile.k, split_k=tile.split_k, options=(("mapping", mapping),))
    filling = jobs.Filling(grid.whole_jobs if cover.fills else grid.jobs, grid.slices)
    filling = filling._replace(slice_k=grid.slice_steps * tile.k)
    packed, count = jobs.scheduled(problem, panel, patch, filling=filling, width=grid.width)
    clusters = min(count, round_up(ceil_div(count, tile.option("jobs") or count), cover.room))

    left, right = ("a", "b")[::order]
    is_one_block = not (built.B_BOX_LINES or built.B_ACROSS_K)
    side, block = (grid.width, grid.width) if is_one_block else (cover.n, built.B_BOX_LINES)
    passed = [
        maps.input_map(problem, panel, left, cover.m, BLOCK, cover.cluster_n),
        maps.input_map(problem, panel, right, side, block, cover.cluster_m),
    ]
    if built.SPLIT_K:
        output, is_transposed = maps.workspace_map(problem, panel, tile.split_k), False
    elif built.WAY == "BOXES":
        output, is_transposed = maps.output_map(problem, panel), problem.operands["d"].transposed
    else:
        output = passed[0]  # which is then unread
    if built.HAS_D_END:
        passed.append(maps.end_map(output, grid.width, is_transposed != built.SWAPS))
    if built.C_IN_RING:
        passed.append(maps.c_map(problem, panel, built.SWAPS))
    workgroups = clusters * cover.cluster_m * cover.cluster_n
    return Launch(NAME, packed, workgroups, built.THREADS, use.lds_bytes, (*passed, output), True)


def _share(problems: Problems, tiles: Tiles, step: Array) -> Array:
    """Of the rows of the groups' tiles, where each takes only whole steps of them."""
    patch_m, step = tiles.m * cluster_of(tiles)[0], np.where(step, step, tiles.m)
    return np.minimum(problems.tiles_down(step) * step / problems.tiles_down(patch_m) / patch_m, 1)


def _is_boxed(problems: Problems, tiles: Tile | Tiles, cover: Cover) -> Array:
    """Whether the engine stores the sums. It can leave a group's last rows to the lanes only where
    a box is whole lines of D."""
    is_boxed = maps.stores_boxes(problems) | (tiles.split_k > 1)
    if problems.groups is None:
        return is_boxed
    return is_boxed & (not problems.like.trans_d) & ((cover.narrows > 0) | cover.has_blocks)


def _cover(like: Problem, tiles: Tiles, hardware: Hardware) -> Cover:
    return _cover_of(_types(like), tiles, _along_k(like), hardware)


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


@functools.lru_cache(maxsize=1024)
def _numbers(
    types: Types, tile: Tile, along: tuple[bool, bool], hardware: Hardware
) -> tuple[HopperFootprint, Cover]:
    tiles = Tiles([tile])
    use, cover = space.footprint(types, tiles, hardware), _cover_of(types, tiles, along, hardware)
    return HopperFootprint(*(int(x[0]) for x in use)), Cover(*(int(x[0]) for x in cover))


def _along_k(like: Problem) -> tuple[bool, bool]:
    return along_k(like, "a"), along_k(like, "b")


def _sides_along_k(like: Problem, tiles: Tiles) -> tuple[Array, Array]:
    """Whether the operand of wgmma's rows is stored along K, and that of its columns."""
    return _exchanged(tiles.option("swap") > 0, *_along_k(like))


def _exchanged(swaps: Array, one: Any, other: Any) -> tuple[Array, Array]:
    return np.where(swaps, other, one), np.where(swaps, one, other)


def _types(problem: Problem) -> Types:
    return Types(problem.dtype, problem.out_dtype, bool(problem.groups), problem.scale_depth > 0)
