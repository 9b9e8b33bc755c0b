"""Seeded shapes for the GPU's benchmarks, and for the sweeps that the model is fitted to."""

import math
from collections.abc import Iterable

import numpy as np

from perflib import Problem

MOST_BYTES = 1.5e9
HIDDEN_SIZES = (1024, 1536, 2048, 2560, 2880, 3072, 3584, 4096, 5120, 6144, 7168, 8192)


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def random_problems(count: int, seed: int) -> list[Problem]:
    """Log-uniform batches of 1 to 4000 and sides of 8 to 8192; an eighth f32, a tenth unaligned."""
    random, problems = np.random.default_rng(seed), []
    while len(problems) < count:
        place = len(problems)
        dtype = "f32" if place % 8 == 7 else ("f16", "bf16")[random.integers(2)]
        unaligned = place % 10 == 4
        batch = round(log_uniform(random, 1, 4000))
        sides = np.exp(random.uniform(math.log(8), math.log(8192), 3))
        m, n, k = (int(side) | 1 if unaligned else 8 * round(side / 8) for side in sides)
        trans_a, trans_b = random.integers(2, size=2).astype(bool).tolist()
        family = "unaligned" if unaligned else "f32" if dtype == "f32" else "16-bit"
        problem = Problem(batch, m, n, k, dtype, trans_a=trans_a, trans_b=trans_b, family=family)
        if problem.bytes < MOST_BYTES:
            problems.append(problem)
    return problems


def random_layers(count: int, seed: int) -> list[Problem]:
    """One projection of a made-up language model, on 1 to 8 cards, for 1 to 8192 tokens."""
    random, problems = np.random.default_rng(seed), []
    while len(problems) < count:
        hidden, cards = int(random.choice(HIDDEN_SIZES)), int(random.choice([1, 1, 2, 4, 8]))
        mlp, qkv = (random.uniform(*shares) * hidden for shares in ((2.6, 5.4), (1.1, 3)))
        whole = (qkv, hidden, 2 * mlp, mlp)[role := random.integers(4)]
        own = 128 * math.ceil(whole / cards / 128)
        n, k = (hidden, own) if role % 2 else (own, hidden)
        m = round(log_uniform(random, 1, 8192))
        family = "decode" if m <= 64 else "mixed" if m <= 512 else "prefill"
        problems.append(Problem(1, m, n, k, "bf16", trans_b=True, family=family))
    return problems


def in_fp8(problems: Iterable[Problem], scaling: str) -> list[Problem]:
    return [each.replace(dtype="f8e4m3", scaling_a=scaling, scaling_b=scaling) for each in problems]


def scaled_layers() -> list[Problem]:
    """Five projections of DeepSeek-V3's sizes, for four numbers of tokens."""
    sides = ((2176, 7168), (24576, 1536), (7168, 16384), (4096, 7168), (7168, 2048))
    tokens = (16, 128, 1024, 4096)
    return [Problem(1, m, n, k, "bf16", trans_b=True) for m in tokens for n, k in sides]


def random_experts(count: int, seed: int) -> list[Problem]:
    """One projection of 8 to 256 made-up experts, by turns in bf16 and in fp8 with blocks. Each has
    a half to 1024 rows in the mean, drawn by shares that are nearly even or far from it."""
    random, problems = np.random.default_rng(seed), []
    while len(problems) < count:
        experts = int(random.choice([8, 16, 32, 64, 128, 256]))
        hidden = int(random.choice([x for x in HIDDEN_SIZES if x % 128 == 0]))
        inner = 128 * round(log_uniform(random, 512, 8192) / 128)
        n, k = (hidden, inner) if random.integers(2) else (2 * inner, hidden)
        shares = random.dirichlet(np.full(experts, log_uniform(random, 0.5, 30)))
        groups = random.multinomial(round(experts * log_uniform(random, 0.5, 1024)), shares)
        problem = Problem(groups=groups.tolist(), n=n, k=k, dtype="bf16", trans_b=True)
        if 2 * experts * n * k < MOST_BYTES and problem.flops < 1.5e12:
            problems += in_fp8([problem], "block") if len(problems) % 2 else [problem]
    return problems


def other_kinds() -> list[Problem]:
    """f64, the 8-bit types at every depth, and a C or a bias."""
    f64 = ("3000x3000x3000:f64", "1500x2200x1800:f64:NT", "40x320x288x352:f64", "96x3072x5120:f64")
    narrow = ("8192x8192x512", "4096x6144x256", "2048x7168x2048", "32x7168x4096", "6144x6144x6144")
    added = ("4096x4096x4096", "8192x2048x1024", "600x5120x2560", "24x6144x4096")
    lines = {
        "f64": f64,
        **{x: [f"{sizes}:{x}:NT" for sizes in narrow] for x in ("f8e4m3", "i8")},
        "beta": [f"{sizes}:bf16:NT:beta=1" for sizes in added],
        "bias": [f"{sizes}:bf16:NT:beta=1:strides_c=0x1" for sizes in added],
    }
    return [Problem.parse(line, family=name) for name, own in lines.items() for line in own]
