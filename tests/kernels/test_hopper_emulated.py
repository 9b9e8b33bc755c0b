"""The hopper family's source on the host, with a card so small that a few tiles make rounds."""

import functools

import pytest

from perflib import Problem, load_hardware
from perflib.backends import DeviceFault
from perflib.kernels import plan_for, resolve
from perflib.problem.check import check
from tests.emulator import check_emulated, emulate

CARD = load_hardware("h100", cus=4)
FITTED = "trim=1:fill=1"
# Each line is one build, and the shapes that go through its different paths.
CASES = {
    "64x64x64:stages=2": ("3x70x72x136:f16",),
    f"64x128x64:stages=3:{FITTED}": (
        "5x40x88x520:bf16:NT",
        "1x9x136x1000:bf16:NT",
    ),
    f"64x128x64:stages=3:swap=1:cluster_m=1:cluster_n=2:{FITTED}": (
        "3x21x200x520:f16:NT:beta=1:strides_c=0x0x1",
        "1x1x8x2000:f16:NT:beta=1",
    ),
    f"64x128x64/64x128x0:waves=8:stages=3:buffers=2:cluster_m=2:cluster_n=1:{FITTED}": (
        "7x72x104x264:f16:TN:alpha=2:beta=3",
    ),
    f"64x64x128:stages=3:swap=1:{FITTED}": ("5x24x72x528:f8e4m3:NT:out_dtype=f32:beta=1",),
    "128x72x64/128x72x0:stages=2:split_k=2": ("1x130x150x200:f16:NT:beta=1:trans_d",),
    f"64x64x16:stages=3:{FITTED}": ("5x38x54x134:f64:TT:beta=2",),
    "64x64x128:stages=2:swap=1:trim=1": ("2x41x77x144:i8:NT:beta=-2:layout_d=nz",),
    "64x128x32:stages=2:buffers=0:trim=1": ("2x20x165x40:tf32:NT",),
}


@pytest.mark.parametrize("tile", CASES)
def test_it_is_right(tile):
    for problem in map(Problem.parse, CASES[tile]):
        whole = resolve(f"hopper:{tile}", problem, CARD)
        assert check_emulated(problem, whole, CARD) is None, problem


def test_every_width_of_one_build_is_right():
    programs = set()
    for n in range(8, 65, 8):
        problem = Problem(4, 8, n, 64, "bf16", trans_b=True)
        tile = resolve("hopper:64x64x64:stages=13:trim=1", problem, CARD)
        programs.add(plan_for(problem, tile, CARD).program)
        assert check_emulated(problem, tile, CARD) is None, problem
    assert len(programs) == 1


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("    meet_at<4>(number);\n    const u32 own", "    const u32 own"),
        ("slot.await_full();\n    wgmma_begin();", "wgmma_begin();"),
    ],
)
def test_a_missing_wait_is_caught(right, wrong):
    problem = Problem.parse("1x16x64x200:f16:NT")
    plan = plan_for(problem, resolve("hopper:16x64x64:swap=1:stages=2", problem, CARD), CARD)
    assert right in plan.program.source
    source = plan.program.source.replace(right, wrong)
    try:
        fault = check(problem, functools.partial(emulate, problem, plan, CARD, source=source))
    except DeviceFault as error:
        fault = str(error)
    assert fault
