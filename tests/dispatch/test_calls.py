"""What `matmul` takes, what it refuses, and where it may be called from."""

import multiprocessing
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from perflib import InputError, Problem, load_hardware, matmul
from perflib.backends import open_device
from perflib.dispatch import deferred, picks
from perflib.kernels import resolve

A = np.arange(20, dtype=np.float32).reshape(4, 5)
B = np.arange(30, dtype=np.float32).reshape(5, 6)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def scaled(blocks, dtype=np.uint8):
    scales = {"scale_a": ones(4, blocks, dtype=dtype), "scale_b": ones(blocks, 6, dtype=dtype)}
    return {"a": ones(4, 64), "b": ones(64, 6), **scales}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": ones(7, 6)}, "K differs: a has 5 columns and b has 7 rows"),
        ({"a": ones(6, 4, 5), "b": ones(4, 5, 6)}, "batch axis 0 differs: a has 6 and b has 4"),
        ({"a": ones(0, 4, 5), "b": ones(2, 5, 6)}, "batch axis 0 differs: a has 0 and b has 2"),
        ({"a": np.float32(2)}, "a is a scalar"),
        ({"b": None}, "must be arrays, not None"),
        ({"b": B.astype(np.float64)}, "a is f32 and b is f64"),
        ({"a": A.astype(np.uint8)}, "unsigned.*say dtype="),
        ({"a": A.astype(">f4")}, "a is >f4: .* byte order"),
        ({"a": np.ma.masked_array(A)}, "a is a masked array"),
        ({"a": np.zeros((4, 5), "u1,f4")["f1"]}, "a do not lie on 4-byte boundaries"),
        ({"dtype": "f16"}, "a is float32, which cannot be read as f16"),
        ({"out_dtype": "f16"}, "f32 gives f32 out, not f16"),
        ({"out": ones(6, 4)}, r"out has shape \(6, 4\) and the result has \(4, 6\)"),
        ({"out": np.broadcast_to(ones(4, 6), (4, 6))}, "out is read-only"),
        ({"out": [[0]]}, "out must be an array, not list"),
        ({"out": ones(4, 6), "c": ones(4, 6, dtype="f2")}, "out is f32 and c is f16"),
        ({"c": ones(5), "beta": 1}, r"c has shape \(5,\), which does not fit \(4, 6\)"),
        ({"beta": 1}, "beta is 1, and there is no c"),
        ({"alpha": float("nan")}, "alpha must be a finite number"),
        ({"alpha": ones(2)}, "alpha must be a finite number"),
        ({"scale_a": ones(4, 1, dtype="u1")}, "each covers 32 elements, and a has 5"),
        (scaled(3), "scale_a has 3 columns, which cover 96 elements, and a has 64"),
        (scaled(2, np.float16), "scale_a is float16: scales are"),
        ({"tile": [[4, 10], [8, 8], [8, 8]]}, "outer m is 10, no multiple of its inner m, 4"),
        ({"winners": pd.DataFrame({"m": [1]})}, "has no problem column"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        matmul(**{"a": A, "b": B, **arguments})


def test_two_vectors_give_a_scalar_as_in_numpy():
    assert matmul(A[0], A[1]) == 80 and isinstance(matmul(A[0], A[1]), np.float32)


def test_anything_that_speaks_dlpack_is_read_in_place():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    out = ones(4, 6)
    matmul(Foreign(A), Foreign(B), out=Foreign(out))
    assert (out == A @ B).all()


def test_tensors_give_a_tensor(on):
    torch = pytest.importorskip("torch")
    a, b = (torch.tensor(x % 3, device="cuda" if on.is_gpu else "cpu").bfloat16() for x in (A, B))
    d = matmul(b.T, a.T)
    assert (d.device, d.dtype) == (a.device, torch.bfloat16)
    assert d.tolist() == (A % 3 @ (B % 3)).T.tolist()
    with pytest.raises(InputError, match="a is numpy's and b is PyTorch's"):
        matmul(A, b)


def test_a_transposed_and_broadcast_operand_is_not_copied():
    a, b, out = ones(8, 4, 512), ones(1, 512, 512).swapaxes(1, 2), ones(8, 4, 512)
    matmul(a, b, out=out)
    tracemalloc.start()
    matmul(a, b, out=out)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < a.nbytes / 10 and (out == 512).all()


def test_threads_may_call_at_once(on):
    def largest_error(factor):
        a, b = on.put(A * factor), on.put(B)
        return max(abs(on.get(matmul(a, b)) - A * factor @ B).max() for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(largest_error, range(8))) == {0}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_may_call_what_its_parent_did():
    a = ones(8, 150, 150)
    matmul(a, a)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert (pool.apply_async(matmul, (a, a)).get(30) == 150).all()


@pytest.mark.parametrize(("device", "used"), [(None, True), ("another machine", False)])
def test_a_measured_winner_is_used_on_the_device_that_it_won_on(monkeypatch, device, used):
    cpu, planned, plan_for = open_device("cpu"), [], picks.plan_for
    for module in (picks, deferred):
        monkeypatch.setattr(module, "plan_for", lambda *it: planned.append(it[1]) or plan_for(*it))
    row = {"problem": str(Problem(1, 4, 6, 5, seed=7)), "kernel": "perflib", "status": "ok"}
    row |= {"device": device or cpu.describe()["device"], "threads": cpu.threads}
    matmul(A, B, alpha=5, winners=pd.DataFrame([row | {"winner": False, "tile": "?"}]))
    (usual,) = planned
    deeper = usual.replace(k=2 * usual.k)
    table = pd.DataFrame([row | {"winner": True, "tile": str(deeper)}])
    assert (matmul(A, B, winners=table) == A @ B).all()
    assert planned[1] == (deeper if used else usual)


@pytest.mark.parametrize("card", ["h100", "mi300x"])
def test_nearly_equal_numbers_of_tokens_share_a_ranking_and_get_a_legal_tile(monkeypatch, card):
    hardware, ranked, planned, rank = load_hardware(card), [], [], picks.rank
    stand_in = types.SimpleNamespace(launcher=lambda problem, plan: None)
    monkeypatch.setattr(picks, "_open", lambda *_: (stand_in, hardware))
    monkeypatch.setattr(picks, "rank", lambda *it: ranked.append(it) or rank(*it))
    monkeypatch.setattr(picks, "plan_for", lambda *it: planned.append(it))
    layer = Problem(1, 1, 1288, 2056, "bf16", trans_b=True)
    problems = [layer.replace(m=m) for m in (*range(1, 70), *range(1000, 1100))]
    problems += [layer.replace(m=m, batch_a=(4,), batch_b=(1,)) for m in range(250, 270)]
    for problem in problems:
        picks.launcher_for(problem, 0, None, None, None)
    assert len(ranked) <= 22 and len(planned) == len(problems)
    assert all(resolve(tile, problem, hardware) == tile for problem, tile, _ in planned)
