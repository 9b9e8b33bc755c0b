"""cuBLASLt and hipBLASLt, which take a problem as descriptors and offer kernels for it."""

import ctypes
import dataclasses
import functools
import math
import weakref
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import cupy

from perflib.backends.gpu.baseline.dialects import CUBLAS, Dialect, scalars
from perflib.backends.gpu.baseline.gemms import Gemm, Matrix
from perflib.backends.protocol import Buffers, Runner
from perflib.errors import UnsupportedError
from perflib.problem import DTYPES, Problem

_MAX_WORKSPACE = 1  # a preference of both libraries
_REDUCTIONS, _ALIGNMENT_OF_A = 3, 5  # of cuBLASLt alone; the alignments of B, C and D follow
_IN_THE_COMPUTE_TYPE = 2
_ADDS_BIAS = 4  # an epilogue of both
_SCALE_MODES, _ONE_A_CHANNEL = (31, 32), 3  # attributes of both, for A and B, and a value
_IN_BLOCKS = {"scale_a": 4, "scale_b": 5}  # values too: a scale to 128, and to 128 × 128


class _Choice(NamedTuple):
    operation: Any
    layouts: list[Any]
    algorithms: list[Any]


class BlasLt:
    """A handle on the current card, with the `workspace` that it is given or else its own."""

    def __init__(self, library: Any, dialect: Dialect, workspace: Any = None) -> None:
        self._library, self._dialect = library, dialect
        self._handle = c_void_p()
        self._call("Create", byref(self._handle))
        if workspace is not None:
            self._workspace = workspace

    @functools.cached_property
    def _workspace(self) -> Any:
        return cupy.cuda.Memory(self._dialect.workspace_bytes)

    @property
    def version(self) -> str:
        if self._dialect is CUBLAS:
            number = self._library.cublasLtGetVersion()
            return f"{number // 10000}.{number // 100 % 100}.{number % 100}"
        packed, revision = c_int32(), ctypes.create_string_buffer(256)
        self._call("GetVersion", self._handle, byref(packed))
        self._call("GetGitRevision", self._handle, revision)
        major, rest = divmod(packed.value, 100_000)
        return f"{major}.{rest // 100}.{rest % 100} {revision.value.decode()}".strip()

    def runner(self, problem: Problem, gemms: list[Gemm]) -> Runner:
        """Runs the algorithm that the library's heuristic puts first."""
        return self.runners(problem, gemms, 1)[0]

    def runners(self, problem: Problem, gemms: list[Gemm], most: int) -> list[Runner]:
        """One for each of the heuristic's first algorithms. A bias is added by the epilogue."""
        name, has_bias = self._dialect.name, not gemms[0].c.leading
        if problem.dtype not in self._dialect.data_types or problem.dtype == "i32":
            raise UnsupportedError(f"{name} has no {problem.dtype} product")
        if has_bias and (problem.beta != 1 or (gemms[0].batch > 1 and gemms[0].c.batch_stride)):
            raise UnsupportedError(f"{name}Lt takes one bias for the whole batch, with a beta of 1")
        if problem.scales and not problem.dtype.startswith("f8"):
            raise UnsupportedError(f"{name}Lt scales only 8-bit floats")
        if problem.scale_depth and self._dialect is not CUBLAS:
            raise UnsupportedError(f"{name}Lt takes no f32 block scales")
        if any(each and each.offset_bytes % 16 for gemm in gemms for each in gemm.scales):
            raise UnsupportedError(f"{name}Lt needs each call's scales on a 16-byte boundary")
        workspace = c_void_p(self._workspace.ptr), c_size_t(self._dialect.workspace_bytes)
        alpha, beta = scalars(problem.replace(beta=0) if has_bias else problem)
        choices = {x: self._choose(problem, x, most) for x in set(map(_anywhere, gemms))}
        calls = [(gemm, choices[_anywhere(gemm)]) for gemm in gemms]

        def run(place: int, buffers: Buffers) -> None:
            stream = c_void_p(cupy.cuda.get_current_stream().ptr)
            for gemm, (operation, layouts, algorithms) in calls:
                if has_bias:
                    bias = c_void_p(gemm.c.address(buffers))
                    self._set("MatmulDesc", operation, self._dialect.bias_pointer, bias)
                for attribute, scales in zip(
                    self._dialect.scale_pointers, gemm.scales, strict=True
                ):
                    if scales:
                        self._set(
                            "MatmulDesc", operation, attribute, c_void_p(scales.address(buffers))
                        )
                left, right, c, d = (
                    (c_void_p(matrix.address(buffers)), layout)
                    for matrix, layout in zip(_matrices(gemm), layouts, strict=True)
                )
                self._call(
                    "Matmul",
                    *(self._handle, operation, byref(alpha), *left, *right, byref(beta), *c, *d),
                    *(algorithms[place], *workspace, stream),
                )

        count = min(len(choice.algorithms) for choice in choices.values())
        return [functools.partial(run, place) for place in range(count)]

    def _choose(self, problem: Problem, gemm: Gemm, most: int) -> _Choice:
        dialect, accumulator = self._dialect, DTYPES[problem.dtype].accumulator
        operation = self._create(
            "MatmulDesc",
            (dialect.compute_type(problem.dtype), dialect.data_types[accumulator]),
            {
                attribute: c_int32(dialect.operations[matrix.transposed])
                for attribute, matrix in zip(
                    dialect.transposes, (gemm.left, gemm.right), strict=True
                )
            },
        )
        if not gemm.c.leading:  # the heuristic goes by the bias's alignment, and reads nothing
            self._set("MatmulDesc", operation, dialect.epilogue, c_uint32(_ADDS_BIAS))
            bias = c_void_p(self._workspace.ptr + _alignment(gemm.c))
            self._set("MatmulDesc", operation, dialect.bias_pointer, bias)
        for pointer, mode, scales in zip(
            dialect.scale_pointers, _SCALE_MODES, gemm.scales, strict=True
        ):
            if scales:
                self._set("MatmulDesc", operation, pointer, c_void_p(self._workspace.ptr))
            if scales and (scales.has_blocks or scales.leading):
                kind = _IN_BLOCKS[scales.operand] if scales.has_blocks else _ONE_A_CHANNEL
                self._set("MatmulDesc", operation, mode, c_int32(kind))
        shapes = [(gemm.m, gemm.k), (gemm.k, gemm.n), (gemm.m, gemm.n), (gemm.m, gemm.n)]
        layouts = [self._layout(*each, gemm.batch) for each in zip(_matrices(gemm), shapes)]  # noqa: B905
        limits: dict[int, Any] = {_MAX_WORKSPACE: c_uint64(dialect.workspace_bytes)}
        if dialect is CUBLAS:
            limits[_REDUCTIONS] = c_uint32(_IN_THE_COMPUTE_TYPE)
            for attribute, matrix in enumerate(_matrices(gemm), _ALIGNMENT_OF_A):
                limits[attribute] = c_uint32(_alignment(matrix))
        preference = self._create("MatmulPreference", (), limits)
        best, found = (c_uint64 * dialect.heuristic_words * most)(), c_int32()
        getattr(self._library, f"{dialect.name}LtMatmulAlgoGetHeuristic")(
            self._handle, operation, *layouts, preference, most, best, byref(found)
        )
        if not found.value:
            raise UnsupportedError(
                f"{dialect.name}Lt has no kernel for {problem.dtype} into {problem.out_dtype} with "
                f"these transposes and strides ({dialect.lt_hint})"
            )
        return _Choice(operation, layouts, best[: found.value])

    def _layout(self, matrix: Matrix, shape: tuple[int, int], batch: int) -> Any:
        rows, columns = shape[::-1] if matrix.transposed else shape
        dialect, sizes = self._dialect, (c_uint64(rows), c_uint64(columns))
        return self._create(
            "MatrixLayout",
            (dialect.data_types[matrix.dtype], *sizes, c_int64(matrix.leading)),
            {
                dialect.batch_count: c_int32(batch),
                dialect.batch_stride: c_int64(matrix.batch_stride),
            },
        )

    def _create(self, kind: str, arguments: tuple[Any, ...], attributes: dict[int, Any]) -> Any:
        """A descriptor, which is destroyed with its last reference."""
        handle = c_void_p()
        self._call(f"{kind}Create", byref(handle), *arguments)
        weakref.finalize(handle, self._call, f"{kind}Destroy", c_void_p(handle.value))
        for key, value in attributes.items():
            self._set(kind, handle, key, value)
        return handle

    def _set(self, kind: str, handle: Any, key: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", handle, key, byref(value), c_size_t(ctypes.sizeof(value)))

    def _call(self, function: str, *arguments: Any) -> None:
        name = f"{self._dialect.name}Lt{function}"
        if status := getattr(self._library, name)(*arguments):
            raise UnsupportedError(f"{name} refuses this problem, with status {status}")


def _matrices(gemm: Gemm) -> tuple[Matrix, ...]:
    return gemm.left, gemm.right, gemm.c if gemm.c.leading else gemm.d, gemm.d


def _alignment(matrix: Matrix) -> int:
    element_bytes = DTYPES[matrix.dtype].bits // 8
    steps = (element_bytes * matrix.leading, element_bytes * matrix.batch_stride)
    return math.gcd(256, matrix.offset_bytes, *steps)


def _anywhere(gemm: Gemm) -> Gemm:
    """`gemm` with only the alignment of its offsets kept, so that like calls share a choice."""
    matrices = (gemm.left, gemm.right, gemm.c, gemm.d)
    moved = [dataclasses.replace(each, offset_bytes=_alignment(each)) for each in matrices]
    scales = tuple(each and dataclasses.replace(each, offset_bytes=0) for each in gemm.scales)
    return Gemm(gemm.m, gemm.n, gemm.k, gemm.batch, moved[0], moved[1], moved[2], moved[3], scales)
