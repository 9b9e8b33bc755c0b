"""Which of a vendor's libraries race for a problem, and what a run records of them."""

import contextlib
import ctypes
import functools
import logging
import os
from collections.abc import Sequence

from perflib.backends.gpu.baseline.blas import Blas
from perflib.backends.gpu.baseline.blas_lt import BlasLt
from perflib.backends.gpu.baseline.dialects import CUBLAS, HIPBLAS
from perflib.backends.gpu.baseline.gemms import ways_to_call
from perflib.backends.gpu.libraries import file_of, nvidia_library, rocm_library
from perflib.backends.protocol import Runner
from perflib.errors import UnsupportedError
from perflib.problem import DTYPES, Problem

_CANDIDATES = 12  # of the heuristic's, that a tuned library chooses from
_LOG = logging.getLogger("perflib")
# Where PyTorch lets itself call hipBLASLt. On other cards it has no kernels to load.
_HIPBLASLT_TARGETS = (
    *("gfx908", "gfx90a", "gfx942", "gfx950"),
    *("gfx1100", "gfx1101", "gfx1103", "gfx1150", "gfx1151", "gfx1200", "gfx1201"),
)
# Each changes the kernels that ROCm's libraries choose. The first sends rocBLAS to hipBLASLt's.
_ROCM_SETTINGS = (
    *("ROCBLAS_USE_HIPBLASLT", "ROCBLAS_USE_HIPBLASLT_BATCHED"),
    *("ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH", "HIPBLASLT_TUNING_OVERRIDE_FILE"),
    "HSA_OVERRIDE_GFX_VERSION",
)


class NvidiaLibraries:
    """cuBLAS, and cuBLASLt for what that lacks: 8-bit floats, scales, and a C apart from D."""

    name = CUBLAS.name

    def runners(self, problem: Problem) -> list[Runner]:
        wants_lt = DTYPES[problem.dtype].bits <= 8 or problem.beta or problem.scales
        runners = _runners(problem, self.name, [self._blas, self._lt] if wants_lt else [self._blas])
        if problem.groups and DTYPES[problem.dtype].bits > 8:
            with contextlib.suppress(UnsupportedError):
                [gemms] = ways_to_call(problem, self.name)
                runners.append(self._blas.grouped_runner(problem, gemms))
        return runners

    def tuned(self, problem: Problem) -> list[Runner]:
        return _candidates(problem, self.name, self._lt)

    def describe(self) -> dict[str, str]:
        with contextlib.suppress(UnsupportedError):
            return {"cublas": self._lt.version}
        return {}

    @functools.cached_property
    def _blas(self) -> Blas:
        return Blas(nvidia_library("cublas"), CUBLAS)

    @functools.cached_property
    def _lt(self) -> BlasLt:
        return BlasLt(nvidia_library("cublasLt"), CUBLAS, self._blas.workspace)


class RocmLibraries:
    """hipBLAS and hipBLASLt both, since PyTorch calls one or the other by the card and the type."""

    name = HIPBLAS.name

    def __init__(self, arch: str) -> None:
        self._arch = arch

    def runners(self, problem: Problem) -> list[Runner]:
        return _runners(problem, self.name, [self._blas, self._lt] if self._lt else [self._blas])

    def tuned(self, problem: Problem) -> list[Runner]:
        if self._lt is None:
            raise UnsupportedError(f"hipBLASLt is not installed, or has nothing for {self._arch}")
        return _candidates(problem, self.name, self._lt)

    def describe(self) -> dict[str, str]:
        facts = {"hipblaslt": self._lt.version if self._lt else "none"}
        with contextlib.suppress(UnsupportedError, AttributeError):
            hipblas, text = rocm_library("hipblas"), ctypes.create_string_buffer(256)
            # It has no call that gives its version. rocBLAS, which it wraps, is found through it.
            facts["hipblas"] = file_of(hipblas.hipblasCreate).name.partition(".so.")[2]
            hipblas.rocblas_get_version_string(text, ctypes.c_size_t(len(text)))
            facts["rocblas"] = text.value.decode()
        settings = {name: os.environ[name] for name in _ROCM_SETTINGS if name in os.environ}
        return {**facts, _ROCM_SETTINGS[0]: "unset", **settings}

    @functools.cached_property
    def _blas(self) -> Blas:
        return Blas(rocm_library("hipblas"), HIPBLAS)

    @functools.cached_property
    def _lt(self) -> BlasLt | None:
        try:
            if self._arch in _HIPBLASLT_TARGETS:
                return BlasLt(rocm_library("hipblaslt"), HIPBLAS)
        except UnsupportedError as error:
            _LOG.warning("the baseline is hipBLAS alone, and PyTorch may be faster: %s", error)
        return None


def _candidates(problem: Problem, name: str, library: BlasLt) -> list[Runner]:
    """Of the way with the fewest and largest matrices."""
    return library.runners(problem, ways_to_call(problem, name)[-1], _CANDIDATES)


def _runners(problem: Problem, name: str, libraries: Sequence[Blas | BlasLt]) -> list[Runner]:
    """Each library on each way to call it. If none can, the error has the reason of each."""
    runners, reasons = [], []
    for gemms in ways_to_call(problem, name):
        for library in libraries:
            try:
                runners.append(library.runner(problem, gemms))
            except UnsupportedError as error:
                reasons.append(str(error))
    if not runners:
        raise UnsupportedError("; ".join(dict.fromkeys(reasons)))
    return runners
