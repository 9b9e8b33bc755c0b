"""What users run on experts and scaled products: PyTorch's calls, and DeepGEMM's in each layout.

A way gets one copy of the operands, as `perflib.matmul` takes them, and lays them out as it likes.
It gives the call that is timed, and a function that turns that call's result into D.
"""

import functools
import importlib.util
from collections.abc import Callable, Mapping

import torch

from perflib import Problem
from perflib.problem import round_up
from perflib.problem.routing import busy

Tensors = Mapping[str, torch.Tensor]
Bound = tuple[Callable[[], object], Callable[[object], torch.Tensor]]
Way = Callable[[Problem, Tensors], Bound]
_BLOCK_ROWS = 128  # of DeepGEMM's padded groups


def peers(problem: Problem) -> dict[str, Way]:
    ways: dict[str, Way] = {}
    if problem.groups and not problem.scales:
        ways |= {"_grouped_mm": _grouped_mm, "loop": _loop}
    if problem.scaling_a == "channel":
        return {"_scaled_mm": _scaled_mm}
    if importlib.util.find_spec("deep_gemm"):
        grouped = {"DeepGEMM, contiguous": _contiguous, "DeepGEMM, masked": _masked}
        ways |= grouped if problem.groups else {"DeepGEMM": _dense}
    return ways


def _grouped_mm(problem: Problem, x: Tensors) -> Bound:
    return lambda: torch._grouped_mm(x["a"], x["b"], offs=x["offsets"]), lambda d: d


def _loop(problem: Problem, x: Tensors) -> Bound:
    parts = [(x["a"][i:j], x["b"][group], x["d"][i:j]) for group, i, j in busy(problem.groups)]
    return lambda: [torch.mm(a, b, out=d) for a, b, d in parts], lambda _: x["d"]


def _scaled_mm(problem: Problem, x: Tensors) -> Bound:
    operands = (x[name] for name in ("a", "b", "scale_a", "scale_b"))
    call = functools.partial(torch._scaled_mm, *operands, out_dtype=x["d"].dtype, out=x["d"])
    return call, lambda _: x["d"]


@functools.cache
def _deep_gemm():
    import deep_gemm

    deep_gemm.set_pdl(True)  # so that its launches start early, as perflib's do
    return deep_gemm


def _factors(x: Tensors, placed: Callable[[torch.Tensor], torch.Tensor]) -> tuple:
    """A with its rows `placed`, and B. Scales lie as its kernels read them, to save a launch."""
    if "scale_a" not in x:
        return placed(x["a"]), x["b"].mT
    a = placed(x["a"].view(torch.uint8)).view(x["a"].dtype)
    scale_a = placed(x["scale_a"])
    *groups, rows, blocks = scale_a.shape
    by_columns = scale_a.new_zeros(*groups, blocks, round_up(rows, 4)).mT[..., :rows, :]
    return (a, by_columns.copy_(scale_a)), (x["b"].mT, x["scale_b"].mT.contiguous())


def _dense(problem: Problem, x: Tensors) -> Bound:
    operands = (*_factors(x, lambda rows: rows), x["d"])
    return lambda: _deep_gemm().fp8_gemm_nt(*operands, compiled_dims="nk"), lambda _: x["d"]


def _padded(problem: Problem, x: Tensors, starts: list[int], *shape: int) -> tuple:
    """The operands with each group's rows from its start on, and the rows' new places."""
    spans = zip(starts, problem.groups, strict=False)
    places = torch.cat([torch.arange(start, start + rows) for start, rows in spans])
    places = places.to(x["a"].device)

    def placed(rows: torch.Tensor) -> torch.Tensor:
        padded = rows.new_zeros(*shape, rows.shape[1])
        padded.view(-1, rows.shape[1])[places] = rows
        return padded

    return (*_factors(x, placed), placed(x["d"])), places


def _contiguous(problem: Problem, x: Tensors) -> Bound:
    heights = torch.tensor([0, *(round_up(rows, _BLOCK_ROWS) for rows in problem.groups)])
    *starts, total = heights.cumsum(0).tolist()
    operands, places = _padded(problem, x, starts, total)
    owners = torch.repeat_interleave(torch.tensor(problem.groups)).to(x["offsets"])
    layout = owners.new_full((total,), -1).index_copy(0, places, owners)
    kind = "fp8" if problem.scales else "bf16"
    multiply = getattr(_deep_gemm(), f"m_grouped_{kind}_gemm_nt_contiguous")
    return lambda: multiply(*operands, layout), lambda _: operands[2][places]


def _masked(problem: Problem, x: Tensors) -> Bound:
    groups, height = len(problem.groups), round_up(max(problem.groups), _BLOCK_ROWS)
    operands, places = _padded(problem, x, [i * height for i in range(groups)], groups, height)
    counts, mean = torch.tensor(problem.groups).to(x["offsets"]), max(problem.m // groups, 1)
    kind = "fp8" if problem.scales else "bf16"
    multiply = getattr(_deep_gemm(), f"{kind}_m_grouped_gemm_nt_masked")
    return lambda: multiply(*operands, counts, mean), lambda _: operands[2].flatten(0, 1)[places]
