"""cuBLAS and hipBLAS, called directly.

CuPy's own wrappers will not do. They refuse stream capture on CUDA, and on ROCm they abort the
process for bf16 and i8.
"""

import functools
from collections.abc import Iterable
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

import cupy
from cupy.cuda import runtime

from perflib.backends.gpu.baseline.dialects import CUBLAS, HIPBLAS, Dialect, scalars
from perflib.backends.gpu.baseline.gemms import Gemm, Matrix
from perflib.backends.protocol import GROUPED_CALL, Buffers, Remarked, Runner
from perflib.errors import UnsupportedError
from perflib.problem import DTYPES, Problem

_TYPES = ("f16", "bf16", "f32", "tf32", "f64", "i8")
_NO_REDUCED_PRECISION_REDUCTION = 16  # a math mode of cuBLAS
_DEFAULT_MATH, _XF32_XDL_MATH = 0, 1  # those of hipBLAS


@functools.cache
def _addresses_kernel() -> Any:
    """Each of three rows of offsets gets its own start."""
    return cupy.ElementwiseKernel(
        "int64 offset, int64 left, int64 right, int64 d",
        "int64 address",
        "int row = 3 * i / _ind.size(); address = offset + (row > 1 ? d : row ? right : left)",
        "group_addresses",
    )


class Blas:
    """A handle on the current card."""

    def __init__(self, library: Any, dialect: Dialect) -> None:
        self._library, self._dialect = library, dialect
        self._handle = c_void_p()
        self._call("Create", byref(self._handle))
        self.workspace, self._in_xf32 = None, False
        if dialect is CUBLAS:  # hipBLAS manages its own workspace, and has no such mode
            self.workspace = cupy.cuda.Memory(dialect.workspace_bytes)
            self._call("SetMathMode", self._handle, _NO_REDUCED_PRECISION_REDUCTION)

    def runner(self, problem: Problem, gemms: list[Gemm]) -> Runner:
        """With a C, the library adds in place, so the time includes copying C to D."""
        if reason := self._obstacle(problem, gemms):
            raise UnsupportedError(f"{self._dialect.name} {reason}")
        alpha, beta = scalars(problem)
        # hipBLAS refuses the compute type for tf32, and takes it as a mode of the handle.
        by_mode = self._dialect is HIPBLAS and problem.dtype == "tf32"
        compute_type = self._dialect.compute_type("f32" if by_mode else problem.dtype)

        def run(buffers: Buffers) -> None:
            self._begin(problem, buffers)
            if by_mode != self._in_xf32:
                mode = _XF32_XDL_MATH if by_mode else _DEFAULT_MATH
                self._call("SetMathMode", self._handle, mode)
                self._in_xf32 = by_mode
            for gemm in gemms:
                self._gemm(gemm, buffers, alpha, beta, compute_type)

        return run

    def grouped_runner(self, problem: Problem, gemms: list[Gemm]) -> Runner:
        """All of `gemms` in one call of cuBLAS. Their sizes come from the host, and a small kernel
        before it writes their addresses, as one does in PyTorch's grouped call."""
        if reason := self._obstacle(problem, gemms):
            raise UnsupportedError(f"{self._dialect.name} {reason}")
        if not hasattr(self._library, "cublasGemmGroupedBatchedEx"):
            raise UnsupportedError("cuBLAS has a grouped call from 12.5 on")
        dialect, count = self._dialect, len(gemms)
        lefts, rights, ds = sides = list(zip(*((x.left, x.right, x.d) for x in gemms), strict=True))
        if any(matrix.offset_bytes % 16 for side in sides for matrix in side):  # it cannot see them
            raise UnsupportedError("cuBLAS's grouped call needs each group on a 16-byte boundary")
        offsets = cupy.asarray([[matrix.offset_bytes for matrix in side] for side in sides], "i8")
        addresses = cupy.empty_like(offsets)

        def each(values: Iterable[Any], kind: Any = c_int) -> Any:
            return (kind * count)(*values)

        def described(place: int) -> tuple[Any, ...]:
            data_type = dialect.data_types[sides[place][0].dtype]
            return (
                c_void_p(addresses[place].data.ptr),
                data_type,
                each(matrix.leading for matrix in sides[place]),
            )

        alpha, beta = (each([scalar] * count, type(scalar)) for scalar in scalars(problem))
        words = (
            *(each(dialect.operations[x.transposed] for x in side) for side in (lefts, rights)),
            *(each(getattr(gemm, size) for gemm in gemms) for size in "mnk"),
            *(alpha, *described(0), *described(1), beta, *described(2)),
            *(count, each([1] * count), dialect.compute_type(problem.dtype)),
        )

        def run(buffers: Buffers) -> None:
            self._begin(problem, buffers)
            starts = (buffers[side[0].operand].data.ptr for side in (lefts, rights, ds))
            _addresses_kernel()(offsets, *starts, addresses)
            self._call("GemmGroupedBatchedEx", self._handle, *words)

        return Remarked(run, GROUPED_CALL)

    def _begin(self, problem: Problem, buffers: Buffers) -> None:
        stream = cupy.cuda.get_current_stream().ptr
        self._call("SetStream", self._handle, c_void_p(stream))
        if self.workspace is not None:  # setting the stream forgets the workspace
            workspace = c_void_p(self.workspace.ptr), c_size_t(self.workspace.size)
            self._call("SetWorkspace", self._handle, *workspace)
        if problem.beta:
            c, d = problem.operands["c"], problem.operands["d"]
            ends = (buffers[each.name].data.ptr + each.origin_bytes for each in (d, c))
            runtime.memcpyAsync(*ends, int(d.moved_bytes), runtime.memcpyDeviceToDevice, stream)

    def _obstacle(self, problem: Problem, gemms: list[Gemm]) -> str | None:
        if problem.dtype not in _TYPES:
            return f"has no {problem.dtype} product"
        if problem.scales:
            return "takes no scales"
        if DTYPES[problem.dtype].bits == 16 and problem.out_dtype not in (problem.dtype, "f32"):
            return f"cannot give {problem.out_dtype} from {problem.dtype}"
        if problem.beta and not all(problem.operands[name].is_dense for name in "cd"):
            return "adds in place, so it needs c and d without gaps"
        inputs = [matrix for gemm in gemms for matrix in (gemm.left, gemm.right)]
        in_words = all((m.leading | m.offset_bytes | m.batch_stride) % 4 == 0 for m in inputs)
        if problem.dtype == "i8" and self._dialect is CUBLAS and not in_words:
            return "needs the rows of i8 inputs to start on 4-byte boundaries"
        return None

    def _gemm(self, gemm: Gemm, buffers: Buffers, alpha: Any, beta: Any, compute: int) -> None:
        batched = gemm.batch > 1

        def described(matrix: Matrix) -> list[Any]:
            data_type = self._dialect.data_types[matrix.dtype]
            words = [c_void_p(matrix.address(buffers)), data_type, matrix.leading]
            return [*words, c_longlong(matrix.batch_stride)] if batched else words

        self._call(
            "GemmStridedBatchedEx" if batched else "GemmEx",
            self._handle,
            *(self._dialect.operations[each.transposed] for each in (gemm.left, gemm.right)),
            *(gemm.m, gemm.n, gemm.k),
            *(byref(alpha), *described(gemm.left), *described(gemm.right)),
            *(byref(beta), *described(gemm.d)),
            *([gemm.batch] if batched else []),
            *(compute, self._dialect.default_algorithm),
        )

    def _call(self, function: str, *arguments: Any) -> None:
        name = self._dialect.name + function
        # Where there are two, the headers name the second. In ROCm 6 only it takes hipDataType.
        newest = getattr(self._library, f"{name}_v2", None) or getattr(self._library, name)
        if status := newest(*arguments):
            raise UnsupportedError(f"{name} refuses this problem, with status {status}")
