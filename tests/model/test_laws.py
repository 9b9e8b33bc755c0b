"""What must hold of every prediction, on every card of the catalogue."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import perflib
from perflib import Problem
from perflib.model import PARTS, rank

pytestmark = pytest.mark.parametrize("card", perflib.catalogue())
few = settings(max_examples=4)
caches = st.sampled_from(["cold", "warm"])
sides = st.integers(0, 13).flatmap(lambda power: st.integers(2**power, 2 ** (power + 1)))
problems = st.builds(
    Problem,
    batch=st.sampled_from([1, 3, 32, 1000]),
    m=sides,
    n=sides,
    k=sides,
    dtype=st.sampled_from(["f16", "f32"]),
    trans_b=st.booleans(),
    beta=st.sampled_from([0, 1]),
)


def some_tiles(problem, card, cache="cold"):
    every = rank(problem, card, "all", cache)
    return every[:: len(every) // 4 + 1]


@few
@given(problems, caches)
def test_every_time_is_finite_above_the_roofline_and_the_sum_of_its_parts(card, problem, cache):
    machine = perflib.load_hardware(card)
    table = perflib.predict(problem, machine, "all", cache=cache)
    uncached = problem.bytes - (cache == "warm") * max(machine.l2_mib, machine.l3_mib) * 2**20
    roofline_us = max(
        problem.flops / machine.peak_tflops(problem.dtype) / 1e6,
        uncached / machine.memory_gb_s / 1e3,
    )
    parts = table[list(PARTS)].to_numpy()
    assert np.isfinite(parts).all()
    assert (parts >= 0).all()
    np.testing.assert_allclose(parts.sum(axis=1), table["predicted_us"], rtol=1e-12)
    np.testing.assert_allclose(table["limit_us"], roofline_us, rtol=1e-12)
    assert (table["limit_us"] <= table["predicted_low_us"]).all()
    assert (
        table["predicted_us"].between(table["predicted_low_us"], table["predicted_high_us"]).all()
    )


@few
@given(problems, st.sampled_from(["batch", "m", "n", "k"]), st.sampled_from([1, 2, 9]), caches)
def test_a_larger_size_with_the_same_alignment_is_never_much_faster(card, problem, axis, by, cache):
    larger = problem.replace(**{axis: getattr(problem, axis) + 128 * by})
    assume(all(problem.alignment_bytes(x) == larger.alignment_bytes(x) for x in "abd"))  # lone rows
    legal = set(perflib.tile_space(card, larger))
    tiles = [tile for tile in some_tiles(problem, card) if tile in legal] or ["64x64x32"]
    table = perflib.predict([problem, larger], card, tiles=tiles, cache=cache)
    before, after = table["predicted_us"].to_numpy().reshape(2, -1)
    assert (after > 0.95 * before).all()


@few
@given(problems, caches, st.sampled_from([1.01, 1.3, 4]))
def test_a_faster_machine_is_never_slower(card, problem, cache, factor):
    machine = perflib.load_hardware(card)
    tiles = some_tiles(problem, machine)
    before = perflib.predict(problem, machine, tiles=tiles, cache=cache)["predicted_us"]
    for figure in ("ghz", "memory_gb_s", "cus", "l2_mib"):
        value = getattr(machine, figure) * factor
        faster = machine.replace(**{figure: int(value) if figure == "cus" else value})
        after = perflib.predict(problem, faster, tiles=tiles, cache=cache)["predicted_us"]
        assert (after <= before * (1 + 1e-9)).all(), figure


@few
@given(problems)
def test_warm_operands_are_never_slower_than_cold_ones(card, problem):
    tiles = some_tiles(problem, card)
    cold, warm = (perflib.predict(problem, card, tiles=tiles, cache=c) for c in ("cold", "warm"))
    assert (warm["predicted_us"] <= cold["predicted_us"]).all()
