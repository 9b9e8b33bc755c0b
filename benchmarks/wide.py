"""Writes the workload of the wide recorded run, which a card's constants are fitted to.

    python benchmarks/wide.py h100 > wide.csv
    perflib sweep wide.csv --device gpu --effort 0.5 --out data/recorded/h100-wide

Its shapes are seeded, and none is in a bundled suite. Each gets the model's first picks, so that a
fit sees its own mistakes, the best of each kernel family, and others at random.

With `hopper` after the card, it writes the shapes and tiles of timings/h100_hopper.csv.gz instead:
layers and aligned batches, for that family above all. With `experts`, those of
timings/h100_experts.csv.gz: groups, and layers with scales.
"""

import math
import random
import sys

import pandas as pd
from gpu_shapes import in_fp8, random_experts, random_layers, random_problems

import perflib
from perflib import Problem, Tile
from perflib.kernels import plan_for
from perflib.model import limit_us, rank
from perflib.problem import round_up

TILES = 32
KINDS = ("f16:NN", "f16:NT", "f16:NN", "f16:NT", "f32:NN", "f16:TN")  # few, to share builds
# For each family: its shapes, the ranges of m, n and k, what they are multiples of, and the range
# of the roofline's time in microseconds, which sets the batch.
FAMILIES = {
    "tiny": (14, (2, 48), (2, 48), (2, 48), (1, 4, 8), (3, 60)),
    "block": (14, (32, 320), (32, 320), (32, 320), (16, 32), (0.3, 5)),
    "attention": (8, (256, 2048), (256, 2048), (32, 128), (32, 64), (10, 120)),
    "skinny": (12, (8, 32), (16, 4096), (16, 4096), (8,), (2, 100)),
    "ragged": (12, (30, 600), (30, 600), (30, 600), (1,), (2, 40)),
    "deep": (8, (32, 256), (32, 256), (3000, 20000), (8, 64), (2, 30)),
    "large": (10, (512, 4096), (512, 4096), (512, 4096), (8, 128), (40, 250)),
    "any": (18, (8, 4096), (8, 4096), (8, 4096), (8,), (0.3, 100)),
}
OTHER_TYPES = (
    "6x1536x1280x1024:i8:NT",
    "6x1280x1792x1536:f8e4m3:NT",
    "12x640x768x512:tf32:NT",
    "10x384x448x320:f64",
)
SCORES = (
    *((112, 144, 96), (192, 128, 160), (224, 256, 64), (160, 80, 256)),
    *((1536, 1536, 64), (1280, 1280, 128), (768, 2560, 96), (3072, 1024, 128)),
)
RARE = {"f64:NN": 6, "f8e4m3:NT": 7, "i8:NT": 3, "bf16:NT:beta=1": 5}


def problems(card, rng):
    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    for family, (count, *ranges, multiples, times_us) in FAMILIES.items():
        for place in range(count):
            multiple = rng.choice(multiples)
            sides = "x".join(str(multiple * math.ceil(between(*r) / multiple)) for r in ranges)
            one = Problem.parse(f"{sides}:{KINDS[place % len(KINDS)]}")
            batch = max(1, round(between(*times_us) / limit_us(one, card)))
            yield one.replace(batch=batch, family=family)
    yield from (Problem.parse(line).replace(family="types") for line in OTHER_TYPES)


def hopper_problems(rng):
    """Sorted so that those which share builds come together."""
    layers = [each for each in random_layers(130, seed=100) if each.flops < 4e11]
    batches = [each for each in random_problems(130, seed=100) if each.family == "16-bit"]
    batches = [each.replace(dtype="bf16") for each in batches if limit_us(each, "h100") < 150]
    usual = layers[:70] + [x.replace(trans_a=x.trans_a and not x.trans_b) for x in batches[:56]]
    usual += [each.replace(trans_b=False) for each in layers[70:80]]
    usual += [x.replace(m=x.n, n=x.k, k=64 * x.m, trans_a=True, trans_b=False) for x in layers[80:]]
    usual = [each for each in usual if each.flops < 4e11][:146]
    usual += [Problem(rng.randint(16, 64), *sides, "bf16", trans_b=True) for sides in SCORES]
    kinds = [(kind, size) for kind, count in RARE.items() for size in rng.sample(layers, count)]
    rare = [Problem.parse(f"{x.m}x{x.n}x{x.k // (1 + 7 * ('f64' in y))}:{y}") for y, x in kinds]
    rng.shuffle(usual)
    usual.sort(key=lambda each: not each.trans_b)
    return [*usual[:48], *rare, *usual[48:]]


def experts_problems():
    experts, layers = random_experts(48, seed=0), random_layers(60, seed=101)
    layers = [x.replace(k=round_up(x.k, 128)) for x in layers if x.flops < 8e11][:44]
    scaled = [*in_fp8(layers[:34], "block"), *in_fp8([*layers[34:], *experts[:8:2]], "channel")]
    return [*experts, *scaled]


def hopper_tiles(problem, card, rng):
    """Tiles that come to the same launches count as one."""
    ranked, distinct = rank(problem, card, "all"), {}
    other = [tile for tile in ranked[:12] if tile.family != "hopper"][:1]
    for tile in [tile for tile in ranked if tile.family == "hopper"][:70]:
        distinct.setdefault(plan_for(problem, tile, card), tile)
    best, rest = list(distinct.values())[:12], list(distinct.values())[12:]
    is_usual = problem.scales or (problem.dtype == "bf16" and not problem.beta)
    return other + (best + rng.sample(rest, min(8, len(rest))) if is_usual else best[:10])


def tiles(problem, card, rng, built):
    """Of the random ones, those that are `built` already come first: building takes longest."""
    table = perflib.predict(problem, card, top="all").sort_values("predicted_us")
    best = table.groupby(table.tile.str.partition(":")[0]).head(3).tile
    chosen = list(dict.fromkeys([*rank(problem, card, 12), *map(Tile.parse, best)]))
    others = [tile for tile in map(Tile.parse, table.tile[:150]) if tile not in chosen]
    rng.shuffle(others)
    others.sort(key=lambda tile: plan_for(problem, tile, card).program not in built)
    chosen = [*chosen, *others][:TILES]
    built.update(plan_for(problem, tile, card).program for tile in chosen)
    return chosen


def main():
    card, rng, built = perflib.load_hardware(sys.argv[1]), random.Random(7), set()
    if kind := sys.argv[2:]:
        shapes = hopper_problems(rng) if kind == ["hopper"] else experts_problems()
        pairs = [(x, tile) for x in shapes for tile in hopper_tiles(x, card, rng)]
    else:
        pairs = [(x, y) for x in list(problems(card, rng)) for y in tiles(x, card, rng, built)]
    rows = [{"problem": str(x), "family": x.family, "tile": str(tile)} for x, tile in pairs]
    built = {plan_for(*pair, card).program for pair in pairs}
    pd.DataFrame(rows).to_csv(sys.stdout, index=False)
    print(f"{len(rows)} rows, {len(built)} builds", file=sys.stderr)


if __name__ == "__main__":
    main()
