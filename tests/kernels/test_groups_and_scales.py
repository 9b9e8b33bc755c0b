"""Groups and f32 scales, in every family that takes them: on the CPU, and in the emulators."""

import functools
import random

import numpy as np
import pytest

from perflib import InputError, Problem, load_hardware
from perflib.backends import open_device
from perflib.backends.gpu.nvrtc import compile_log, resources
from perflib.kernels import plan_for, resolve, tile_space
from perflib.model import rank
from perflib.problem.check import Trial, check, guarded_output, inside_guards
from tests.emulator import emulate
from tests.kernels.cpu.machines import runner

CARDS = {"h100": load_hardware("h100", cus=4)} | {
    name: load_hardware(name) for name in ("mi300x", "mi355x", "rx9070xt")
}
# Each line is one build: where it runs, its tile, and the problem after its sizes.
GROUPED = [
    ("cpu", "blocked:24x64x64", "f32:NN:alpha=2:beta=-1"),
    ("cpu", "blocked:24x64x256:flip=1", "f8e4m3:NT:scaling=block"),
    ("cpu", "blocked:24x64x64", "i8:TN:trans_d:scaling=channel:beta=0.5"),
    ("cpu", "skinny", "bf16:NT:scaling_b=tensor"),
    ("h100", "tiled:32x32x32", "bf16:NT:beta=1"),
    ("h100", "tiled:32x32x32:split_k=2", "f16:TN:trans_d:scaling=channel"),
    ("mi300x", "32x32x64", "bf16:NT"),
    ("mi355x", "32x32x128", "f8e4m3:NT:scaling=block"),
    ("rx9070xt", "32x32x32", "f16:NN:scaled"),
    ("h100", "hopper:64x128x64/64x128x0:waves=8:stages=3:cluster_m=2:mapping=4", "bf16:NT"),
    ("h100", "hopper:16x64x128:swap=1:stages=2", "f8e4m3:NT:scaling=block:beta=1"),
    ("h100", "hopper:64x192x128:stages=2:cluster_n=2:jobs=2", "f8e5m2:NT:scaling=block"),
    ("h100", "hopper:96x128x64/96x64x0:swap=1:stages=2:cluster_m=1:cluster_n=2", "bf16:NT"),
    ("h100", "hopper:48x128x128/48x128x0:swap=1:stages=2", "i8:NT:scaling=channel:out_dtype=f32"),
    ("h100", "hopper:256x64x128/128x64x0:stages=2", "f8e4m3:NT:scaling=block:trans_d"),
]
SCALED = [
    ("cpu", "blocked:24x64x64:split_k=2", "f8e4m3:NN:scaling_a=e8m0:scaling_b=block"),
    ("cpu", "blocked:24x64x64", "f64:TT:scaling_a=tensor:scaling_b=block:view=20x9"),
    ("cpu", "skinny:swap=1", "i8:NT:scaling_a=channel:scaling_b=tensor:out_dtype=f16:alpha=0.5"),
    ("h100", "tiled:32x32x32", "i8:NT:scaling=channel:out_dtype=f32:beta=0.5"),
    ("h100", "tiled:32x32x64", "f8e4m3:NN:scaling_a=channel:scaling_b=block"),
    ("mi300x", "32x32x64", "f8e4m3fnuz:NT:scaling_a=block:scaling_b=e8m0"),
    ("mi300x", "32x32x64", "i8:NT:scaling=channel:beta=1"),
    ("h100", "hopper:64x64x128:stages=2:trim=1:fill=1", "i8:NT:scaling=channel:beta=2"),
    ("h100", "hopper:64x64x128:stages=2:swap=1:trim=1", "f8e4m3:NT:scaling=channel"),
    ("h100", "hopper:128x128x128/128x128x0:stages=2:split_k=2", "f8e4m3:NT:scaling=block"),
    ("h100", "hopper:64x224x128:stages=2", "f8e4m3:NT:scaling=block"),
    ("h100", "hopper:64x256x128:stages=2:trim=1", "f8e4m3:NT:scaling=channel:beta=1"),
    ("h100", "hopper:64x128x128:stages=2:trim=1:fill=1", "f8e4m3:NT:scaling=block"),
    ("h100", "hopper:32x128x128/32x128x0:stages=2:swap=1:trim=1:fill=1", "f8e4m3:NT:scaling=block"),
]


def routings(rng):
    """Empty groups at either end and between, one huge group, and more groups than lanes."""
    yield (0, rng.randint(1, 9), 0, 0, 64, rng.randint(17, 70), 0)
    yield (1, rng.randint(260, 330), 1)
    yield tuple(rng.choice([0, 0, 0, 0, 1, 3]) for _ in range(rng.randint(66, 75)))


def sized(rng, m, tile, options):
    """Rows of 16 bytes keep the sizes within one build."""
    n, k = rng.choice([48, 144, 208]), 32 * rng.choice([5, 9, 41] if "hopper" in tile else [5, 9])
    return Problem.parse(f"{m}x{n}x{k}:{options}")


def run_on(machine, problem, tile):
    if machine == "cpu":
        return runner(problem, tile)
    card = CARDS[machine]
    plan = plan_for(problem, resolve(tile, problem, card), card)
    return functools.partial(emulate, problem, plan, card)


@pytest.mark.parametrize(("machine", "tile", "options"), GROUPED)
def test_any_routing_is_right(machine, tile, options):
    rng = random.Random(options)
    for groups in routings(rng):
        problem = sized(rng, sum(groups), tile, options).replace(groups=groups)
        assert check(problem, run_on(machine, problem, tile)) is None, problem


@pytest.mark.parametrize(("machine", "tile", "options"), SCALED)
def test_any_scales_are_right(machine, tile, options):
    rng = random.Random(options)
    for batch, m in ((1, rng.randint(65, 80)), (2, rng.randint(2, 30))):
        problem = sized(rng, m, tile, options).replace(batch=batch)
        problem = problem.replace(n=problem.n // 8) if "skinny" in tile else problem
        assert check(problem, run_on(machine, problem, tile)) is None, problem


ONE_OF_EACH = [GROUPED[place] for place in (0, 3, 4, 5, 6, 9, 10)]


def with_offsets(problem, ends):
    trial = Trial.real(problem)
    trial.inputs["offsets"].view(np.int32)[:] = ends
    return trial


@pytest.mark.parametrize(("machine", "tile", "options"), ONE_OF_EACH)
def test_a_launch_that_was_planned_for_one_routing_serves_another(machine, tile, options):
    planned = Problem.parse(f"96x48x160:{options}:groups=96x0x0x0x0")
    actual = planned.replace(groups=(1, 33, 0, 61, 1))
    assert check(actual, run_on(machine, planned, tile)) is None


@pytest.mark.parametrize(("machine", "tile", "options"), ONE_OF_EACH)
def test_rows_past_the_last_offset_are_not_written(machine, tile, options):
    problem = Problem.parse(f"96x48x160:{options}:experts=3")
    trial, output = with_offsets(problem, [5, 5, 40]), guarded_output(problem)
    assert trial.run(run_on(machine, problem, tile), output)
    d = inside_guards(output).view(f"u{problem.operands['d'].dtype.bits // 8}")
    d = d.reshape(48, 96).T if problem.trans_d else d.reshape(96, 48)
    assert (d[40:] == d[-1, -1]).all() and (d[:40] != d[-1, -1]).all()


@pytest.mark.parametrize(("machine", "tile", "options"), ONE_OF_EACH)
def test_bad_offsets_reach_nothing_outside_the_operands(machine, tile, options):
    """The emulators fault on any such access, and on a CPU the guards around D show a write."""
    problem = Problem.parse(f"96x48x160:{options}:experts=5")
    for ends in ([96, 0, 96, 0, 96], [-7, 2**31 - 1, -(2**31), 50, 200], [90, 60, 30, 10, 97]):
        trial, output = with_offsets(problem, ends), guarded_output(problem)
        assert "bytes were written" not in str(trial.run(run_on(machine, problem, tile), output))


@pytest.mark.parametrize(
    "line",
    [
        "512x1536x2048:f8e4m3:NT:experts=128:skew=1:scaling=block",
        "16384x4096x7168:bf16:NT:experts=32:skew=0.5",
        "16384x4096x7168:f8e4m3:NT:experts=32:skew=0.5:scaling=block",
        "16384x4096x7168:bf16:NT:experts=32:skew=0.5:out_dtype=f32",
        "1024x7168x2048:tf32:NT",
        "4096x7168x2048:f8e4m3:NT:scaling=block",
        "4096x7168x2048:f8e4m3:NT:scaling=channel",
    ],
)
def test_an_h100_gets_hopper_whose_multiplies_overlap_and_do_not_spill(line):
    problem, card = Problem.parse(line), load_hardware("h100")
    program = plan_for(problem, rank(problem, card)[0], card).program
    assert resources(program, "sm_90a")["hopper"].spill_bytes == 0
    assert "serialized" not in compile_log(program, "sm_90a")


def test_hopper_refuses_a_b_beyond_its_reach_even_if_few_groups_have_rows():
    problem = Problem(groups=[1] + [0] * 319, n=8192, k=8192, dtype="bf16", trans_b=True)
    with pytest.raises(InputError, match="b to lie within 32 GiB"):
        resolve("hopper", problem, CARDS["h100"])


def test_amx_or_whatever_else_this_cpu_offers_is_right():
    problem = Problem.parse("120x70x96:bf16:NT:groups=3x0x80x37:scaling_b=channel")
    offered = tile_space(open_device("cpu").hardware, problem)
    for tile in {tile.family: tile for tile in offered}.values():
        assert check(problem, runner(problem, str(tile))) is None, tile


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("machine", "tile", "options"), [x for x in GROUPED + SCALED if x[0] == "h100"]
)
def test_groups_and_scales_are_right_on_a_card(machine, tile, options):
    card, rng = open_device("gpu"), random.Random(options)
    if "hopper" in tile and card.hardware.arch != "sm_90a":
        pytest.skip("needs a Hopper card")
    for groups in routings(rng):
        problem = sized(rng, sum(groups), tile, options)
        problem = problem.replace(groups=groups) if (machine, tile, options) in GROUPED else problem
        plan = plan_for(problem, resolve(tile, problem, card.hardware), card.hardware)
        assert check(problem, card.kernel(problem, plan), card.xp) is None, problem
