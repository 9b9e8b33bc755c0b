"""Launches that may overlap the end of the kernel before them. CuPy has no call for these.

On a stream that pays after any kernel. In a graph it pays only after one that allows it, and after
any other it costs about 0.4 µs. So there a launch starts early only if it follows one of these.
"""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_uint, c_void_p
from typing import Any

from cupy.cuda import driver, runtime

from perflib.backends.gpu.libraries import driver_library
from perflib.kernels import Launch

# A CUlaunchAttribute of 72 bytes: programmatic stream serialization (6), padding, allowed (1).
_MAY_START_EARLY = (ctypes.c_int * 18)(6, 0, 1)


class _Config(ctypes.Structure):  # CUlaunchConfig
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("lds_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


class _Captured:
    last: tuple[int, ...] = ()  # the ends of a capture, as the latest of these launches left them


def _ends_of_capture(stream: int) -> tuple[int, ...]:
    """The capture's number, and the nodes that its next launch will follow."""
    state, number, count = c_uint(), ctypes.c_uint64(), ctypes.c_size_t()
    nodes = ctypes.POINTER(c_void_p)()
    answers = (byref(state), byref(number), None, byref(nodes), byref(count))
    if status := driver_library("cuda").cuStreamGetCaptureInfo_v2(c_void_p(stream), *answers):
        raise driver.CUDADriverError(status)
    return number.value, *nodes[: count.value]


def early_launch(function: int, launch: Launch, parameters: Any) -> Callable[[int], None]:
    """Queues `function` on a stream, with whatever `parameters` then point to."""
    grid, block = (launch.workgroups, 1, 1), (launch.threads, 1, 1)
    config = _Config(grid, block, launch.lds_bytes, None, ctypes.addressof(_MAY_START_EARLY), 1)
    words = (byref(config), c_void_p(function), parameters, None)
    launch_kernel = driver_library("cuda").cuLaunchKernelEx

    def queue(stream: int) -> None:
        is_captured = stream and runtime.streamIsCapturing(stream)
        config.stream = stream
        config.attribute_count = not is_captured or _ends_of_capture(stream) == _Captured.last
        if status := launch_kernel(*words):
            raise driver.CUDADriverError(status)
        if is_captured:
            _Captured.last = _ends_of_capture(stream)

    return queue
