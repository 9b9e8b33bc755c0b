"""How a tile covers a problem: its width at launch, the last round's slices, and its loads.

Every value is a number, or a column of them.
"""

from typing import Any, NamedTuple

import numpy as np

from perflib.kernels.gpu.hopper.maps import BLOCK, LINE_BYTES
from perflib.problem import ceil_div, round_up

_WIDTHS_OF_A_BUILD = 64  # its narrowest is less than so many columns under its widest
_LEAST_SLICE_STEPS = 2
_LEAST_STEP_BYTES = 12288  # a smaller step of the ring takes no less time


class Cover(NamedTuple):
    """A tile with wgmma's rows and columns, which under `swap` are D's columns and rows."""

    m: Any
    n: Any
    k: Any
    cluster_m: Any
    cluster_n: Any
    split_k: Any
    trims: Any
    fills: Any
    width_step: Any
    room: Any  # the clusters that the card holds at once
    narrows: Any  # whether each job has a width of its own, as a group's has under swap
    box_lines: Any = 0  # of its columns' operand, along K; with 0 one box is as wide as the tile
    least_n: Any = 0  # the narrowest width that its build has a loop for

    @property
    def is_fitted(self) -> Any:
        """Whether the build is one that a launch can trim and fill."""
        return self.trims + self.fills > 0

    @property
    def has_blocks(self) -> Any:
        """Whether its width is always whole blocks."""
        return (self.trims + self.fills == 0) & (self.n % BLOCK == 0)

    def with_widths(self) -> "Cover":
        """With the two fields that follow from the others."""
        halves = (self.narrows > 0) & (self.n % (BLOCK // 2) == 0)
        span = np.where(self.narrows, self.n, _WIDTHS_OF_A_BUILD * self.is_fitted)
        steps = np.clip(span - 1, 0, self.n - 1) // self.width_step
        return self._replace(
            box_lines=np.where(halves, BLOCK // 2, BLOCK * self.has_blocks),
            least_n=self.n - steps * self.width_step,
        )


class Grid(NamedTuple):
    width: Any
    down: Any  # the clusters' patches in a matrix
    across: Any
    whole_jobs: Any  # of clusters, before the last round
    slices: Any  # that each patch of the last round is cut into
    slice_steps: Any
    jobs: Any  # of clusters


class Loads(NamedTuple):
    """What a workgroup asks of the engine in one step."""

    lines: Any  # from memory, on average
    zeros: Any  # lines that lie past a matrix's edge, on average
    most_zeros: Any  # in a tile at the edge
    boxes: Any

    def times(self, share: Any) -> "Loads":
        return Loads(*(each * share for each in self))


def grid_of(batch: Any, rows: Any, columns: Any, k: Any, tile: Cover) -> Grid:
    """A tile that trims is as narrow as it can be with no more rounds; or, if the last round is
    to be filled with slices instead, with no more tiles."""
    down, fewest = (
        ceil_div(rows, tile.m * tile.cluster_m),
        ceil_div(columns, tile.n * tile.cluster_n),
    )
    strips = batch * down * tile.split_k
    most = fewest + (1 - tile.fills) * (round_up(strips * fewest, tile.room) // strips - fewest)
    narrowest = round_up(ceil_div(columns, most * tile.cluster_n), tile.width_step)
    narrowest = np.maximum(narrowest, tile.least_n)
    width = tile.n + tile.trims * (narrowest - tile.n)
    across = ceil_div(columns, width * tile.cluster_n)
    patches, steps = strips * across, ceil_div(ceil_div(k, tile.k), tile.split_k)
    last = (patches - 1) % tile.room + 1
    # One workgroup reads all the slices' sums. Past this many, that takes longer than they save.
    step_bytes, sums_bytes = (tile.m + width) * LINE_BYTES, tile.m * width * 4
    ratio = np.maximum(step_bytes, _LEAST_STEP_BYTES) / np.maximum(sums_bytes, _LEAST_STEP_BYTES)
    repaying = np.sqrt(steps * ratio) // 1
    slices = np.minimum(np.minimum(tile.room // last, repaying), steps // _LEAST_SLICE_STEPS)
    slice_steps = ceil_div(steps, np.maximum(slices * tile.fills, 1))
    slices = ceil_div(steps, slice_steps)
    whole = patches - last
    return Grid(width, down, across, whole, slices, slice_steps, whole + last * slices)


def loads_of(
    tile: Cover, width: Any, rows: Any, columns: Any, down: Any, across: Any, *along_k: Any
) -> tuple[Loads, Loads]:
    """As load.h has them, for its rows and its columns. `along_k` says how their operands lie."""
    of_a = _loads(
        tile.m, np.where(along_k[0], BLOCK, tile.k), rows, down, tile.cluster_n, along_k[0]
    )
    block = np.where(along_k[1], np.where(tile.box_lines, tile.box_lines, width), tile.k)
    of_b = _loads(width, block, columns, across, tile.cluster_m, along_k[1])
    return of_a, of_b


def _loads(side: Any, block: Any, size: Any, tiles: Any, sharers: Any, along_k: Any) -> Loads:
    blocks = np.ceil(np.minimum(side, size) / block)
    last = size - (np.ceil(size / side) - 1) * side
    fits = along_k & (sharers == 1) & (size < block)  # so its box ends where it does
    zeros = (np.ceil(last / block) * block - last) * ~fits
    lines = ((np.ceil(size / side) - 1) * blocks * block + last) / (tiles * sharers)
    boxes = blocks / (1 + (sharers - 1) * (1 - blocks % 2))
    return Loads(
        lines, zeros / (tiles * sharers), np.minimum(zeros, block / sharers) * along_k, boxes
    )
