"""The GPU backend on a card. test_rocm.py runs these same tests on a double of one."""

import threading
from pathlib import Path

import numpy as np
import pytest

from perflib import InputError, Problem, UnsupportedError
from perflib.backends import gpu_count, open_device
from perflib.kernels import Launch, Plan, Program
from perflib.kernels.arguments import arguments, operation_constants
from perflib.problem.check import check

pytestmark = pytest.mark.gpu

SCALING = Problem(1, 128, 1, 1, alpha=3)
VALUES = np.arange(128, dtype=np.float32)


@pytest.fixture(scope="module")
def gpu():
    return open_device("gpu")


def scaling_plan(stray=0, lds_bytes=0):
    constants = {**operation_constants(SCALING)._asdict(), "THREADS": 64, "STRAY": stray}
    words = arguments(SCALING, SCALING.panels[0])
    launches = tuple(Launch(name, words, 2, 64, lds_bytes) for name in ("scale", "publish"))
    return Plan(Program.of(Path(__file__).with_name("scale.cu"), constants), launches, 512)


def buffers_for(problem, gpu):
    buffers = {name: gpu.allocate(each.buffer_bytes) for name, each in problem.operands.items()}
    for buffer in buffers.values():
        buffer.fill(0)
    return buffers


def scaling_buffers(gpu):
    return buffers_for(SCALING, gpu) | {"a": gpu.xp.asarray(VALUES.view(np.uint8))}


def test_a_plans_launches_run_in_order_and_share_a_workspace(gpu):
    buffers = scaling_buffers(gpu)
    gpu.kernel(SCALING, scaling_plan(lds_bytes=60 * 1024))(buffers)
    assert buffers["d"].get().view(np.float32).tolist() == (3 * VALUES).tolist()


def test_a_launcher_works_from_a_new_thread(gpu):
    buffers, launch = scaling_buffers(gpu), gpu.launcher(SCALING, scaling_plan())
    a, b, d = (buffers[name].data.ptr for name in "abd")
    (thread := threading.Thread(target=launch, args=([a, b, 0, 0, 0, 0, d], 0, b""))).start()
    thread.join()
    assert buffers["d"].get().view(np.float32).tolist() == (3 * VALUES).tolist()


def test_a_slow_host_does_not_count_as_the_kernels_time(gpu):
    buffers, run = scaling_buffers(gpu), gpu.kernel(SCALING, scaling_plan())

    def dawdle(buffers):
        threading.Event().wait(0.005)
        run(buffers)

    assert 0 < gpu.timer(dawdle, [buffers] * 2)() < 2000


def test_a_runner_that_waits_for_the_device_is_still_timed(gpu):
    buffers, run = scaling_buffers(gpu), gpu.kernel(SCALING, scaling_plan())

    def wait_for_it(buffers):
        run(buffers)
        gpu.xp.cuda.runtime.deviceSynchronize()

    assert 0 < gpu.timer(wait_for_it, [buffers] * 2)() < 20_000


@pytest.mark.parametrize("k", [4, 72], ids=["mostly writes", "mostly reads"])
def test_the_streaming_kernel_writes_all_of_the_output(gpu, k):
    problem = Problem(3, 40, 24, k)
    buffers = buffers_for(problem, gpu)
    buffers["d"].fill(7)
    gpu.stream(problem)(buffers)
    assert not buffers["d"].get().any()


def test_the_streaming_kernel_reads_all_of_each_input(gpu):
    problem, random = Problem(3, 40, 40, 40), np.random.default_rng(0)
    a, b = random.integers(0, 256, (2, problem.operands["a"].buffer_bytes), np.uint8)
    buffers = buffers_for(problem, gpu) | {"a": gpu.xp.asarray(a), "b": gpu.xp.asarray(b)}
    gpu.stream(problem)(buffers)
    assert (buffers["d"].get() == a ^ b).all()


@pytest.mark.parametrize(
    "line",
    [
        "3x5x7x9:f32",
        "1x5x7x9:f64:TN",
        "3x16x24x40:f16:NT",
        "3x16x24x40:bf16:TT:out_dtype=f32",
        "2x16x32x64:i8:NT",
        "3x1x7x1:f32:TT:trans_d=1",
        "3x8x16x24:f16:alpha=2:beta=-1",
        "3x9x10x11:f32:view=4x6:aligned=0",
        "6x8x8x8:f16:batch_a=2x3:batch_b=2x1",
        "12x5x6x7:f32:batch_a=2x1:batch_b=4x3:beta=1",
        "12x16x24:f32:NT:groups=5x0x7:beta=1",
        "64x128x64:bf16:TN:groups=1x30x33",
        "90x48x64:bf16:NT:groups=17x0x70x3",
        "2x5x6x7:f32:strides_a=100x1x9:strides_d=70x8x1",
    ],
)
def test_every_way_to_call_the_vendors_library_is_right(gpu, line):
    problem = Problem.parse(line)
    assert {check(problem, runner, gpu.xp) for runner in gpu.baselines(problem)} == {None}


@pytest.mark.parametrize(
    "line",
    [
        "2x64x64x64:tf32",
        "2x32x48x64:f8e4m3:NT",
        "40x48x64:bf16:beta=1:strides_c=0x1",
        "32x48x64:f8e4m3:NT:scaling=tensor",
        "2x32x48x64:f8e4m3:NT:scaling=channel",
        "32x272x640:f8e4m3:NT:scaling=block:strides_scale_a=1x32:strides_scale_b=1x8",
    ],
)
def test_cublas_and_its_candidates_take_tf32_fp8_scales_and_a_bias(gpu, line):
    if gpu.hardware.arch != "sm_90a":
        pytest.skip("needs Hopper")
    problem = Problem.parse(line)
    runners = [*gpu.baselines(problem), *gpu.tuned(problem)]
    assert {check(problem, runner, gpu.xp) for runner in runners} == {None}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("2x16x16x32:f16:scaled", "block scales"),
        ("32x256x640:f8e4m3:NT:scaling=block", "strides_scale_a=1x32:strides_scale_b=1x8"),
        ("2x16x16x16:f16:layout_b=nz", "does not support the NZ layout"),
        ("1x4x4x4:f32:strides_a=16x2", "cannot take a with strides"),
        ("1x4x4x4:i32", "no i32 product"),
        ("1x8x8x8:f16:out_dtype=bf16", "cannot give bf16 from f16"),
    ],
)
def test_what_the_vendors_library_cannot_do_is_refused_with_the_reason(gpu, line, reason):
    with pytest.raises(UnsupportedError, match=reason):
        gpu.baselines(Problem.parse(line))


def test_more_than_the_cards_memory_is_refused(gpu):
    with pytest.raises(UnsupportedError, match="no room for another 1024.0 GiB"):
        gpu.allocate(2**40)


def test_a_card_past_the_last_is_refused():
    with pytest.raises(InputError, match=f"there is no gpu:{gpu_count()}"):
        open_device(f"gpu:{gpu_count()}")
