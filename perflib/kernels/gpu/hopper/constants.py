"""What hopper.cu is compiled with, besides the operation's and the target's constants."""

from typing import NamedTuple


class HopperConstants(NamedTuple):
    SWAPS: bool  # it computes Dᵀ = Bᵀ·Aᵀ, and A, B, M and N below are those of that product
    TILE_M: int
    TILE_N: int
    WIDTH_STEP: int  # between the widths that a launch, or a group's job, can choose; or 0
    LEAST_N: int  # the narrowest of them
    INNER_M: int  # the rows of one warpgroup
    TEAMS: int  # of warpgroups, which take turns at the jobs
    STAGES: int
    BUFFERS: int  # chunks of output that a wave can leave in LDS
    OUTLET_BYTES: int  # of LDS that a wave stores through
    CLUSTER_M: int  # workgroups that share each load of B
    CLUSTER_N: int  # and of A
    SPLIT_K: bool
    FILLS: bool  # a launch can cut the last round's jobs into slices
    THREADS: int  # the producer's included
    RESIDENT: int  # workgroups on one CU
    CONSUMER_REGISTERS: int  # of a lane once the producer has handed its own over, or 0
    PRODUCER_REGISTERS: int
    A_ACROSS_K: bool  # its stored rows run along M
    B_ACROSS_K: bool
    B_BOX_LINES: int  # where they run along K; with 0 one box is as wide as the tile
    D_WHOLE: bool  # its rows are whole, aligned chunks of 16 bytes
    HAS_D_END: bool  # a tile may end within a box of D, and so has a map with a smaller one
    C_IN_RING: bool  # the engine loads C
    C_REPEATS: bool  # all its stored rows are one
    HAS_ALPHA: bool
    PROMOTES: bool  # each step is summed apart, and added outside the tensor cores
    WAY: str  # of store.h
