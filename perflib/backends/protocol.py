"""All that the rest of perflib asks of a device: describe, place, build, launch, time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from perflib.hardware import Hardware
from perflib.kernels import Plan, Program
from perflib.problem import Problem

# For each of `problem.operands`, a flat uint8 array on the device, `operand.buffer_bytes` long and
# starting on a 256-byte boundary. The operand's first element is `operand.origin_bytes` into it.
Buffers = Mapping[str, Any]
# Starts the whole operation once, on the current stream. On a GPU it does not wait for the end.
Runner = Callable[[Buffers], None]
# The same for bare addresses, as cheaply as Python allows: each operand's first element, in the
# order of `OPERANDS` and 0 for one that is absent, and then the stream (0 on a CPU).
# Last come α and β as two packed doubles, or b"" for the problem's own. A launcher that was once
# given them must always be.
Launcher = Callable[[Sequence[int], int, bytes], None]
# Runs a fixed series of calls, waits, and gives the device's microseconds for one of them.
Timer = Callable[[], float]

GROUPED_CALL = "the library's grouped call, with each group's size known to the host"


@dataclass(frozen=True)
class Remarked:
    """A runner with what its row should say of it."""

    runner: Runner
    remark: str

    def __call__(self, buffers: Buffers) -> None:
        self.runner(buffers)


class Backend(Protocol):
    """One device. What it cannot do raises `UnsupportedError`, with the reason."""

    hardware: Hardware  # as detected; on a CPU, `cus` is the threads in use
    threads: int  # 0 on a GPU
    baseline_name: str  # numpy, cublas or hipblas
    xp: Any  # numpy or cupy

    def describe(self) -> dict[str, str]:
        """What a run records once: `device` (its name), `device_id`, the driver and versions."""

    def sensors(self) -> dict[str, float]:
        """Those known just now of `clock_mhz`, `throttled` (0 or 1) and `joules` (a counter)."""

    def free_bytes(self) -> int: ...

    def allocate(self, size: int) -> Any:
        """A flat uint8 array on a 256-byte boundary."""

    def build(self, programs: Iterable[Program]) -> None:
        """Compile into the disk cache, in parallel. One that fails does so again in `kernel`."""

    def kernel(self, problem: Problem, plan: Plan) -> Runner: ...

    def launcher(self, problem: Problem, plan: Plan) -> Launcher: ...

    def baselines(self, problem: Problem) -> list[Runner]:
        """Each fair way to have the vendor's library do it. The fastest is the baseline."""

    def tuned(self, problem: Problem) -> list[Runner]:
        """The candidates that the vendor's library offers for it. A CPU's has none."""

    def spacer(self) -> Runner | None:
        """A slight kernel that keeps two calls apart, if calls on this device can overlap."""

    def stream(self, problem: Problem) -> Runner:
        """Reads the inputs and writes the output, and computes nothing: the memory's limit."""

    def timer(self, runner: Runner, calls: Sequence[Buffers]) -> Timer:
        """Times `runner` on each of `calls` in turn, with the host's share kept out."""

    def probe(self, hardware: Hardware) -> Hardware:
        """A description of this device, with the `PROBED` figures measured. A CPU has none."""

    def synchronize(self) -> None:
        """Wait for the device. A fault that spoils the process raises `DeviceFault`."""


class DeviceFault(RuntimeError):
    """An illegal access or the like: nothing that this process measures afterwards counts."""
