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

from collections.abc import Iterator
from pathlib import Path

from perflib.hardware import Hardware
from perflib.kernels.family import Rule
from perflib.kernels.gpu.hopper import maps, space
from perflib.kernels.gpu.hopper.constants import HopperConstants
from perflib.kernels.gpu.hopper.cover import (
    both_along_k,
    is_boxed,
    numbers_of,
    sides_along_k,
    types_of,
)
from perflib.kernels.gpu.hopper.grid import Cover, Grid, grid_of
from perflib.kernels.gpu.hopper.maps import BLOCK, LINE_BYTES, cluster_of
from perflib.kernels.gpu.hopper.space import NAME, HopperFootprint
from perflib.kernels.gpu.hopper.tile_demand import demand as demand
from perflib.kernels.gpu.shared import jobs
from perflib.kernels.gpu.shared.operands import whole_output
from perflib.kernels.gpu.shared.target import gpu_program
from perflib.kernels.plan import Launch, Plan
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import DTYPES, Order, Problem, Problems, ceil_div, round_up, supports
from perflib.problem.axes import Panel

FOLDS = True
SUPPORTS = supports(
    *("alpha", "beta", "outer_scales", "block_scales", "groups"),
    *("transposed_output", "unaligned", "broadcast", "strides", "nz", "view"),
)
SOURCE = Path(__file__).with_name("hopper.cu")


def runs_on(hardware: Hardware) -> bool:
    return hardware.arch == "sm_90a" and any(each.unit == "wgmma" for each in hardware.instructions)


def tiles(like: Problem, hardware: Hardware) -> Tiles:
    return space.offered(types_of(like), hardware)


def complete(tile: Tile, problem: Problem, hardware: Hardware) -> Tile:
    whole = space.completed(tile, types_of(problem), hardware)
    if whole.option("buffers") == 0 and problem.operands["d"].order != Order.ROWS:
        return whole.replace(buffers=1)  # folding a batch into n can leave D with no rows to send
    return whole


def rules(problems: Problems, tiles: Tiles, hardware: Hardware) -> Iterator[Rule]:
    like = problems.like
    yield from maps.input_rules(problems, "a")
    yield from maps.input_rules(problems, "b")
    yield from space.tile_rules(types_of(like), tiles, hardware)
    yield Rule(
        (space.all_turned(tiles).n % BLOCK == 0) | sides_along_k(like, tiles)[1],
        lambda: f"needs sides that are multiples of {BLOCK} for an operand stored across K",
    )
    yield Rule(
        (tiles.option("buffers") > 0) | (like.operands["d"].order == Order.ROWS),
        lambda: "stores whole rows, and d is not in rows: take 1 buffer or more",
    )
    depths = {scale.depth for scale in like.scales.values() if not scale.is_outer}
    yield Rule(
        not depths or (depths == {LINE_BYTES} and types_of(like).promotes and not any(like.view)),
        lambda: "takes only f32 block scales, on 8-bit floats with no view: take the tiled family",
    )
    yield from jobs.job_rules(problems, tiles, hardware)


def plan(problem: Problem, tile: Tile, hardware: Hardware) -> Plan:
    use, cover = numbers_of(problem, tile, hardware)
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
    along_a, along_b = both_along_k(problem)[:: -1 if swaps else 1]
    columns, way = Problems.of([problem]), "WHOLE_ROWS"
    if tile.option("buffers"):
        way = "BOXES" if is_boxed(columns, tile, cover).item() else "ELEMENTS"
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
        PROMOTES=types_of(problem).promotes,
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
