"""The `tiled` family: one portable template for every problem. tiled.cu has its plan."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from perflib.hardware import Hardware
from perflib.kernels.family import Rule
from perflib.kernels.gpu.shared import jobs
from perflib.kernels.gpu.shared.demand import GpuDemand
from perflib.kernels.gpu.shared.operands import along_k, bytes_an_output
from perflib.kernels.gpu.shared.target import MAX_THREADS, gpu_program, is_built_for, starts_early
from perflib.kernels.gpu.tiled import amd_space, space
from perflib.kernels.gpu.tiled.constants import tiled_constants
from perflib.kernels.gpu.tiled.footprint import TiledFootprint
from perflib.kernels.gpu.tiled.space import NAME, complete
from perflib.kernels.gpu.tiled.units import common_scale
from perflib.kernels.plan import Launch, Plan
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import DTYPES, Problem, Problems, supports
from perflib.problem.scales import MICROSCALE

__all__ = ["FOLDS", "NAME", "SUPPORTS", "complete", "demand", "plan", "rules", "runs_on", "tiles"]
FOLDS = True
SUPPORTS = supports(
    *("alpha", "beta", "microscales", "outer_scales", "block_scales", "groups"),
    *("transposed_output", "unaligned", "broadcast", "strides", "nz", "view"),
)
SOURCE = Path(__file__).with_name("tiled.cu")


def runs_on(hardware: Hardware) -> bool:
    return is_built_for(hardware)


def tiles(like: Problem, hardware: Hardware) -> Tiles:
    return _tiles(like.dtype, like.scaled, like.scale_depth, hardware)


@functools.lru_cache(maxsize=128)
def _tiles(dtype: str, scaled: bool, scale_depth: int, hardware: Hardware) -> Tiles:
    scaling = {0: "", MICROSCALE.depth: "e8m0"}.get(scale_depth, "block")
    like = Problem(1, 1024, 1024, 1024, dtype, trans_b=True, scaled=scaled, scaling_a=scaling)
    candidates = (amd_space if hardware.vendor == "amd" else space).candidates
    offered = Tiles(list(dict.fromkeys(candidates(dtype, common_scale(like), hardware))))
    footprint = TiledFootprint(Problems.of([like]), offered, hardware)
    fits = functools.reduce(np.logical_and, (rule.holds for rule in _fit_rules(footprint)))
    return offered.select(np.ravel(fits))


def rules(problems: Problems, tiles: Tiles, hardware: Hardware) -> Iterator[Rule]:
    yield from _fit_rules(it := TiledFootprint.of(problems, tiles, hardware))
    yield Rule(
        (it.units.blocks == 1) | (problems.groups is None),
        lambda: "multiplies several matrices at once, and groups differ: take another instruction",
    )
    yield from jobs.job_rules(problems, tiles, hardware)


def _fit_rules(it: TiledFootprint) -> Iterator[Rule]:
    """What must hold whatever the problem's sizes are."""
    like, tiles, card = it.problems.like, it.tiles, it.hardware
    yield Rule(
        it.threads <= MAX_THREADS,
        lambda: (
            f"needs {it.threads.item():.0f} threads and a workgroup may have {MAX_THREADS}: "
            "enlarge the inner tile"
        ),
    )
    yield Rule(
        it.ring_bytes * tiles.option("occupancy", 1) <= card.workgroup_lds_kib * 1024,
        lambda: (
            f"needs {(it.ring_bytes * tiles.option('occupancy', 1)).item() / 1024:g} KiB of LDS "
            f"and {card.name} has {card.workgroup_lds_kib:g}: halve tile_k"
        ),
    )
    yield Rule(
        it.least_registers <= it.register_limit,
        lambda: (
            f"needs {it.least_registers.item():.0f} registers a lane and {card.name} leaves it "
            f"{it.register_limit.item():.0f}: take a smaller tile, or a lower occupancy"
        ),
    )
    yield Rule(tiles.stages >= 1, lambda: "needs at least one stage")
    for name in "ab":
        yield from _chunk_rules(it, name)
    yield Rule(
        tiles.k % like.k_multiple == 0,
        lambda: f"splits a block of scales: make tile_k a multiple of {like.k_multiple}",
    )


def _chunk_rules(it: TiledFootprint, name: str) -> Iterator[Rule]:
    like = it.problems.like
    dtype, runs_along_k = DTYPES[like.dtype], along_k(like, name)
    axis = "k" if runs_along_k else "m" if name == "a" else "n"
    multiple = dtype.nz_block if runs_along_k and like.operands[name].is_nz else 128 // dtype.bits
    yield Rule(
        getattr(it.tiles, axis) % multiple == 0,
        lambda: f"cannot load {name} in whole chunks: make tile_{axis} a multiple of {multiple}",
    )


def demand(problems: Problems, tiles: Tiles, hardware: Hardware) -> GpuDemand:
    it, like = TiledFootprint.of(problems, tiles, hardware), problems.like
    dtype, blocks = DTYPES[like.dtype], it.units.blocks
    steps = jobs.step_counts(problems, tiles)
    rows = problems.view_m / problems.tiles_down(tiles.m)  # of the mean tile, less padding
    columns = problems.view_n / np.ceil(problems.view_n / tiles.n)
    element_bytes = dtype.bytes + it.scale_bytes
    both_ahead = it.asynchronous["a"] & it.asynchronous["b"]
    loaded_bytes = (rows + columns) * problems.k / steps * (blocks * element_bytes / tiles.split_k)
    return GpuDemand(
        tile_m=tiles.m,
        tile_n=tiles.n,
        tile_k=tiles.k,
        jobs=jobs.job_counts(problems, tiles, blocks),
        steps=steps,
        waves=tiles.waves,
        registers=it.allotted_registers,
        lds_bytes=it.lds_bytes(steps),
        stages=np.where(both_ahead, tiles.stages, np.minimum(tiles.stages, 2)),
        flops_per_step=2 * blocks * tiles.m * tiles.n * tiles.k,
        flops_per_cu_cycle=it.units.flops_per_cu_cycle,
        load_bytes_per_step=loaded_bytes,
        padding_bytes_per_step=(tiles.m + tiles.n) * tiles.k * blocks * element_bytes
        - loaded_bytes,
        lds_bytes_per_step=it.lds_bytes_per_step,
        issues_per_step=it.issues_per_step,
        spills_per_step=it.spills_per_step,
        divides=np.log2(tiles.m * tiles.n) % 1 > 0,
        store_bytes=rows * columns * (blocks * bytes_an_output(like, tiles)),
        issues_per_job=it.epilogue_issues + it.prefetch_issues * np.minimum(steps, 4),
        has_groups=problems.groups is not None,
        matrices=blocks,
        split_k=tiles.split_k,
        mapping=tiles.option("mapping", 1),
    )


def plan(problem: Problem, tile: Tile, hardware: Hardware) -> Plan:
    it = TiledFootprint(Problems.of([problem]), Tiles([tile]), hardware)
    threads = int(it.threads.item())
    lds_bytes = int(it.lds_bytes(jobs.step_counts(it.problems, it.tiles)).item())
    launches = []
    for panel in problem.panels:
        packed, count = jobs.scheduled(problem, panel, tile, int(it.units.blocks.item()))
        launches.append(
            Launch(NAME, packed, count, threads, lds_bytes, early=starts_early(hardware))
        )
        if tile.split_k > 1:
            launches.append(jobs.sum_slices(problem, panel, packed, hardware))
    program = gpu_program(SOURCE, problem, hardware, tiled_constants(it))
    return Plan(program, tuple(launches), jobs.workspace_bytes(problem, tile))
