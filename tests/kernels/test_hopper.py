import re
import struct

import numpy as np
import pytest

from perflib import Problem, load_hardware, tile_space
from perflib.backends import open_device
from perflib.backends.gpu.nvrtc import compile_cubin, compile_log, resources
from perflib.errors import InputError
from perflib.kernels import plan_for, resolve
from perflib.problem.check import Trial, guarded_output

H100 = load_hardware("h100")
CLUSTER_OF_TWO = struct.pack("<BBH3I", 4, 0x3D, 12, 2, 1, 1)  # a cubin's EIATTR_CTA_PER_CLUSTER


def offered(problem):
    return [tile for tile in tile_space(H100, problem) if tile.family == "hopper"]


def planned(line, tile):
    problem = Problem.parse(line)
    return problem, plan_for(problem, resolve(tile, problem, H100), H100)


def assert_builds_well(plan):
    """A tile that trims may keep a few of a job's numbers on the stack, but none of its sums."""
    most_bytes = 128 * bool(dict(plan.program.constants)["WIDTH_STEP"])
    assert resources(plan.program, "sm_90a")["hopper"].spill_bytes <= most_bytes
    # C75xx is ptxas saying that it made wgmma synchronous, or ignored setmaxnreg.
    assert "C75" not in compile_log(plan.program, "sm_90a")


def test_the_builds_with_most_sums_keep_them_in_registers_and_wgmma_asynchronous():
    problem = Problem(2, 512, 512, 4096, "f16", trans_b=True)
    tiles = [x for x in offered(problem) if x.split_k == 1 and x.m * x.n >= 128 * 192]
    for tile in {(x.m * x.n, x.waves, x.option("trim")): x for x in tiles}.values():
        assert_builds_well(plan_for(problem, tile, H100))


@pytest.mark.parametrize(
    ("line", "tile"),
    [
        ("512x512x512:bf16:TT:out_dtype=f32:alpha=2", "hopper:128x256x64"),
        ("512x512x512:tf32:NT", "hopper:128x128x32:split_k=2"),
        ("512x512x2048:i8:NT", "hopper:128x256x128"),
        ("512x512x2048:f8e5m2:NT", "hopper:128x128x128"),
        ("512x512x128:f8e4m3:NT:beta=1", "hopper:64x64x128:swap=1:trim=1"),
        ("512x512x512:f64:beta=1", "hopper:64x64x16:trim=1"),
        ("512x197x512:f16:NT:beta=1", "hopper:64x128x64"),
    ],
)
def test_each_type_and_way_out_builds(line, tile):
    assert_builds_well(planned(line, tile)[1])


def test_consumers_ask_only_for_registers_that_the_producer_gives_up():
    """Asking for more would wait for ever."""
    _, plan = planned("512x512x2048:f8e4m3:NT", "hopper:256x128x128")
    constants, threads = dict(plan.program.constants), plan.launches[0].threads
    asked = (
        128 * constants["PRODUCER_REGISTERS"] + (threads - 128) * constants["CONSUMER_REGISTERS"]
    )
    assert constants["CONSUMER_REGISTERS"] > 0
    assert asked <= threads * resources(plan.program, "sm_90a")["hopper"].registers
    assert_builds_well(plan)


@pytest.mark.parametrize(("cluster_n", "declared"), [(1, False), (2, True)])
def test_a_build_declares_a_cluster_only_if_its_tile_has_one(cluster_n, declared):
    """Signalling to a workgroup outside the cluster is an illegal instruction."""
    _, plan = planned("512x512x512:f16", f"hopper:64x64x64:cluster_n={cluster_n}")
    assert (CLUSTER_OF_TWO in compile_cubin(plan.program, "sm_90a").read_bytes()) == declared


@pytest.mark.parametrize(
    "line",
    [
        "3x24x40x16:f16:NN",
        "3x24x40x16:f16:TT:out_dtype=f32",
        "3x5x12x32:i8:NT",
        "6x8x16x24:bf16:TN:batch_a=2x3:batch_b=2x1",
        "2x8x16x24:f16:strides_a=24x48x1:strides_d=400x32x1",
    ],
)
def test_the_tensor_maps_reach_every_element_and_end_on_the_last(line):
    problem, plan = planned(line, "hopper:64x64x0")
    for tensor in plan.launches[0].tensor_maps:
        operand = problem.operands[tensor.operand]
        (inner, outer, thirds), (pitch, third) = tensor.sizes, tensor.strides_bytes
        wanted = operand.offsets() * tensor.element_bytes
        starts = wanted[..., :1, :1]
        matrix = np.arange(outer)[:, None] * pitch + np.arange(inner) * tensor.element_bytes
        assert np.array_equal(starts + (matrix.T if operand.transposed else matrix), wanted)
        assert not np.any(starts % third)
        assert starts.max() == (thirds - 1) * third


def test_sizes_mapping_and_the_number_of_slices_cost_no_build():
    _, one = planned("2x512x512x4096:f16", "hopper:64x64x64:split_k=2:mapping=1")
    _, other = planned("9x72x1000x8192:f16", "hopper:64x64x64:split_k=8:mapping=4")
    assert one.program == other.program


def test_a_persistent_grid_is_what_the_card_holds_and_any_other_follows_the_tiles():
    line, tile = "70000x256x256x64:f16", "hopper:128x256x64:jobs="
    assert planned(line, tile + "0")[1].launches[0].workgroups == 132
    assert planned(line, tile + "4")[1].launches[0].workgroups == 266 * 132  # 35000, filled up


@pytest.mark.parametrize(
    ("line", "tile", "reason"),
    [
        ("64x64x60:f16", "hopper", "row of a to start on a 16-byte boundary"),
        ("64x60x64:f16", "hopper", "row of b to start on a 16-byte boundary"),
        ("64x64x64:f16:aligned=0", "hopper", "16-byte boundary"),
        ("64x64x64:f16:view=0x20", "hopper", "16-byte boundary"),
        ("64x64x64:f16:layout_b=nz", "hopper", "b in the plain layout"),
        ("64x64x64:f16:strides_a=-64x1", "hopper", "positive strides"),
        ("64x64x64:f16:scaled", "hopper", "block scales"),
        ("64x64x64:i8:NN", "hopper", "rows of b to run along K"),
        ("64x64x64:f32", "hopper", "does not take f32"),
        ("300x8192x64x8192:f16", "hopper", "within 32 GiB"),
        ("64x64x64:f16", "hopper:96x64x64", "among (64, 128, 192, 256)"),
        ("64x64x64:f16", "hopper:64x64x32", "k = 64"),
        ("64x64x64:f16", "hopper:128x256x64:stages=5", "KiB of LDS"),
        ("64x64x64:f16", "hopper:256x256x64", "registers a lane"),
        (
            "64x64x1024:f8e4m3:NT",
            "hopper:128x192x128/128x192x0",
            "320 registers a lane and can have 255",
        ),
        ("64x64x64:f16", "hopper:192x256x64", "too few registers for one wgmma"),
        ("64x64x64:f16", "hopper:64x64x64:waves=6", "4 waves"),
        ("64x64x64:f16", "hopper:64x64x64:cluster_m=3", "of 1 or 2"),
        ("64x64x64:f16", "hopper:64x64x64:cluster=2", "an axis that hopper lacks"),
        ("64x64x64:f16", "hopper:64x64x64:split_k=2", "lower split_k"),
    ],
)
def test_what_it_cannot_run_is_refused_with_the_reason(line, tile, reason):
    with pytest.raises(InputError, match=re.escape(reason)):
        planned(line, tile)


def test_only_cards_with_wgmma_are_offered_it():
    assert {tile.family for tile in tile_space("mi300x", "f16")}.isdisjoint({"hopper"})
    assert "hopper" in {tile.family for tile in tile_space("h200", "f16")}


def assert_right(problem, tiles):
    backend = open_device("gpu")
    plans = {tile: plan_for(problem, tile, backend.hardware) for tile in tiles}
    backend.build({plan.program for plan in plans.values()})
    trials = [Trial.exact(problem, backend.xp), Trial.real(problem, backend.xp)]
    output = guarded_output(problem, backend.xp)
    assert plans
    for tile, plan in plans.items():
        for trial in trials:
            assert trial.run(backend.kernel(problem, plan), output) is None, tile


@pytest.fixture
def hopper_card():
    if open_device("gpu").hardware.arch != "sm_90a":
        pytest.skip("the GPU is no Hopper")


@pytest.mark.gpu
@pytest.mark.usefixtures("hopper_card")
@pytest.mark.parametrize(
    ("kind", "every"),
    [("f16:NN", 9), ("bf16:TT", 17), ("i8:NT", 17), ("f8e4m3:NT", 17), ("f64:TN", 5)],
)
def test_the_tiles_on_offer_are_right_over_many_ragged_jobs(kind, every):
    problem = Problem.parse(f"23x328x520x1104:{kind}")
    assert_right(problem, offered(problem)[::every])


@pytest.mark.gpu
@pytest.mark.usefixtures("hopper_card")
@pytest.mark.parametrize(
    "line",
    [
        "70000x8x8x8:f16:TN",
        "1x1x1x8:f16:NT",
        "3x100x72x4:tf32:NT",
        "2x72x136x16384:f8e5m2:NT:out_dtype=f32",
        "3x72x136x32:f8e4m3:NT:out_dtype=f32",
        "2x130x136x640:f8e4m3:NT:out_dtype=f32",
        "3x200x136x520:bf16:NT:beta=1:strides_c=0x0x1",
        "3x200x136x520:bf16:NT:beta=2:out_dtype=f32",
        "5x197x197x64:f16:NT",
        "3x100x197x64:f16:NT:strides_d=20000x200x1",
        "3x200x136x200:bf16:alpha=-0.5:out_dtype=f32",
        "3x200x136x200:f16:alpha=2:beta=3:trans_d",
        "3x100x137x208:i8:NT:alpha=3:beta=-2:layout_d=nz",
        "6x200x136x200:f16:TN:batch_a=2x3:batch_b=2x1:view=72x56",
    ],
)
def test_each_feature_is_right_in_small_clustered_and_split_tiles(line):
    problem = Problem.parse(line)
    names = ["hopper:64x64x0", "hopper:128x128x0:cluster_m=2:cluster_n=2:jobs=4"]
    names += ["hopper:128x128x0:trim=1:fill=1", "hopper:64x128x0:swap=1:trim=1:fill=1"]
    names += ["hopper:64x64x0:split_k=2"] * (problem.k > 128)
    assert_right(problem, [resolve(name, problem, H100) for name in names])
