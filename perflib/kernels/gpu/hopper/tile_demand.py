"""What a `hopper` tile uses and moves, for the model."""

import numpy as np

from perflib.hardware import Hardware
from perflib.kernels.gpu.hopper import space
from perflib.kernels.gpu.hopper.cover import cover_of, exchanged, is_boxed, sides_along_k, types_of
from perflib.kernels.gpu.hopper.grid import Cover, Loads, grid_of, loads_of
from perflib.kernels.gpu.hopper.maps import BLOCK, LINE_BYTES, cluster_of
from perflib.kernels.gpu.hopper.space import Types
from perflib.kernels.gpu.shared import jobs
from perflib.kernels.gpu.shared.demand import GpuDemand
from perflib.kernels.gpu.shared.operands import bytes_an_output
from perflib.kernels.tile import Tiles
from perflib.problem import DTYPES, Array, Problems

_EXPOSED_ADDS = 0.25  # the rest are done while another warpgroup multiplies


def demand(problems: Problems, tiles: Tiles, hardware: Hardware) -> GpuDemand:
    like, swaps, types = problems.like, tiles.option("swap") > 0, types_of(problems.like)
    use, tile = space.footprint(types, tiles, hardware), cover_of(like, tiles, hardware)
    instruction, inner_m = (
        space.instruction_for(like.dtype, hardware),
        space.all_turned(tiles).inner_m,
    )
    batch, m, padded_m = problems.batch, problems.view_m, problems.view_m
    if problems.groups is not None:  # as one matrix, in which each group has whole patches
        patch_m = tiles.m * cluster_of(tiles)[0]
        patches = problems.tiles_down(patch_m)
        padded_m = np.round(batch * patches) * patch_m
        batch, m = np.ones_like(batch), batch * m
    all_rows, all_columns = exchanged(swaps, padded_m, problems.view_n)
    grid = grid_of(batch, all_rows, all_columns, problems.k, tile)
    down, across = grid.down * tile.cluster_m, grid.across * tile.cluster_n
    rows, columns = exchanged(swaps, m, problems.view_n)
    outputs = rows / down * columns / across
    whole_steps, whole_rounds = jobs.step_counts(problems, tiles), grid.whole_jobs / tile.room
    depth_bytes = problems.k / (tiles.split_k * whole_steps) * DTYPES[like.dtype].bytes

    height, width, along = tile.m, grid.width, sides_along_k(like, tiles)
    of_rows, of_columns = loads_of(tile, width, all_rows, all_columns, down, across, *along)
    if problems.groups is not None:  # whose jobs load and multiply little more than their rows
        loaded = _used_share(problems, tiles, np.where(swaps, tile.box_lines, BLOCK), patches)
        rows_share, columns_share = exchanged(swaps, loaded, 1)
        of_rows, of_columns = of_rows.times(rows_share), of_columns.times(columns_share)
        multiplied = _used_share(problems, tiles, np.where(swaps, tile.width_step, BLOCK), patches)
        rows_share, columns_share = exchanged(swaps, multiplied, 1)
        height, width = height * rows_share, width * columns_share
    loads = Loads(*map(np.add, of_rows, of_columns))
    loaded_bytes = loads.lines * depth_bytes
    multicast_lines = of_rows.lines * (tile.cluster_n - 1) + of_columns.lines * (tile.cluster_m - 1)
    # For f64 each wave of a warpgroup reads all of B, once for all its blocks.
    b_reads = height / (inner_m / 4 if like.dtype == "f64" else BLOCK)
    parts = 1 + types.promotes * (tile.n > space.WIDEST_PART)

    boxed, is_staged = is_boxed(problems, tiles, tile), tiles.option("buffers") > 0
    stores, jobs_each = outputs / hardware.wave_size, tiles.option("jobs")
    tile_m, tile_n = exchanged(swaps, tile.m, grid.width)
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
        multicast_bytes_per_step=multicast_lines * depth_bytes,
        padding_bytes_per_step=(loads.lines + loads.zeros) * LINE_BYTES - loaded_bytes,
        requests_per_step=loads.boxes,
        most_zeros_per_step=loads.most_zeros,
        lds_bytes_per_step=(parts * height + b_reads * width) * LINE_BYTES,
        issues_per_step=types.promotes * height * width / hardware.wave_size * _EXPOSED_ADDS,
        issues_per_job=stores * ((boxed & is_staged) + 2.0 * ("outer_scales" in like.features)),
        turned_stores=stores * boxed * (swaps != like.trans_d),
        has_variants=tile.is_fitted,
        loose_stores=stores * ~is_staged,
        staged_stores=stores * (~boxed & is_staged),
        store_bytes=outputs * bytes_an_output(like, tiles),
        split_k=tiles.split_k,
        handed_slices=grid.slices - 1,
        mapping=tiles.option("mapping", 1),
        cluster=tile.cluster_m * tile.cluster_n,
        copy_engine=True,
        persistent=1 - (jobs_each > 0) / np.maximum(jobs_each, 1),
        alternates=use.teams > 1,
        has_groups=problems.groups is not None,
        waits_per_step=_waits(types, tiles, tile, width, parts) if types.promotes else 0,
        scattered_share=_scattered_share(problems, tiles, exchanged(swaps, down, across)[0]),
    )


def _waits(types: Types, tiles: Tiles, tile: Cover, width: Array, parts: Array) -> Array:
    """Where steps are summed apart, each product is waited for, and longer by a warpgroup that has
    no other beside it. Six shuffles of block scales take as long as one such wait."""
    blocks = space.all_turned(tiles).inner_m / BLOCK
    waits = parts * blocks * (1 + (tile.m == blocks * BLOCK) / 2)
    pieces = width / space.scale_piece(space.all_turned(tiles))
    shuffles = np.where(tiles.option("swap"), width / 4, 2 * blocks + pieces)
    return waits + types.has_block_scales * shuffles / 6


def _scattered_share(problems: Problems, tiles: Tiles, down: Array) -> Array:
    """Neighbouring CUs read a tile of B together, unless they are a cluster that shares A."""
    down = down if problems.groups is None else down / problems.batch
    is_scattered = (cluster_of(tiles)[1] > 1) * np.clip(down - 1, 0, 1)
    return is_scattered * problems.bytes_b / problems.bytes


def _used_share(problems: Problems, tiles: Tiles, step: Array, patches: Array) -> Array:
    """Of the rows of the groups' tiles, where each takes only whole steps of them."""
    patch_m, step = tiles.m * cluster_of(tiles)[0], np.where(step, step, tiles.m)
    return np.minimum(problems.tiles_down(step) * step / patches / patch_m, 1)
