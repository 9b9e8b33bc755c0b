"""What the GPU's equations take for one problem, as plain numbers, for `derivation` to work on."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from perflib.errors import InputError
from perflib.hardware import Hardware
from perflib.model import gpu, rank
from perflib.model.constants import calibration
from perflib.model.pairs import groups
from perflib.model.traffic import dram_us, waste_of
from perflib.problem import Problem


def model_inputs(problem: Problem, card: Hardware) -> tuple[SimpleNamespace, SimpleNamespace]:
    """The counts of the model's first pick, with cold caches; and the figures and constants."""
    if card.kind != "gpu" or any(problem.view):
        raise InputError("the derivation is of one launch on a GPU: give a card, and no view")
    (group,) = groups([problem], rank(problem, card, 1, "cold"), card, False)
    c = calibration(card, group.kernel, problem.dtype).values
    panel, job = group.work.panel, group.work.demand
    waste, issues = waste_of(panel, job), gpu.issues_of(job, card, c)
    grid = gpu.fill(job, card, c)
    memory_us = dram_us(panel, job, card, c, 1, grid.resident, waste)
    memory_us = memory_us * gpu.dram_slowing(job, card, c, grid)
    counts: dict[str, Any] = vars(job) | {
        "issues_per_step": issues.per_step,
        "issues_per_job": issues.per_job,
        "unused_load_share": waste.requested,
        "misaligned_share": waste.misaligned,
        "unused_store_share": waste.written,
        "handover_cycles": gpu.handover_cycles(panel, job, c, card.ghz * 1e3),
        "dram_bytes": memory_us * card.memory_gb_s * 1e3 * c["dram_efficiency"],
    }
    numbers = {name: float(np.ravel(value)[0]) for name, value in counts.items()}
    return SimpleNamespace(**numbers), SimpleNamespace(**c)
