"""`perflib.matmul` on experts and scaled fp8, against PyTorch and DeepGEMM, on an NVIDIA card.

    python benchmarks/experts.py [bf16] [fp8] [blocks] [channels] [random] [--csv FILE]

Every contender is called on PyTorch's tensors, with the same values, and its result is checked.
A sample is a captured graph of calls on cold copies, with a small kernel between the calls whose
own time is taken off. The contenders take turns, and a time is the median of those turns. Padding
the rows and laying out the scales for DeepGEMM is not timed. It comes from
`pip install sgl-deep-gemm`, and is left out if it is missing.
"""

import argparse
import functools
import math
import random
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence

import cupy
import pandas as pd
import torch
from experts_peers import Bound, Tensors, Way, peers
from gpu import print_table
from gpu_shapes import in_fp8, random_experts, scaled_layers

import perflib
from perflib import Problem
from perflib.backends import open_device
from perflib.measure.worker.rotation import cold_bytes
from perflib.problem.check import Trial, guarded_output, inside_guards
from perflib.results.standings import geometric_mean

PARTS = {
    "bf16": lambda seed: perflib.load("experts"),
    "fp8": lambda seed: in_fp8(perflib.load("experts"), "block"),
    "blocks": lambda seed: in_fp8(scaled_layers(), "block"),
    "channels": lambda seed: in_fp8(scaled_layers(), "channel"),
    "random": lambda seed: random_experts(24, seed),
}
SAMPLE_US = 1500
CHECKED_OUTPUTS = 2**16
HOLD_CYCLES = 200_000  # for which the card waits, so that the host has queued a sample by then
TYPES = {"bf16": torch.bfloat16, "f8e4m3": torch.float8_e4m3fn}
TYPES |= {"f32": torch.float32, "i32": torch.int32}


def perflib_way(problem: Problem, x: Tensors, tile: str | None = None) -> Bound:
    extras = {name: x[name] for name in ("offsets", "scale_a", "scale_b") if name in x}
    return lambda: perflib.matmul(x["a"], x["b"], out=x["d"], tile=tile, **extras), lambda d: d


def tensors_of(problem: Problem, buffers: Mapping[str, cupy.ndarray]) -> Tensors:
    """As `matmul` takes them: with no batch, but for the groups of B and its scales."""
    found = {}
    for name, operand in problem.operands.items():
        flat = torch.from_dlpack(buffers[name]).view(TYPES[operand.dtype.name])
        whole = flat.as_strided(operand.shape, operand.strides)
        has_groups = problem.groups and name in ("b", "scale_b")
        found[name] = whole.flatten() if name == "offsets" else whole if has_groups else whole[0]
    return found


def timer(calls: Sequence[Callable[[], object]]) -> Callable[[], float]:
    """The microseconds of one call and one spacer."""
    graph, spacer = torch.cuda.CUDAGraph(), torch.zeros(32, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(capture_stream()):
        calls[0](), spacer.add_(1)
        graph.capture_begin()
        for call in calls:
            call(), spacer.add_(1)
        graph.capture_end()
    torch.cuda.synchronize()
    before, after = (torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))

    def time_us(kept: object = (calls, spacer)) -> float:
        torch.cuda._sleep(HOLD_CYCLES)
        before.record(), graph.replay(), after.record()
        after.synchronize()
        return 1e3 * before.elapsed_time(after) / len(calls)

    time_us()
    return time_us


@functools.cache
def capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def race(problem: Problem, ways: Mapping[str, Way], turns: int) -> dict[str, float]:
    """The microseconds of each way whose result is right."""
    card = open_device("gpu").hardware
    trial, output = Trial.real(problem, cupy, CHECKED_OUTPUTS), guarded_output(problem, cupy)
    first = tensors_of(problem, {**trial.inputs, "d": inside_guards(output)})
    others = range(math.ceil(cold_bytes(card) / problem.bytes))
    copies = [first, *({name: x.clone() for name, x in first.items()} for _ in others)]
    laps = math.ceil(SAMPLE_US / perflib.predict(problem, card).predicted_us[0] / len(copies))
    timers = {}
    for name, way in ways.items():
        trial.blank(output)
        bound = [way(problem, copy) for copy in copies]
        call, result_of = bound[0]
        first["d"].copy_(result_of(call()))
        if fault := trial.verdict(output):
            print(f"{name} is wrong for {problem}: {fault}")
        else:
            timers[name] = timer([call for call, _ in bound] * laps)
    spacer_us = timer([lambda: None] * 256)()
    samples: dict[str, list[float]] = {name: [] for name in timers}
    for turn in range(turns):  # in a new order each, since the clock falls as the card warms
        for name in random.Random(turn).sample(list(timers), len(timers)):
            samples[name].append(timers[name]())
    return {name: statistics.median(times) - spacer_us for name, times in samples.items()}


def measure(part: str, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    for problem in PARTS[part](options.seed):
        times_us = race(problem, {"perflib": perflib_way, **peers(problem)}, options.turns)
        peer_us = min((us for name, us in times_us.items() if name != "perflib"), default=math.nan)
        name = problem.name or f"{problem.m}x{problem.n}x{problem.k}:{problem.dtype}"
        speed = peer_us / times_us.get("perflib", math.nan)
        yield {"part": part, "problem": str(problem), "name": name, "speed": speed, **times_us}
        torch.cuda.empty_cache(), cupy.get_default_memory_pool().free_all_blocks()


def print_part(part: str, rows: pd.DataFrame) -> None:
    speeds = rows.speed.dropna()
    print(f"## {part}\n\n{geometric_mean(speeds):.2f}× the fastest peer, on {len(speeds)} shapes.")
    print(f"The slowest has {speeds.min():.2f}×, and {(speeds < 1).sum()} lose. Times are in µs.\n")
    shown = rows.drop(columns=["part", "problem"]).dropna(axis=1, how="all").round(2)
    print_table(shown.astype(object).fillna("").to_dict("records"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all if none is named")
    parser.add_argument("--seed", type=int, default=1, help="the H100's fit has seen 0")
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--csv", help="gets every row")
    options, tables = parser.parse_args(), []
    for part in options.parts or PARTS:
        tables.append(pd.DataFrame(measure(part, options)))
        print_part(part, tables[-1])
        if options.csv:
            pd.concat(tables).to_csv(options.csv, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
