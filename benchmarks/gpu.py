"""perflib against the vendor's library on a GPU, as Markdown.

    python benchmarks/gpu.py [headline] [linear] [layers] [random] [kinds] [host] [--tuned]

Every time is cold and verified. The lead is what `matmul` gives: the model's first pick over the
library's default, both timed apart. Beside it stands the winner of the best `--top` tiles. `--out`
keeps each part's results and resumes from them; `--results` prints the tables from an earlier run,
such as the recorded `h100`, and needs no GPU.
"""

import argparse
import functools
import statistics
import time
import timeit
from pathlib import Path

import gpu_peers
import numpy as np
import pandas as pd
from gpu_shapes import other_kinds, random_layers, random_problems

import perflib
from perflib import Problem
from perflib.kernels.vendor import TUNED
from perflib.results import hardware_of
from perflib.results.standings import FAILED, geometric_mean, setting_name, standings, winners

PARTS = {
    "headline": lambda seed: [*perflib.load("headline"), *perflib.load("linear")[::5]],
    "linear": lambda seed: perflib.load("linear"),
    "layers": lambda seed: random_layers(50, seed),
    "random": lambda seed: random_problems(100, seed),
    "kinds": lambda seed: other_kinds(),
}
# The least mean and the least single speed, of a part or of a family.
TARGETS = {
    **dict.fromkeys(("linear", "layers"), (1.02, 0.92)),
    **dict.fromkeys(("f8e4m3", "i8"), (1, 0.9)),
    **dict.fromkeys(("beta", "bias"), (1, 0)),
    **{"random": (1.2, 0.88), "block": (1.15, 0), "f64": (0, 0.92)},
}
# What cuBLAS holds in 16 bits at the card's power limit. For other cards the datasheet stands.
ATTAINABLE_TFLOPS = {"h100": 800, "h200": 800}
H100_PEERS = Path(__file__).with_name("timings") / "h100_peers.csv"


def by_problem(results: pd.DataFrame) -> pd.DataFrame:
    """perflib's winners, with the share of the limit, and each peer's speed over the baseline."""
    table, card = standings(results).set_index("problem"), hardware_of(results)
    compute_us = [attainable_us(Problem.parse(line), card) for line in table.index]
    table["of_limit"] = np.fmax(table.stream_us, compute_us) / table.time_us
    table["winner_speedup"] = table.baseline_apart_us / table.apart_us
    for peer, rows in winners(results).groupby("kernel"):
        if peer in ("cupy", "triton", *TUNED.values()):
            table[peer] = table.baseline_apart_us / rows.set_index("problem").apart_us
    return table.reset_index()


def attainable_us(problem: Problem, card: perflib.Hardware) -> float:
    tflops = card.peak_tflops(problem.dtype)
    if card.name in ATTAINABLE_TFLOPS and problem.dtype not in ("f32", "f64", "i32"):
        tflops *= ATTAINABLE_TFLOPS[card.name] / card.peak_tflops("f16")
    return problem.flops / tflops / 1e6


def family_row(name: str, rows: pd.DataFrame, target: tuple[float, float] | None) -> dict:
    mean, least = geometric_mean(rows.first_speedup), rows.first_speedup.min()
    peers = {
        peer: f"{geometric_mean(rows[peer]):.2f}× ({rows[peer].count()})"
        for peer in ("cupy", "triton", *TUNED.values())
        if peer in rows and rows[peer].count()
    }
    verdict = target and ("met" if mean >= target[0] and least >= target[1] else "MISSED")
    return {
        "Family": name,
        "Shapes": rows.first_speedup.count(),
        "First pick": f"{mean:.2f}×",
        "Slowest": f"{least:.2f}×",
        "Winner": f"{geometric_mean(rows.winner_speedup):.2f}×",
        "Winner, back to back": f"{geometric_mean(rows.speedup):.2f}×",
        "Share of the limit": f"{geometric_mean(rows.of_limit):.0%}",
        **peers,
        "Target": f"{target}: {verdict}" if target else "",
    }


def shape_row(row: pd.Series) -> dict[str, object]:
    return {
        "Shape": row["name"] or row.problem.removesuffix(":seed=0"),
        "First pick, µs": f"{row.first_us:.2f}",
        f"{row.baseline}, µs": f"{row.baseline_apart_us:.2f}",
        "Speed": f"{row.first_speedup:.2f}×",
        "Winner": f"{row.winner_speedup:.2f}×",
    }


def print_table(rows: list[dict[str, object]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[str(row.get(name, "")) for name in names] for row in rows]
    for line in (names, ["---"] * len(names), *cells):
        print("|", " | ".join(line), "|")
    print()


def print_part(part: str, results: pd.DataFrame, every_shape: bool) -> None:
    table = by_problem(results)
    print(f"{setting_name(results)}. Speed over the vendor's library, as geometric means.\n")
    families = table.groupby("family", sort=False)
    rows = [family_row(str(name), rows, TARGETS.get(str(name))) for name, rows in families]
    print_table([*rows, family_row("all", table, TARGETS.get(part))])
    share = geometric_mean(table.first_speedup / table.winner_speedup)
    print(f"The first pick has {share:.3f} of the winner's speed.\n")
    shown = table if every_shape else table[table.first_speedup < 1].sort_values("first_speedup")
    print_table([shape_row(row) for _, row in shown.iterrows()])
    for line in sorted(set(results.problem) - set(table.dropna(subset="speedup").problem)):
        print(f"No comparison for {line}.")
    for row in results[results.status.isin(FAILED)].itertuples():
        print(f"{row.status}: {row.problem}, {row.kernel} {row.tile}: {row.message}")
    if part == "headline" and hardware_of(results).name == "h100":
        earlier_us = table["name"].map(pd.read_csv(H100_PEERS, index_col="name").cublas_us)
        ratios = table.baseline_us / earlier_us
        print(f"cuBLAS took {ratios.min():.2f} to {ratios.max():.2f} of its recorded time through")
        print(f"`torch.bmm` on an H100 (geometric mean {geometric_mean(ratios):.2f}).\n")


def print_host_times() -> None:
    import cupy

    def median_us(call) -> str:
        call()
        wait = cupy.cuda.runtime.deviceSynchronize  # so that a full queue never holds the host
        return f"{statistics.median(timeit.repeat(call, wait, number=200, repeat=15)) * 5e3:.1f}"

    def with_new_alpha(a, b, d) -> None:
        perflib.matmul(a, b, out=d, alpha=time.perf_counter())

    rows = []
    for line in ("32x128x128x128:f16", "4096x8x8x8:f16", "1x1024x1024x1024:f16"):
        problem = Problem.parse(line)
        a, b, d = (cupy.asarray(np.ones(problem.shape_of(x), np.float16)) for x in "abd")
        rows.append(
            {
                "Shape": line,
                "With `out`, µs": median_us(functools.partial(perflib.matmul, a, b, out=d)),
                "Allocating, µs": median_us(functools.partial(perflib.matmul, a, b)),
                "A new α, µs": median_us(functools.partial(with_new_alpha, a, b, d)),
            }
        )
    print_table(rows)
    a, b, times_ms = cupy.empty((4096, 4096), "f2"), cupy.empty((6144, 4096), "f2"), []
    for m in range(1000, 1040):
        began_s = time.perf_counter()
        perflib.matmul(a[:m], b.T)
        times_ms.append(1e3 * (time.perf_counter() - began_s))
    print(f"A call with a new m takes {statistics.median(times_ms):.2f} ms.\n")


def measure(part: str, options: argparse.Namespace) -> pd.DataFrame:
    peers = [name for name in options.peers.split(",") if name not in ("", "none")]
    started_s = time.monotonic()
    results = perflib.sweep(
        PARTS[part](options.seed),
        options.device,
        top=options.top,
        kernels=[gpu_peers.kernel(name) for name in peers] if part == "headline" else [],
        out=options.out and options.out / part,
        effort=options.effort,
        tuned=options.tuned,
    )
    print(f"The sweep took {time.monotonic() - started_s:.0f} s, builds included.\n")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default="headline", choices=[*PARTS, "host"])
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--top", type=int, default=8)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--peers", default=",".join(gpu_peers.installed()), help="or none")
    parser.add_argument("--tuned", action="store_true", help="add the library's best candidate")
    parser.add_argument("--seed", type=int, default=4, help="the fit has seen 0, 3, 100 and 101")
    parser.add_argument("--every-shape", action="store_true", help="not only the losses")
    parser.add_argument("--out", type=Path)
    parser.add_argument("--results", help="a folder or a recorded run, in place of measuring")
    options = parser.parse_args()
    for part in [options.parts] if isinstance(options.parts, str) else options.parts:
        print(f"## {part}\n")
        if part == "host":
            print_host_times()
        elif options.results:
            print_part(part, perflib.load_results(options.results), options.every_shape)
        else:
            print_part(part, measure(part, options), options.every_shape)


if __name__ == "__main__":
    main()
