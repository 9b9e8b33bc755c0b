"""The operands as Hopper's copy engine sees them: what it can reach, and its maps of them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from perflib.kernels.family import Rule
from perflib.kernels.gpu.shared.operands import along_k
from perflib.kernels.plan import TensorMap
from perflib.kernels.tile import Tile, Tiles
from perflib.problem import DTYPES, Array, Operand, Order, Problem, Problems, round_up
from perflib.problem.axes import Panel

LINE_BYTES = 128  # of K in one step, and of a row in one chunk of output
BLOCK = 64  # rows of one wgmma, and lines of one box
STRIP_ROWS = 16  # of one wave
_ALIGNMENT_BYTES = 16
_MAX_BYTES = 2**31 * _ALIGNMENT_BYTES  # of an operand: a signed coordinate picks the matrix


def input_rules(problems: Problems, name: str) -> Iterator[Rule]:
    """What the engine and wgmma ask of A or B."""
    operand, instead = problems.like.operands[name], "take the tiled family"
    alignment_bytes = problems.alignment_a if name == "a" else problems.alignment_b
    yield Rule(
        operand.is_forward and not operand.is_nz,
        lambda: f"needs {name} in the plain layout, with positive strides: {instead}",
    )
    yield Rule(
        alignment_bytes == _ALIGNMENT_BYTES,
        lambda: f"needs each stored row of {name} to start on a 16-byte boundary: {instead}",
    )
    yield Rule(
        operand.dtype.bits in (16, 64) or along_k(problems.like, name),
        lambda: (
            f"needs the stored rows of {name} to run along K in {operand.dtype.name}: {instead}"
        ),
    )
    held_bytes = problems.bytes_a if name == "a" else problems.bytes_b
    if name == "b" and problems.groups is not None:  # any of them may get rows
        held_bytes = held_bytes / problems.batch * problems.groups.shape[1]
    yield Rule(
        _is_in_reach(operand, held_bytes),
        lambda: f"needs {name} to lie within {_MAX_BYTES >> 30} GiB: {instead}",
    )


def stores_boxes(problems: Problems) -> Array:
    """Whether the engine can store D. If not, the waves do, element by element."""
    d = problems.like.operands["d"]
    plain = d.order in (Order.ROWS, Order.COLUMNS) and d.is_forward
    row_bytes = (problems.m if d.transposed else problems.n) * d.dtype.bytes
    whole = (problems.alignment_d == _ALIGNMENT_BYTES) & (row_bytes % _ALIGNMENT_BYTES == 0)
    return plain & whole & _is_in_reach(d, problems.bytes_d)


def loads_c(problem: Problem) -> bool:
    """Whether there is a C that the engine can load. If not, the waves do, element by element."""
    c = problem.operands.get("c")
    if c is None or c.order not in (Order.ROWS, Order.COLUMNS) or min(c.strides) < 0:
        return False
    return problem.alignment_bytes("c") == _ALIGNMENT_BYTES and c.buffer_bytes < _MAX_BYTES


def repeats(c: Operand) -> bool:
    """Whether all of a matrix's stored rows are the same one, as in a bias."""
    outer = -1 if c.transposed else -2
    return c.shape[outer] == 1 or c.strides[outer] == 0


def cluster_of(tiles: Tile | Tiles) -> tuple[Any, Any]:
    """The workgroups of a cluster along M, which share B, and along N, which share A."""
    return tiles.option("cluster_m", 1), tiles.option("cluster_n", 1)


def input_map(
    problem: Problem, panel: Panel, name: str, side: int, block: int, sharers: int
) -> TensorMap:
    """A box is one step of `block` of the tile's `side`, or half that: see load.h."""
    operand, (rows, columns) = problem.operands[name], _ends(panel)
    is_along_k = along_k(problem, name)
    block = block if is_along_k else LINE_BYTES * 8 // operand.dtype.bits
    if sharers > 1 and side // block % 2:
        lines = round_up(block, 16) // sharers
    elif not is_along_k:
        lines = block
    else:
        lines = min(rows if name == "a" else columns, block)
    return _operand_map(operand, (rows, problem.k) if name == "a" else (problem.k, columns), lines)


def c_map(problem: Problem, panel: Panel, swaps: bool) -> TensorMap:
    """A box is one chunk, or a square of a turned one."""
    c = problem.operands["c"]
    lines = LINE_BYTES * 8 // c.dtype.bits if c.transposed != swaps else BLOCK
    whole = _operand_map(c, _ends(panel), lines)
    if not repeats(c):
        return whole
    (inner, _, third), line = whole.sizes, whole.box[0]
    return replace(
        whole, sizes=(inner, 1, third), strides_bytes=(_ALIGNMENT_BYTES,) * 2, box=(line, 1, 1)
    )


def output_map(problem: Problem, panel: Panel) -> TensorMap:
    return _operand_map(problem.operands["d"], _ends(panel), STRIP_ROWS)


def workspace_map(problem: Problem, panel: Panel, slices: int) -> TensorMap:
    """The partial sums of split-K, as output.h lays them out."""
    sum_bytes = DTYPES[DTYPES[problem.dtype].accumulator].bits // 8
    columns = round_up(panel.columns, 4)
    return TensorMap(
        operand="workspace",
        element_bytes=sum_bytes,
        sizes=(columns, panel.rows, slices * problem.batch),
        strides_bytes=(columns * sum_bytes, panel.rows * columns * sum_bytes),
        box=(LINE_BYTES // sum_bytes, STRIP_ROWS, 1),
        swizzle_bytes=LINE_BYTES,
    )


def end_map(output: TensorMap, width: int, is_turned: bool) -> TensorMap:
    """`output` with the box that is left at the end of a tile."""
    line = output.box[0]
    if is_turned:
        return replace(output, box=(line, STRIP_ROWS // 2, 1))
    return replace(output, box=(width % line or line, STRIP_ROWS, 1), swizzle_bytes=0)


def _ends(panel: Panel) -> tuple[int, int]:
    return panel.row + panel.rows, panel.column + panel.columns


def _operand_map(operand: Operand, shape: tuple[int, int], lines: int) -> TensorMap:
    """Its matrices up to `shape`. The third axis counts 16 bytes, whatever the batch's loops."""
    element_bytes = operand.dtype.bits // 8
    outer, inner = shape[::-1] if operand.transposed else shape
    pitch_bytes = operand.strides[-1 if operand.transposed else -2] * element_bytes
    last_matrix = sum(
        (n - 1) * step for n, step in zip(operand.batch, operand.strides[:-2], strict=True)
    )
    return TensorMap(
        operand=operand.name,
        element_bytes=element_bytes,
        sizes=(inner, outer, last_matrix * element_bytes // _ALIGNMENT_BYTES + 1),
        # Only a lone row can have an unaligned pitch, which is then never used.
        strides_bytes=(round_up(pitch_bytes, _ALIGNMENT_BYTES), _ALIGNMENT_BYTES),
        box=(LINE_BYTES // element_bytes, lines, 1),
        swizzle_bytes=LINE_BYTES,
    )


def _is_in_reach(operand: Operand, moved_bytes: Array) -> Array:
    return np.maximum(moved_bytes, 0 if operand.is_dense else operand.buffer_bytes) < _MAX_BYTES
