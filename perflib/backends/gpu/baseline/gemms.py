"""A problem as the column-major, strided-batch products that a BLAS takes."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from perflib.backends.protocol import Buffers
from perflib.errors import UnsupportedError
from perflib.limits import MAX_SIZE
from perflib.problem import (
    OPERANDS,
    Operand,
    Order,
    Problem,
    folded,
    require_support,
    round_up,
    supports,
)
from perflib.problem.axes import Panel
from perflib.problem.batch import BatchLoop, batch_loops
from perflib.problem.routing import busy

SUPPORTS = supports(
    *("alpha", "beta", "outer_scales", "block_scales", "groups"),
    *("transposed_output", "unaligned", "broadcast", "strides", "view"),
)
_MAX_CALLS = 4096


@dataclass(frozen=True)
class Matrix:
    operand: str
    dtype: str
    offset_bytes: int  # into the operand's buffer
    transposed: bool
    leading: int  # in elements, as is the next
    batch_stride: int
    has_blocks: bool = False  # of scales

    def address(self, buffers: Buffers) -> int:
        return buffers[self.operand].data.ptr + self.offset_bytes


@dataclass(frozen=True)
class Gemm:
    """d[m, n] = α·left[m, k]·right[k, n] + β·c, `batch` times. Without a C, `c` is `d`.

    A C whose `leading` is 0 is a bias: one column, which serves them all.
    """

    m: int
    n: int
    k: int
    batch: int
    left: Matrix
    right: Matrix
    c: Matrix
    d: Matrix
    scales: tuple[Matrix | None, ...] = (None, None)  # of left and right. `leading` is 0 for one


def ways_to_call(problem: Problem, library: str) -> list[list[Gemm]]:
    """Each series of calls that computes `problem` in place.

    A broadcast operand has a batch stride of 0. Matrices that share an operand and lie as one
    larger matrix are also offered as that, as a framework would call it. Groups are a loop, as is a
    batch with scales.
    """
    require_support(library, problem, SUPPORTS)
    if reason := _obstacle(problem):
        raise UnsupportedError(f"{library} {reason}")
    ways = [each for each in dict.fromkeys([problem, folded(problem)]) if not _obstacle(each)]
    if not (ways := [each for each in ways if _calls(each) <= _MAX_CALLS]):
        raise UnsupportedError(f"{library} would need over {_MAX_CALLS} calls for this problem")
    return [list(_gemms(each)) for each in ways]


def _obstacle(problem: Problem) -> str | None:
    if problem.scale_depth and (reason := _block_obstacle(problem)):
        return reason
    for name, operand in problem.operands.items():
        is_outer = OPERANDS[name].holds_scales and not problem.scale_depth
        if is_outer and _scale_step(operand) not in (0, 1):
            return f"needs the scales in {name} side by side"
        if not OPERANDS[name].type_field:
            continue
        length = operand.shape[-2 if operand.transposed else -1]
        regular = operand.order != Order.STRIDED and min(operand.strides) >= 0
        is_bias = name == "c" and not _leading(operand)
        if not regular or not (is_bias or length <= _leading(operand) <= MAX_SIZE):
            return f"cannot take {name} with strides {operand.strides}"
    if problem.operands.get("c", d := problem.operands["d"]).order != d.order:
        return "needs c and d in the same order"
    return None


def _block_obstacle(problem: Problem) -> str | None:
    if problem.scaling_a != problem.scaling_b or problem.groups or any(problem.view):
        return "takes block scales only on both operands, with no groups and no view"
    blocks = problem.operands["scale_a"].shape[-1]
    wanted = {"scale_a": (1, problem.m), "scale_b": (1, round_up(blocks, 4))}
    for name, strides in wanted.items():
        operand = problem.operands[name]
        axes = zip(operand.shape[-2:], operand.strides[-2:], strides, strict=True)
        if any(size > 1 and stride != own for size, stride, own in axes):
            spelled = ":".join(f"strides_{x}={rows}x{step}" for x, (rows, step) in wanted.items())
            return f"takes block scales only in its own layout, which is {spelled}"
    return None


def _calls(problem: Problem) -> int:
    sizes = [loop.size for loop in batch_loops(problem.operands)]
    return math.prod(sizes) // (1 if problem.scales else max(sizes)) * len(problem.panels)


def _leading(operand: Operand) -> int:
    return operand.strides[-1 if operand.transposed else -2]


def _scale_step(scales: Operand) -> int:
    """From one channel's scale to the next; 0 where there is only one."""
    axes = zip(scales.shape[-2:], scales.strides[-2:], strict=True)
    return next((stride or -1 for size, stride in axes if size > 1), 0)


def _gemms(problem: Problem) -> Iterator[Gemm]:
    """The longest loop is each call's batch. A row-major D is computed as Dᵀ = Bᵀ·Aᵀ."""
    outer = sorted(batch_loops(problem.operands), key=lambda loop: loop.size)
    is_loop = problem.groups or problem.scales
    batch = BatchLoop(1, dict.fromkeys(problem.operands, 0)) if is_loop else outer.pop()
    d_transposed = problem.operands["d"].transposed
    for panel, turns in _parts(problem, outer):
        matrices = {}
        for name, operand in problem.operands.items():
            role = OPERANDS[name]
            start = sum(turn * loop.strides[name] for turn, loop in zip(turns, outer, strict=True))
            corner = {"M": panel.row, "N": panel.column}
            axes = zip(role.axes, operand.shape[-2:], operand.strides[-2:], strict=True)
            start += sum(corner.get(axis, 0) * stride for axis, size, stride in axes if size > 1)
            matrices[name] = Matrix(
                name,
                operand.dtype.name,
                operand.origin_bytes + start * operand.dtype.bits // 8,
                operand.transposed != d_transposed,
                _scale_step(operand) if role.holds_scales else _leading(operand),
                batch.strides[name],
                role.holds_scales and problem.scale_depth > 0,
            )
        order, d = 1 if d_transposed else -1, matrices["d"]
        m, n = (panel.rows, panel.columns)[::order]
        left, right = (matrices[name] for name in "ab"[::order])
        scales = tuple(matrices.get(f"scale_{name}") for name in "ab"[::order])
        yield Gemm(m, n, problem.k, batch.size, left, right, matrices.get("c", d), d, scales)


def _parts(problem: Problem, loops: list[BatchLoop]) -> Iterator[tuple[Panel, tuple[int, ...]]]:
    """What each call computes, and how far it is along each loop."""
    if not problem.groups:
        turns = itertools.product(*(range(loop.size) for loop in loops))
        return itertools.product(problem.panels, turns)
    spans = busy(problem.groups)
    return ((Panel(start, 0, end - start, problem.n), (group,)) for group, start, end in spans)
