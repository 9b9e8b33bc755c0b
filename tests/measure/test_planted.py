"""Kernels with a known fault each, swept together with sound ones."""

import re
from pathlib import Path

import pytest

import perflib
from perflib.backends import open_device
from perflib.kernels import plan_for
from perflib.model import rank
from perflib.problem.check import check

FAULTS = "none zeros last_k past_end call_11 illegal endless".split()  # noqa: SIM905
SOURCE = Path(__file__).with_name("planted.h")


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def rows(request):
    device = request.param
    launch = {"gpu": lambda problem, FAULT: (1, 32)}.get(device)
    kernels = [
        perflib.Kernel(name, SOURCE, constants={"FAULT": fault}, launch=launch)
        for name, fault in [*zip(FAULTS, range(7), strict=True), ("afterwards", 0)]
    ]
    options = {"threads": 1, "timeout": 1} if device == "cpu" else {"timeout": 3}
    table = perflib.sweep("4x8x16384:f32", device, top=1, kernels=kernels, effort=0.3, **options)
    return table.set_index("kernel")


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        ("zeros", "is 0 and should be"),
        ("last_k", "on small integers"),
        ("past_end", "4 bytes were written past the end of d"),
        ("call_11", "should be"),
    ],
)
def test_a_wrong_result_is_caught_and_gets_no_time(rows, kernel, said):
    row = rows.loc[kernel]
    assert row.status == "wrong" and said in row.message
    assert not row.time_us > 0 and not row.winner


def test_an_illegal_access_costs_one_row(rows):
    row = rows.loc["illegal"]
    assert row.status == "crashed"
    assert "Segmentation fault" in row.message or "illegal" in row.message.lower()


def test_an_endless_loop_costs_one_row(rows):
    assert rows.loc["endless"].status == "timeout"
    assert re.fullmatch("no result in [13] s, which is the time limit", rows.message["endless"])


def test_sound_kernels_before_and_after_the_faults_are_timed(rows):
    sound = rows.drop(FAULTS[1:])
    assert len(sound) == 4
    assert (sound.status == "ok").all() and (sound.time_us > 0).all() and sound.winner.all()


@pytest.mark.gpu
@pytest.mark.parametrize("k", [32, 512, 8192])
def test_the_wider_bound_of_a_cards_8_bit_floats_still_catches_faults(k):
    gpu, problem = open_device("gpu"), perflib.Problem(1, 64, 64, k, "f8e4m3", trans_b=True)
    sound = gpu.kernel(problem, plan_for(problem, rank(problem, gpu.hardware)[0], gpu.hardware))

    def with_a_masked(columns, mask):
        def run(buffers):
            a = buffers["a"].copy()
            a.reshape(64, k)[:, columns] &= mask
            sound({**buffers, "a": a})

        return check(problem, run, gpu.xp)

    assert check(problem, sound, gpu.xp) is None
    assert "on small integers" in with_a_masked(slice(k - 1, k), 0)  # a lost term
    assert "on real inputs" in with_a_masked(slice(None), 0xFE)  # a lost bit of each element
