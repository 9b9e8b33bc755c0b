"""The model of the vendor's library against timings of grouped and scaled products. No GPU.

    python benchmarks/experts_model.py FOLDER

FOLDER holds `reference/h100_experts.csv`, `reference/h100_scaled_and_fused.csv` and
`nvidia_timings/h800_f8_grouped_infersim.csv`. No constant was fitted to any of them.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from gpu_shapes import in_fp8

import perflib
from perflib import Problem

Timings = tuple[str, str, Sequence[Problem], pd.Series]  # what ran, on which card, and its times


def timings(folder: Path) -> Iterator[Timings]:
    suite, times = perflib.load("experts"), pd.read_csv(folder / "reference/h100_experts.csv")
    yield "experts, bf16: torch._grouped_mm", "h100", suite, times.grouped_mm_us
    yield "experts, bf16: DeepGEMM", "h100", suite, times.deepgemm_us
    blocks, channels = in_fp8(suite, "block"), in_fp8(suite, "channel")
    yield "experts, fp8 blocks: DeepGEMM", "h100", blocks, times.fp8_block128_deepgemm_us
    yield "experts, fp8 channels: PyTorch", "h100", channels, times.fp8_row_grouped_mm_us

    times = pd.read_csv(folder / "nvidia_timings/h800_f8_grouped_infersim.csv")
    routed = [
        Problem(groups=spread(row.batch, row.m), n=row.n, k=row.k, trans_b=True)
        for row in times.itertuples()
    ]
    yield "experts, fp8 blocks: DeepGEMM", "h800", in_fp8(routed, "block"), times.time_us

    times = pd.read_csv(folder / "reference/h100_scaled_and_fused.csv")
    dense = [Problem(1, row.m, row.n, row.k, trans_b=True) for row in times.itertuples()]
    for scaling, column in (("tensor", "tensor"), ("channel", "row"), ("block", "block128")):
        problems = in_fp8(dense, scaling)
        yield f"dense, fp8 {scaling}: torch._scaled_mm", "h100", problems, times[f"fp8_{column}_us"]
    blocks = in_fp8(dense, "block")
    yield "dense, fp8 block: DeepGEMM", "h100", blocks, times.fp8_block128_deepgemm_us


def spread(experts: int, mean_rows: int) -> list[int]:
    """That file gives only the mean, and says that groups range from 0.7 to 1.3 of it."""
    shares = 0.7 + 0.6 * (np.arange(experts) + 0.5) / experts
    return np.round(shares * mean_rows).astype(int).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    print("| Timings | Card | Shapes | Mean error | Least | Most |\n|---|---|---|---|---|---|")
    for what, card, problems, time_us in timings(parser.parse_args().folder):
        errors = perflib.predict(problems, card, kernel="vendor").predicted_us / time_us - 1
        figures = f"{errors.abs().mean():.1%} | {errors.min():+.0%} | {errors.max():+.0%}"
        print(f"| {what} | {card} | {len(errors)} | {figures} |")


if __name__ == "__main__":
    main()
