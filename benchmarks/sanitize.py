"""Launches every GPU family on the conformance suite and more, for NVIDIA's sanitizer to watch.

    compute-sanitizer --tool memcheck python benchmarks/sanitize.py
    compute-sanitizer --tool racecheck python benchmarks/sanitize.py

Each operand is an allocation of its own, rounded up only to 16 bytes, so a stray access shows.
"""

from collections import Counter

import numpy as np

import perflib
from perflib import Problem
from perflib.backends import open_device
from perflib.kernels import plan_for, resolve
from perflib.model import rank
from perflib.problem import round_up

MOST_BYTES = 2**24
# Paths that the model would not pick for problems small enough to watch.
CHOSEN = {
    "2x200x136x328:f16": ("128x128x32:stages=4", "hopper:64x64x0:stages=2"),
    "2x133x71x217:f16:TT": ("64x64x32:stages=2", "64x96x64:split_k=2"),
    "2x133x71x217:f32:NT": ("128x128x16", "32x32x32:stages=1"),
    "40x264x392x392:f16:TT": ("hopper:128x128x0/128x128x0:cluster_m=2",),
    "2x264x392x392:f16:NT": ("hopper:128x256x0:cluster_n=2",),
    "2x197x197x64:f16:NT": ("32x224x64", "64x64x64", "hopper:64x256x0:buffers=0"),
    "2x70x597x64:f16:NT:beta=1": ("hopper:64x256x0:buffers=0",),
    "2x70x136x64:f16:NT:beta=1:trans_d": ("hopper:64x64x0",),
    "2x72x72x512:f16:TN": ("hopper:64x64x0:split_k=2",),
    "1x264x136x1024:f8e4m3:NT": ("hopper:256x128x0",),
    "1x72x200x1024:bf16:NT:beta=1": (
        "hopper:128x128x0:trim=1:fill=1:cluster_m=2:cluster_n=2",
        "hopper:64x128x0:swap=1:trim=1:fill=1",
    ),
    "2x21x136x520:f16:NT:beta=1:strides_c=0x0x1": ("hopper:64x64x0:swap=1:trim=1:split_k=2",),
    "2x200x328x136:f16:NT:out_dtype=f32": ("hopper:128x192x0/128x192x0:trim=1", "hopper:64x72x0"),
    "1x70x90x400:f64:beta=1": ("hopper:64x64x0:trim=1:fill=1", "hopper:64x64x0:swap=1:trim=1"),
    "330x400x136:bf16:NT:groups=0x17x290x0x23": (
        *("64x64x32", "64x64x32:split_k=2", "hopper:16x128x0:swap=1"),
        *("hopper:128x128x0/128x128x0:cluster_m=2", "hopper:192x128x0:swap=1:cluster_n=2"),
    ),
    "330x400x400:f8e4m3:NT:groups=0x17x290x0x23:scaling=block": (
        *("64x64x64", "hopper:128x192x0/64x192x0:cluster_n=2", "hopper:32x64x0:swap=1"),
        *("hopper:128x256x0", "hopper:256x128x0"),
    ),
    "1x70x328x1424:f8e4m3:NT:scaling=block": (
        *("hopper:128x224x0", "hopper:64x128x0:trim=1:fill=1", "hopper:16x64x0:swap=1:split_k=2"),
    ),
    "1x70x328x400:f8e4m3:NT:scaling=channel:beta=1": ("hopper:128x256x0:trim=1",),
    "2x70x136x272:i8:NT:scaling=channel:beta=1": ("64x64x64", "hopper:64x128x0:trim=1"),
    "999x3x5x7:f16:NT:aligned=0": ("small:2x4x1",),
    "999x8x8x8:f32:beta=1": ("small:1x8x1:passes=2",),
}


def cases(card):
    for problem in perflib.load("conformance"):
        if problem.bytes < MOST_BYTES:
            yield problem, rank(problem, card)[0]
    for line, tiles in CHOSEN.items():
        for tile in tiles:
            if card.arch == "sm_90a" or not tile.startswith("hopper"):
                yield Problem.parse(line), resolve(tile, Problem.parse(line), card)


def main():
    gpu = open_device("gpu")
    gpu.xp.cuda.set_allocator(None)
    plans = [(p, tile, plan_for(p, tile, gpu.hardware)) for p, tile in cases(gpu.hardware)]
    gpu.build(plan.program for *_, plan in plans)
    for problem, _, plan in plans:
        sizes = {name: round_up(each.buffer_bytes, 16) for name, each in problem.operands.items()}
        buffers = {name: gpu.xp.zeros(size, "u1") for name, size in sizes.items()}
        if problem.groups:
            buffers["offsets"] = gpu.xp.asarray(
                np.cumsum(problem.groups, dtype=np.int32).view("u1")
            )
        gpu.kernel(problem, plan)(buffers)
        gpu.synchronize()
    print("launched", dict(Counter(tile.family for _, tile, _ in plans)))


if __name__ == "__main__":
    main()
