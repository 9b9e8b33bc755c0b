"""The ways in which A and B can be scaled, each on its own."""

from dataclasses import dataclass
from typing import Any

from perflib.errors import InputError, unknown
from perflib.limits import MAX_SIZE
from perflib.problem.dtypes import DTYPES, E8M0, DType
from perflib.problem.operand import ceil_div

WHOLE = MAX_SIZE  # a block that is as long as any axis


@dataclass(frozen=True)
class Scale:
    """How A or B is scaled: each block of its elements is multiplied by one number."""

    dtype: DType
    side: int  # of a block: rows of A, or columns of B
    depth: int  # along K

    def block(self, axis: str) -> int:
        return self.depth if axis == "K" else self.side

    @property
    def is_outer(self) -> bool:
        """Whether it is the same all along K, and so can wait for the finished sum."""
        return self.depth == WHOLE

    @property
    def bytes_an_element(self) -> float:
        return self.dtype.bytes / (self.side * self.depth)


MICROSCALE = Scale(E8M0, side=1, depth=32)  # OCP's, which `scaled=True` puts on both A and B
_F32 = DTYPES["f32"]
# The values of `scaling_a` and `scaling_b`. Where several fit an array's shape, they mean the same.
SCALINGS = {
    "tensor": dict.fromkeys("ab", Scale(_F32, WHOLE, WHOLE)),
    "channel": dict.fromkeys("ab", Scale(_F32, 1, WHOLE)),
    "block": {"a": Scale(_F32, 1, 128), "b": Scale(_F32, 128, 128)},
    "e8m0": dict.fromkeys("ab", MICROSCALE),
}
_SPELLINGS = {
    **dict.fromkeys(("", "none"), ""),
    **dict.fromkeys(("scalar", "tensorwise"), "tensor"),
    **dict.fromkeys(("row", "rows", "rowwise", "column", "columns", "token"), "channel"),
    **dict.fromkeys(("blocks", "blockwise"), "block"),
    **{name: name for name in SCALINGS},
}


def scaling_named(spelling: Any) -> str:
    if (name := str(spelling or "").strip().lower()) not in _SPELLINGS:
        raise unknown("scaling", name, ["none", *SCALINGS])
    return _SPELLINGS[name]


def scale_shape(scale: Scale, operand: str, rows: Any, columns: Any) -> tuple[Any, Any]:
    """The rows and columns of the scales of one matrix. A last block may be short."""
    down, across = (scale.side, scale.depth) if operand == "a" else (scale.depth, scale.side)
    return ceil_div(rows, down), ceil_div(columns, across)


def f32_scaling(operand: str, matrix: tuple[int, ...], scales: tuple[int, ...]) -> str:
    """The scaling that f32 `scales` of this shape give a `matrix` of A or B."""
    shapes = {
        name: scale_shape(each[operand], operand, *matrix)
        for name, each in SCALINGS.items()
        if each[operand].dtype is _F32
    }
    for name, shape in shapes.items():
        if shape == scales:
            return name
    raise InputError(
        f"scale_{operand} ends in {scales}, and f32 scales of a {matrix} matrix must end in "
        + " or ".join(f"{shape} for each {name}" for name, shape in shapes.items())
    )
