"""What a GPU tile uses and moves: all that the model knows of a kernel."""

from dataclasses import dataclass

from perflib.problem import Array

Column = Array | float  # broadcasts to [problems, tiles]


@dataclass(frozen=True)
class GpuDemand:
    """One launch covers one panel. A job is one output tile of `matrices` matrices, over one
    slice of K; a workgroup does one job, or one after another if it is persistent."""

    tile_m: Column  # the output that one job computes, padding included
    tile_n: Column
    tile_k: Column
    jobs: Column  # in a launch for a full panel
    steps: Column  # along K, in one job
    waves: Column  # of a workgroup
    registers: Column  # of a lane
    lds_bytes: Column  # of a workgroup
    stages: Column  # steps whose operands are in LDS or on their way there
    flops_per_step: Column  # issued, padding included
    flops_per_cu_cycle: Column  # the rate that the instruction which issues them sustains
    load_bytes_per_step: Column  # from the caches or DRAM; padding is not loaded
    lds_bytes_per_step: Column  # read from LDS by all the waves
    issues_per_step: Column  # wave instructions besides the multiplies: addresses, copies, decoding
    store_bytes: Column  # of one job: to D, or to the workspace under split-K
    matrices: Column = 1
    split_k: Column = 1  # above 1, a second launch sums the slices
    handed_slices: Column = 0  # whose sums a job of the last round adds to its own
    mapping: Column = 1  # rows of tiles that neighbouring workgroups cover, column by column
    cluster: Column = 1  # workgroups that share each load of one operand
    persistent: Column = False  # share of jobs whose loads overlap the last one's epilogue
    issues_per_job: Column = 0  # wave instructions of the prologue and the epilogue
    loose_stores: Column = 0  # of a job: a wave's sums that it stores row by row, or off 16 bytes
    staged_stores: Column = 0  # the same, where they pass through LDS
    turned_stores: Column = 0  # a wave's sums that it transposes together with other waves
    spills_per_step: Column = 0  # registers, of all the waves
    gathered: Column = 0  # share of its loads that are narrow, and collide in L1
    divides: Column = False  # whether its indices take divisions, not shifts
    padding_bytes_per_step: Column = 0  # zeros that its loads make up
    requests_per_step: Column = 0  # that one thread makes of a copy engine
    most_zeros_per_step: Column = 0  # lines that the engine makes up for a job at the edge
    has_variants: Column = False  # whether its code holds a loop for each of several widths
    waits_per_step: Column = 0  # for a product to end, with nothing else to do meanwhile
    multicast_bytes_per_step: Column = 0  # that the rest of its cluster loads for it
    scattered_share: Column = 0  # of the operands, that CUs far apart read at the same time
    alternates: Column = False  # whether two teams take turns, so that one stores as one multiplies
    has_groups: bool = False  # whose jobs it finds by reading their offsets
    copy_engine: bool = False  # whether loads ask for each row of a tile apart, a line at a time
