"""The time of one launch on a GPU. docs/model.md derives it.

The busiest CU must do its share of the arithmetic, and move its share of the bytes. Each workgroup
must also wait out its own chain of loads, barriers and stores, which only the other workgroups on
its CU can hide. And DRAM must deliver. These four overlap, though never perfectly.

`c` holds the card's figures and the family's constants.
"""

from typing import NamedTuple

import numpy as np

from perflib.hardware import Hardware
from perflib.kernels.gpu.shared.demand import GpuDemand
from perflib.model.parts import Column, Constant, Constants, Parts
from perflib.model.traffic import Waste, dram_us, uncached_share, waste_of
from perflib.problem import DTYPES, Problems

# One value a card, in `Hardware`. Where none was measured, a fit estimates it within these bounds.
FIGURES = {
    "launch_us": (0.3, 20),
    "dram_latency_us": (0.15, 1.5),
    "l2_latency_us": (0.05, 0.4),
    "dram_efficiency": (0.4, 1),
    "dram_write_efficiency": (0.4, 1),
    "l3_speedup": (1, 8),
    "l2_bytes_per_cycle": (4, 128),
    "load_bytes_per_cycle": (16, 256),
    "store_bytes_per_cycle": (8, 128),
    "lds_bytes_per_cycle": (32, 512),
    "throttle": (0.005, 4),
}
CONSTANTS = {
    "start_cycles": Constant(300, 1, 40000, "that a kernel takes to set itself up, once"),
    "call_us": Constant(0.1, 0.01, 50, "the least that the host takes to issue a call"),
    "reduce_us": Constant(1.5, 0.05, 50, "launch and latency of split-K's second kernel"),
    "math_efficiency": Constant(0.95, 0.05, 1, "share of an instruction's rate that it sustains"),
    "power_share": Constant(1, 0.01, 10, "its throttling, against that of nothing but multiplies"),
    "heating": Constant(0.5, 0.001, 8, "further throttling once a call lasts for milliseconds"),
    "queueing": Constant(0.3, 0.001, 2, "share of a step's transfer time that adds to its latency"),
    "holding": Constant(0.7, 0.001, 2, "share of a step before its stage can be loaded anew"),
    "issue_cycles": Constant(2, 0.05, 100, "of a SIMD, for an instruction that is no multiply"),
    "stall_cycles": Constant(2, 0.01, 100, "that its wave waits for such an instruction"),
    "step_cycles": Constant(60, 1, 5000, "that a workgroup waits at each step's barrier"),
    "job_cycles": Constant(1000, 10, 20000, "that a workgroup waits as a job starts and ends"),
    "dispatch_cycles": Constant(100, 1, 5000, "the least that a CU can spend on a job"),
    "cluster_issues": Constant(700, 1, 10000, "a cluster's barriers, as instructions of a job"),
    "loose_store_issues": Constant(4, 1, 64, "to store sums where rows are off 16 bytes"),
    "staged_store_cycles": Constant(25, 15, 35, "for such a store that passes through LDS"),
    "turned_store_issues": Constant(0.5, 0.01, 64, "more, to transpose sums on their way out"),
    "request_cycles": Constant(50, 1, 1000, "that a thread takes to ask a copy engine for a box"),
    "zero_line_cycles": Constant(3, 0.01, 50, "that the engine takes to make a line of zeros"),
    "least_step_cycles": Constant(100, 1, 2000, "that the asking thread spends on a step besides"),
    "variant_cycles": Constant(200, 1, 5000, "more to set up a kernel that has several loops"),
    "wait_cycles": Constant(70, 1, 1000, "that a wave waits for a product to end"),
    "count_cycles": Constant(3000, 1, 20000, "until a kernel has read the groups' offsets"),
    "search_cycles": Constant(800, 1, 10000, "to find a job among the groups"),
    "spill_issues": Constant(8, 1, 1000, "a spilled register, as instructions of a step"),
    "amd_spill_issues": Constant(256, 1, 1000, "the same on AMD, where it waits for every load"),
    "division_cost": Constant(0.25, 0.001, 2, "more instructions where sides are no powers of 2"),
    "gather_cost": Constant(0.1, 0.001, 4, "more work where narrow loads collide in L1"),
    "crowding": Constant(0.1, 0.001, 1, "share of its spare slots that the busiest CU fills"),
    "drain": Constant(0.3, 0.001, 4, "share of the last steps and stores that nothing overlaps"),
    "simd_share": Constant(0.7, 0.01, 1, "of a step that a workgroup with few waves cannot spread"),
    "exposed_share": Constant(0.3, 0.001, 1, "of an epilogue that a persistent workgroup awaits"),
    "lds_passes": Constant(1, 0.1, 8, "of LDS for each byte counted: conflicts, less broadcasts"),
    "l2_share": Constant(0.7, 0.02, 2, "of its loads that L2 serves, once like requests merge"),
    "store_share": Constant(0.7, 0.02, 4, "of a store's time in the port that holds up the CU"),
    "reduce_bytes_per_cycle": Constant(10, 0.2, 256, "at which one CU sums split-K's slices"),
    "handover_us": Constant(1.2, 0.05, 20, "until sums that one workgroup leaves reach another"),
    "handover_bytes_per_cycle": Constant(48, 1, 256, "at which a CU leaves or adds such sums"),
    "load_line_cost": Constant(0.5, 0.001, 4, "to L2, of an unused byte in a line that is read"),
    "misaligned_cost": Constant(0.3, 0.001, 4, "to L2, of a byte in rows that start mid-sector"),
    "padding_cost": Constant(0.2, 0.001, 4, "to L2, of a byte of padding"),
    "multicast_cost": Constant(0.7, 0.001, 4, "to a CU's port, of a byte that its cluster loads"),
    "scattered_cost": Constant(0.1, 0.001, 8, "to L2, of a byte that CUs far apart read at once"),
    "spill_cost": Constant(0.3, 0.001, 8, "to L2, of a spilled byte"),
    "store_line_cost": Constant(0.4, 0.001, 8, "to L2, of an unused byte in a written line"),
    "dram_line_cost": Constant(0.05, 0.001, 1, "to DRAM, of an unused byte in a line that is read"),
    "scatter_cost": Constant(0.03, 0.001, 2, "to DRAM, of reading many rows at once and not one"),
    "idle_cost": Constant(0.1, 0.001, 1, "to DRAM, where too few copy engines draw on it"),
    "draw_bytes_per_cycle": Constant(12, 2, 64, "of DRAM's, that one such engine keeps up with"),
    "pitch_cost": Constant(0.15, 0.001, 2, "to AMD's DRAM, of rows a multiple of 4 KiB apart"),
    "burst_cost": Constant(0.1, 0.001, 4, "to DRAM, of a byte of D that leaves in a long burst"),
    "sector_cost": Constant(1, 0.001, 50, "to DRAM, of an unused byte in a written sector"),
    "drift": Constant(3, 0.01, 100, "further such costs, as persistent workgroups drift apart"),
    "pipe_friction": Constant(0.5, 0.001, 2, "among multiplies, LDS reads and other instructions"),
    "wait_friction": Constant(1.5, 0.001, 3, "between a job's waits and others' arithmetic"),
    "cache_friction": Constant(0.3, 0.001, 2.4, "between arithmetic and transfers"),
    "dram_friction": Constant(0.7, 0.001, 2.4, "between the CUs and DRAM"),
}
_MAX_WORKGROUPS = 32  # resident on one CU
_HEATING_US = 1000  # a call this long brings on half of `heating`


class Grid(NamedTuple):
    """How the jobs fill the card."""

    resident: Column  # workgroups that a CU holds at once
    mean_jobs: Column  # of a CU
    most_jobs: Column  # of the busiest CU
    rounds: Column


class Issues(NamedTuple):
    """A workgroup's wave instructions, besides the multiplies."""

    per_step: Column
    per_job: Column


def parts(problems: Problems, job: GpuDemand, card: Hardware, c: Constants, warm: bool) -> Parts:
    grid, waste, issues = fill(job, card, c), waste_of(problems, job), issues_of(job, card, c)
    cycles_per_us = card.ghz * 1e3
    mean_steps = grid.mean_jobs * job.steps
    useful_share = np.minimum(problems.flops / card.cus / (mean_steps * job.flops_per_step), 1)
    math_cycles = multiply_cycles(job, card, c, grid, useful_share)
    step_cycles = busy_step_cycles(job, card, c, issues, math_cycles)
    loop_cycles = job.steps * step_cycles
    setup_cycles = issues.per_job * (c["issue_cycles"] / card.simds)
    job_cycles = np.maximum(loop_cycles + setup_cycles, c["dispatch_cycles"])

    cold_share = uncached_share(problems, card, warm)
    latency_us = c["l2_latency_us"] + cold_share * (c["dram_latency_us"] - c["l2_latency_us"])
    latency_cycles = latency_us * cycles_per_us
    compute_cycles = grid.most_jobs * job_cycles
    dram_cycles = dram_us(problems, job, card, c, cold_share, grid.resident, waste) * cycles_per_us
    dram_cycles = dram_cycles * dram_slowing(job, card, c, grid)
    cache_cycles, store_cycles = transfer_cycles(job, card, c, grid, waste)
    store_cycles = store_cycles + c["staged_store_cycles"] * job.staged_stores
    storing_waves = job.waves / (1 + job.alternates)
    epilogue_cycles = c["job_cycles"] + issues.per_job * (c["stall_cycles"] / storing_waves)
    epilogue_cycles = epilogue_cycles + store_cycles + c["search_cycles"] * job.has_groups
    queue_cycles = c["queueing"] * (cache_cycles + dram_cycles) / (grid.rounds * job.steps)
    turn_cycles = step_turn_cycles(job, card, c, issues, step_cycles, latency_cycles + queue_cycles)
    # Where two teams take turns, one's epilogue shows only as far as it outlasts the other's loop.
    longer_cycles = np.maximum(epilogue_cycles - job.steps * turn_cycles, 0) / 2
    exposed_cycles = np.where(job.alternates, longer_cycles, c["exposed_share"] * epilogue_cycles)
    hidden_cycles = job.persistent * (latency_cycles + epilogue_cycles - exposed_cycles)
    ends_cycles = latency_cycles + epilogue_cycles
    between_cycles = (grid.rounds - 1) * (ends_cycles - hidden_cycles)
    chain_cycles = grid.rounds * job.steps * turn_cycles + between_cycles

    # A chain holds its own arithmetic. Only its waits can collide with that of other workgroups.
    wait_cycles = np.maximum(chain_cycles - grid.rounds * job_cycles, 0)
    together = np.minimum(grid.resident, grid.most_jobs)
    colliding_share = wait_cycles / chain_cycles * (1 - 1 / together)
    busy_cycles = overlapped(c["wait_friction"] * colliding_share, compute_cycles, chain_cycles)
    busy_cycles = overlapped(c["cache_friction"], busy_cycles, cache_cycles)
    busy_cycles = overlapped(c["dram_friction"], busy_cycles, dram_cycles)

    drain_cycles = c["drain"] * together * (step_cycles + setup_cycles)
    summing_cycles = grid.mean_jobs * job.store_bytes / c["reduce_bytes_per_cycle"]
    reduce_cycles = (job.split_k > 1) * (c["reduce_us"] * cycles_per_us + summing_cycles)
    reduce_cycles = reduce_cycles + handover_cycles(problems, job, c, cycles_per_us)
    ends_cycles = ends_cycles + drain_cycles + reduce_cycles + c["start_cycles"]
    ends_cycles = ends_cycles + c["variant_cycles"] * job.has_variants
    ends_cycles = ends_cycles + c["count_cycles"] * job.has_groups
    issued_cycles = mean_steps * math_cycles
    kernel_cycles = busy_cycles + ends_cycles
    in_cycles = Parts(
        arithmetic_us=issued_cycles * useful_share,
        padding_us=issued_cycles * (1 - useful_share),
        overhead_us=mean_steps * (step_cycles - math_cycles),
        memory_us=busy_cycles - compute_cycles,
        idle_us=(grid.most_jobs - grid.mean_jobs) * job_cycles,
        ends_us=ends_cycles + grid.mean_jobs * (job_cycles - loop_cycles),
        launch_us=np.maximum(
            c["launch_us"] * cycles_per_us, c["call_us"] * cycles_per_us - kernel_cycles
        ),
        alone_us={
            "compute": compute_cycles,
            "memory": dram_cycles,
            "cache": cache_cycles,
            "latency": wait_cycles,
        },
    )
    return in_cycles.times(1 / cycles_per_us)


def fill(job: GpuDemand, card: Hardware, c: Constants) -> Grid:
    """A CU holds as many workgroups as the scarcest of LDS, registers and wave slots allows.

    Workgroups go wherever a slot is free, so the CU that the previous kernel left first takes more
    than its share.
    """
    by_lds = card.lds_kib * 1024 / job.lds_bytes
    by_registers = card.registers_kib * 256 / (job.waves * card.wave_size) / job.registers
    by_slots = np.minimum(card.max_waves / job.waves, _MAX_WORKGROUPS)
    resident = np.maximum(np.floor(np.minimum(np.minimum(by_registers, by_slots), by_lds)), 1)
    mean_jobs = job.jobs / card.cus
    share = np.ceil(mean_jobs)
    rounds = np.ceil(share / resident)
    spare = np.minimum(rounds * resident - share, share / 2)
    return Grid(resident, mean_jobs, share + c["crowding"] * spare / rounds, rounds)


def issues_of(job: GpuDemand, card: Hardware, c: Constants) -> Issues:
    spill_issues = c["amd_spill_issues" if card.vendor == "amd" else "spill_issues"]
    per_step = job.issues_per_step + spill_issues * job.spills_per_step
    storing = c["loose_store_issues"] * job.loose_stores
    storing = storing + c["turned_store_issues"] * job.turned_stores
    return Issues(
        per_step * (1 + c["division_cost"] * job.divides + c["gather_cost"] * job.gathered),
        job.issues_per_job + storing + c["cluster_issues"] * np.minimum(job.cluster - 1, 1),
    )


def multiply_cycles(
    job: GpuDemand, card: Hardware, c: Constants, grid: Grid, useful_share: Column
) -> Column:
    """One step's multiplies. The clock falls with the power that they draw; padding draws none."""
    full_rate_cycles = job.flops_per_step / job.flops_per_cu_cycle
    lasting_cycles = full_rate_cycles * job.steps * grid.mean_jobs * useful_share
    heat = 1 + c["heating"] * lasting_cycles / (lasting_cycles + _HEATING_US * card.ghz * 1e3)
    load_share = useful_share * np.minimum(grid.mean_jobs, 1)
    slowing = 1 + c["throttle"] * c["power_share"] * load_share * heat
    return full_rate_cycles / c["math_efficiency"] * slowing


def busy_step_cycles(
    job: GpuDemand, card: Hardware, c: Constants, issues: Issues, math_cycles: Column
) -> Column:
    """What one step along K takes of a CU: multiplies, reads of LDS, and other instructions."""
    passes = c["lds_passes"] * (1 + c["gather_cost"] * job.gathered)
    lds_cycles = job.lds_bytes_per_step * (passes / c["lds_bytes_per_cycle"])
    issue_cycles = issues.per_step * (c["issue_cycles"] / card.simds)
    friction = c["pipe_friction"]
    return overlapped(friction, math_cycles, overlapped(friction, lds_cycles, issue_cycles))


def step_turn_cycles(
    job: GpuDemand,
    card: Hardware,
    c: Constants,
    issues: Issues,
    step_cycles: Column,
    load_cycles: Column,
) -> Column:
    """From one step of a workgroup to its next, as if it had the CU to itself."""
    own_cycles = step_cycles * (1 + c["simd_share"] * np.maximum(card.simds / job.waves - 1, 0))
    own_cycles = own_cycles + (c["step_cycles"] + issues.per_step * (c["stall_cycles"] / job.waves))
    own_cycles = own_cycles + c["wait_cycles"] * job.waits_per_step
    arrival_cycles = (load_cycles + c["holding"] * own_cycles) / np.maximum(job.stages - 1, 1)
    if np.any(job.requests_per_step):
        asking_cycles = c["least_step_cycles"] + c["request_cycles"] * job.requests_per_step
        asking_cycles = asking_cycles + c["zero_line_cycles"] * job.most_zeros_per_step
        arrival_cycles = np.maximum(arrival_cycles, asking_cycles)
    return overlapped(c["cache_friction"], own_cycles, arrival_cycles)


def dram_slowing(job: GpuDemand, card: Hardware, c: Constants, grid: Grid) -> Column:
    """Copy engines get less from DRAM the fewer of them are at work."""
    if not job.copy_engine:
        return 1
    drawn_gb_s = job.jobs / np.ceil(grid.mean_jobs) * card.ghz * c["draw_bytes_per_cycle"]
    return 1 + c["idle_cost"] * np.maximum(1 - drawn_gb_s / card.memory_gb_s, 0)


def transfer_cycles(
    job: GpuDemand, card: Hardware, c: Constants, grid: Grid, waste: Waste
) -> tuple[Column, Column]:
    """All traffic with L2, through the busiest CU's port and L2 itself; and one job's store."""
    unused_share = c["load_line_cost"] * waste.requested + c["misaligned_cost"] * waste.misaligned
    padding_bytes = c["padding_cost"] * job.padding_bytes_per_step
    spilled_bytes = c["spill_cost"] * job.spills_per_step * (2 * 4 * card.wave_size)  # out and back
    loaded_bytes = job.load_bytes_per_step * (1 + unused_share) + padding_bytes + spilled_bytes
    loaded_bytes = job.steps * loaded_bytes
    stored_bytes = job.store_bytes * (1 + c["store_line_cost"] * waste.written)
    store_cycles = stored_bytes * (c["store_share"] / c["store_bytes_per_cycle"])
    port_bytes = loaded_bytes + job.steps * job.multicast_bytes_per_step * c["multicast_cost"]
    port_cycles = grid.most_jobs * (port_bytes / c["load_bytes_per_cycle"] + store_cycles)
    l2_bytes = grid.mean_jobs * (loaded_bytes + stored_bytes)
    cycles = port_cycles + l2_bytes * (c["l2_share"] / c["l2_bytes_per_cycle"])
    return cycles * (1 + c["scattered_cost"] * job.scattered_share), store_cycles


def handover_cycles(
    problems: Problems, job: GpuDemand, c: Constants, cycles_per_us: float
) -> Column:
    """Slices that are added within the kernel: all are written at once, and read one by one."""
    if not np.any(job.handed_slices):
        return 0
    sum_bytes = DTYPES[DTYPES[problems.like.dtype].accumulator].bytes
    moved_bytes = (1 + job.handed_slices) * job.tile_m * job.tile_n * sum_bytes
    cycles = c["handover_us"] * cycles_per_us + moved_bytes / c["handover_bytes_per_cycle"]
    return np.minimum(job.handed_slices, 1) * cycles + job.handed_slices * c["least_step_cycles"]


def overlapped(friction: Column, one: Column, other: Column) -> Column:
    """The time of two things done at once: the longer with no friction, and with a friction of 1
    the root of the sum of their squares."""
    longer = np.maximum(one, other)
    return longer + friction * (np.sqrt(one * one + other * other) - longer)
