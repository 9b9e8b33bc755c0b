"""Grouped and scaled problems as values: their lines, counts, reference, files and predictions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perflib
from perflib import Problem
from perflib.export.golden import write_golden
from perflib.problem.check import check
from perflib.problem.inputs import real_inputs
from perflib.problem.reference import reference
from perflib.problem.storage import read, store

EXPERTS = Problem(groups=(700, 0, 13, 311), n=1536, k=2048, dtype="bf16", trans_b=True)
SCALINGS = st.sampled_from(["", "tensor", "channel", "block", "e8m0"])


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=9).filter(any), SCALINGS, SCALINGS)
def test_a_line_reads_back(groups, of_a, of_b):
    problem = Problem(groups=groups, n=5, k=64, dtype="f8e4m3", scaling_a=of_a, scaling_b=of_b)
    assert Problem.parse(str(problem)) == problem
    assert problem.scaled == (of_a == of_b == "e8m0")


def test_an_empty_group_costs_no_flops_and_no_bytes():
    assert (EXPERTS.m, EXPERTS.out_shape) == (1024, (1024, 1536))
    assert EXPERTS.flops == 2 * 1024 * 1536 * 2048
    assert EXPERTS.bytes == 2 * (1024 * 2048 + 3 * 2048 * 1536 + 1024 * 1536) + 4 * 4


def test_the_short_spelling_shares_rows_by_rank_and_is_what_prints():
    problem = Problem.parse("100x8x8:experts=4:skew=1")
    assert problem.groups == (48, 24, 16, 12)
    assert str(problem) == "1x100x8x8:f32:NN:experts=4:skew=1:seed=0"
    assert Problem.parse("7x8x8:experts=4").groups == (2, 2, 2, 1)
    assert Problem.parse("7x8x8:experts=4:skew=0").groups == (4, 1, 1, 1)
    assert problem.replace(groups=None) == Problem(1, 100, 8, 8)
    assert problem.replace(groups=iter([1, 2])).m == 3
    assert problem.replace(m=50).groups == (24, 12, 8, 6)
    assert perflib.grid(groups=[(1, 2), (3, 0)], n=8, k=8)[1].m == 3


def test_the_experts_suite_keeps_as_many_busy_as_its_routings_have():
    busy = [len(each.groups) - each.groups.count(0) for each in perflib.load("experts")]
    assert busy == [11, 94, 94, 128, 128, 128, 31, 31, 32, 32, 32, 8, 8, 8]


def test_only_a_table_of_experts_and_rows_is_read_as_groups(tmp_path):
    (tmp_path / "moe.csv").write_text("Experts;Rows;Skew;N;K;Scaling\n4;100;1,0;8;8;row\n")
    (tmp_path / "other.csv").write_text("experts,groups,m,n,k,scaling\n4,4,100,8,8,weak\n")
    (layer,) = perflib.load(tmp_path / "moe.csv")
    assert layer == Problem.parse("100x8x8:groups=48x24x16x12:scaling=channel")
    assert perflib.load(tmp_path / "other.csv") == [Problem(1, 100, 8, 8)]


def test_the_reference_scales_each_block_of_each_group():
    problem = Problem.parse("5x130x200:f32:groups=2x0x3:scaling=block")
    inputs = real_inputs(problem)
    a, b, of_a, of_b = (
        read(problem.operands[x], inputs[x]) for x in ("a", "b", "scale_a", "scale_b")
    )
    a = a[0] * of_a[0].repeat(128, 1)[:, :200]
    b = b * of_b.repeat(128, 1).repeat(128, 2)[:, :200, :130]
    np.testing.assert_allclose(reference(problem, inputs)[0], [*a[:2] @ b[0], *a[2:] @ b[2]])


@pytest.mark.parametrize(
    ("wrong", "is_caught"),
    [({}, False), ({"groups": (4000, 1, 1999)}, True), ({"scaling_b": ""}, True)],
)
def test_a_sampled_check_sees_one_row_in_the_wrong_group(wrong, is_caught):
    problem = Problem.parse("6000x800x4:f32:groups=4001x0x1999:scaling_b=channel")

    def runner(buffers):
        buffers["d"][:] = store(problem.operands["d"], reference(problem.replace(**wrong), buffers))

    assert bool(check(problem, runner)) == is_caught


def test_golden_cases_read_back_and_every_kernel_and_the_loop_pass_them(tmp_path):
    lines = ("9x7x130:f8e4m3:NT:groups=2x0x7:scaling=block", "2x9x7x40:i8:scaling_b=channel:beta=1")
    write_golden(lines, tmp_path)
    assert {*perflib.load(tmp_path)} == {*map(Problem.parse, lines)}
    rows = perflib.sweep(tmp_path, "cpu", top=1, effort=0.01, progress=False)
    assert list(rows.status) == ["ok"] * 4
    assert ["a loop" in message for message in rows[rows.k == 130].message] == [True, False]


@pytest.mark.parametrize("card", ["h100", "mi300x"])
@pytest.mark.parametrize("kernel", ["perflib", "vendor"])
def test_groups_cost_what_their_busy_experts_and_their_tiles_do(card, kernel):
    def time_us(*groups):
        problem = EXPERTS.replace(groups=groups)
        return perflib.predict(problem, card, kernel=kernel).predicted_us.item()

    assert time_us(*[4] * 32, *[0] * 96) == pytest.approx(time_us(*[4] * 32), rel=0.01)
    assert time_us(*[1] * 128) == pytest.approx(4 * time_us(*[4] * 32), rel=0.25)
    assert time_us(*[513] * 64) > 1.01 * time_us(*[512] * 64)


def test_problems_with_groups_are_predicted_alike_alone_and_together():
    problems = [EXPERTS.replace(groups=each, n=64) for each in ((9,), (0, 300, 2), (70, 70))]
    for machine in ("h100", perflib.device_hardware("cpu")):
        alone = [perflib.predict(each, machine).predicted_us.item() for each in problems]
        assert list(perflib.predict(problems, machine).predicted_us) == pytest.approx(alone, 1e-3)


def test_triton_configs_are_pruned_by_the_rows_of_each_group():
    configs = [{"BLOCK_M": m, "BLOCK_N": 128, "BLOCK_K": 128} for m in (16, 128)]
    for rows, best in ((4, 16), (512, 128)):
        problem = Problem.parse(f"{rows * 64}x1536x2048:i8:NT:experts=64:scaling=channel")
        assert perflib.prune(configs, problem, "mi300x", top=1)[0]["BLOCK_M"] == best


def test_a_long_list_of_groups_is_summed_up_for_a_reader(capsys):
    perflib.show(perflib.predict(EXPERTS.replace(groups=range(20)), "h100"), "problem")
    assert "20 groups of 0–19" in capsys.readouterr().out


def test_a_fit_of_plain_products_does_not_count_as_one_of_groups():
    plain = EXPERTS.replace(groups=())
    library = perflib.predict([plain, EXPERTS], "h100", kernel="vendor")
    assert list(library.calibrated) == [True, False]
    assert list(perflib.predict(EXPERTS, "h100", tiles=["tiled", "hopper"]).calibrated) == [
        False,
        True,
    ]


def test_an_explanation_names_the_empty_groups_the_last_tiles_and_the_skew():
    advice = perflib.explain(EXPERTS, "mi300x", "128x128x64").advice
    assert "no rows for 1 of the 4 groups" in advice
    assert "rows fill 80% of the tiles" in advice  # 1024 of 768 + 128 + 384
    assert "2.7 times the mean" in advice
