import subprocess
import sys

import numpy as np
import pytest

import perflib
from perflib import InputError, Problem, UnsupportedError
from perflib.hardware import Fit
from perflib.model import PREDICTED_COLUMNS, limit_us, rank

SQUARE = Problem(8, 2048, 2048, 2048, "f16")
MIXED = [SQUARE, Problem(65536, 8, 8, 8), Problem(17, 333, 271, 517, "bf16"), SQUARE.replace(k=64)]


def time_us(problem, card="h100", **options):
    return perflib.predict(problem, card, **options)["predicted_us"].iloc[0]


def test_the_limit_is_the_slower_roof():
    assert limit_us(Problem(1, 4096, 4096, 4096, "f16"), "h100") == pytest.approx(
        2 * 4096**3 / 989.4e6
    )
    tiny = Problem(2**16, 8, 8, 8)
    assert limit_us(tiny, "h100") == pytest.approx(3 * 2**24 / 3352e3)
    assert limit_us(tiny, "h100", "warm") < 0.1 * limit_us(tiny, "h100")


def test_rows_keep_the_order_of_the_problems_and_each_is_ranked_fastest_first():
    table = perflib.predict(MIXED, "h100", top=3)
    assert table["problem"].tolist() == [str(problem) for problem in MIXED for _ in range(3)]
    assert table["rank"].tolist() == [1, 2, 3] * 4
    assert (np.diff(table["predicted_us"].to_numpy().reshape(4, 3)) >= 0).all()
    assert tuple(table.columns[-len(PREDICTED_COLUMNS) - 2 :]) == (
        *PREDICTED_COLUMNS,
        "fits",
        "message",
    )


@pytest.mark.parametrize("card", ["h100", "mi300x"])
def test_all_tiles_are_the_legal_ones_and_the_first_pick_is_the_fastest(card):
    for problem in MIXED:
        every = perflib.predict(problem, card, top="all")
        assert sorted(every["tile"]) == sorted(map(str, perflib.tile_space(card, problem)))
        (first,) = rank(problem, card)
        assert time_us(problem, card, tiles=[first]) == pytest.approx(every["predicted_us"].min())


def test_many_problems_at_once_get_the_times_that_each_gets_alone():
    problems = perflib.grid(batch=[1, 40], m=range(8, 2500, 8), n=256, k=192, dtype="f16")
    together = perflib.predict(problems, "h100")["predicted_us"]
    for place in range(0, len(problems), 77):
        assert together[place] == pytest.approx(time_us(problems[place]), rel=1e-5)


def test_the_first_places_are_not_all_spent_on_twins_of_one_tile():
    problem = Problem(4096, 128, 128, 128, "f16")
    assert len({(tile.family, tile.m, tile.n) for tile in rank(problem, "h100", 4)}) >= 3


def test_where_dram_bounds_every_tile_the_first_places_go_to_several_families():
    stream = Problem(256, 4, 128, 4096, "f16")
    assert {tile.family for tile in rank(stream, "h100", 8)} == {"tiled", "hopper"}


def test_a_problem_with_a_tile_is_predicted_as_it_stands():
    named = [
        "256x256x64",
        "64x32x0",
        "128x128x64:waves=4:registers=200",
        "foreign",
        "mine:64x64x32",
    ]
    problems = [SQUARE.replace(tile=tile) for tile in named]
    table = perflib.predict([problems[0], SQUARE, *problems[1:]], "mi300x", top=2)
    assert table["rank"].tolist() == [0, 1, 2, 0, 0, 0, 0]
    assert table.loc[table["rank"] == 0, "tile"].tolist() == named
    assert np.isfinite(table["predicted_us"]).all()


def test_a_foreign_tile_that_crowds_out_its_neighbours_is_slower():
    lean, hungry = (
        time_us(Problem(4096, 64, 64, 64, "f16", tile=f"64x64x32:shared_bytes={size}"))
        for size in (16384, 200_000)
    )
    assert hungry > 1.5 * lean


def test_a_partial_tile_of_ours_is_completed_and_an_illegal_one_is_refused_with_the_reason():
    assert perflib.predict(SQUARE, "h100", tiles="128x64x32")["waves"].item() > 0
    with pytest.raises(InputError, match="KiB of LDS and mi300x has 64"):
        perflib.predict(SQUARE, "mi300x", tiles=["256x256x128"])


def test_a_view_pays_one_launch_for_each_panel():
    whole, cut = (
        perflib.predict(SQUARE.replace(view=view), "h100", tiles="128x128x32").iloc[0]
        for view in ((0, 0), (1000, 512))
    )
    assert cut["launch_us"] == pytest.approx(3 * 4 * whole["launch_us"])
    assert cut["arithmetic_us"] == pytest.approx(whole["arithmetic_us"], rel=0.1)


def test_padding_costs_arithmetic_once_and_a_short_side_is_no_slower():
    short, full = (
        perflib.predict(Problem(64, m, 4096, 4096, "f16"), "mi300x", tiles="128x128x32").iloc[0]
        for m in (16, 128)
    )
    assert short["padding_us"] == pytest.approx(7 * short["arithmetic_us"])
    assert short["predicted_us"] <= full["predicted_us"]


def test_a_shared_operand_is_read_once_and_unaligned_rows_cost_time():
    decode = Problem(256, 4, 4096, 128, "f16")
    assert time_us(decode.replace(batch_a=(256,), batch_b=(8,))) < 0.7 * time_us(decode)
    assert time_us(SQUARE.replace(k=2047)) > 1.1 * time_us(SQUARE)


def test_the_workgroup_mapping_matters_where_the_caches_overflow():
    huge = Problem(1, 32768, 32768, 16384, "f16", trans_b=True)
    by_rows, by_bands = (time_us(huge, "mi300x", tiles=f"128x128x32:mapping={n}") for n in (1, 8))
    assert by_bands < 0.97 * by_rows


def test_twice_the_bandwidth_nearly_halves_a_streaming_problem():
    stream = Problem(2**20, 8, 8, 8)
    doubled = perflib.load_hardware("rx9060xt", memory_gb_s=640)
    assert time_us(stream, "rx9060xt") / time_us(stream, doubled) == pytest.approx(2, rel=0.15)


def test_a_prediction_says_whose_constants_it_used():
    vendor, own = Fit({"launch_us": 7}), Fit({"launch_us": 3})
    for fitted, constants, calibrated, launch_us in [
        ({"foreign": vendor}, "foreign", False, 7),
        ({"foreign": vendor, "tiled": own}, "tiled", True, 3),
        ({"tiled": vendor, "tiled.f16": own}, "tiled.f16", True, 3),
    ]:
        card = perflib.load_hardware("mi300x", fitted=fitted)
        row = perflib.predict(SQUARE, card, tiles="128x128x32").iloc[0]
        assert row[["constants", "calibrated", "launch_us"]].tolist() == [
            constants,
            calibrated,
            launch_us,
        ]
    bare = perflib.predict(SQUARE, perflib.load_hardware("mi300x", fitted={})).iloc[0]
    assert (bare["constants"], bare["calibrated"]) == ("default", False)


def test_a_card_that_only_inherits_its_constants_is_not_calibrated():
    h100, h200 = (perflib.predict(SQUARE, card).iloc[0] for card in ("h100", "h200"))
    assert (h100["calibrated"], h200["calibrated"]) == (True, False)
    assert h200["constants"] == h100["constants"]


def test_the_largest_sizes_have_a_finite_time():
    table = perflib.predict([Problem(1, 2**20, 2**20, 2**31 - 1, "f16")] * 2, "h100")
    assert np.isfinite(table["predicted_us"]).all()


def test_a_problem_that_no_tile_can_run_is_refused_with_a_reason():
    with pytest.raises(UnsupportedError, match="no tile can run .* more workgroups"):
        perflib.predict([SQUARE, Problem(2**30, 4096, 4096, 64, "f16")], "h100")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top": 0}, "top must be"),
        ({"cache": "hot"}, "unknown cache state"),
        ({"problems": []}, "no problems"),
        (
            {"hardware": perflib.load_hardware("h100", fitted={"tiled": Fit({"lunch_us": 1})})},
            "launch_us",
        ),
        (
            {"hardware": perflib.load_hardware("h100", fitted={"tiled": Fit({"launch_us": -1})})},
            "between",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        perflib.predict(**{"problems": SQUARE, "hardware": "h100", **options})


def test_ranking_loads_neither_pandas_nor_scipy():
    script = (
        "import sys, perflib.model as model, perflib;"
        "model.rank(perflib.Problem(1, 8, 8, 8), 'h100', 4);"
        "sys.exit(len({'pandas', 'scipy'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", ["384x197x197x64", "192x577x577x64", "96x257x257x80"])
def test_short_products_with_odd_rows_of_output_get_no_tile_that_stores_through_lds(shape):
    """On an H100 such tiles take twice the time of those that store straight from registers."""
    for tile in rank(Problem.parse(f"{shape}:f16:NT"), "h100", 2):
        assert tile.family != "hopper" or ":buffers=0" in str(tile)
