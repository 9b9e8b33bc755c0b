"""The timings that the model is fitted to and scored on. Published ones need PERFLIB_TEST_DATA."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import perflib
from perflib.paths import bundled

OURS = Path(__file__).parent / "timings"
RECORDED = bundled("data") / "recorded"
AMD, NVIDIA = (
    Path(os.environ.get("PERFLIB_TEST_DATA", "")) / f"{x}_timings" for x in ("amd", "nvidia")
)
RADEON = str(OURS / "radeon8060s.toml")
PYTORCH_US = 15  # what events around one call of torch.bmm add to it

_AITER = "ROCm/aiter (MIT, Advanced Micro Devices)"
_CONFIGURATOR = "bf16 layers from ai-dynamo/aiconfigurator (Apache-2.0, NVIDIA)"
_NEUSIGHT = (
    "torch.bmm in f32, less PyTorch's own time, from sitar-lab/NeuSight (MIT, Georgia Institute of "
    "Technology and Microsoft Corporation)"
)


class Source(NamedTuple):
    path: Path
    card: str
    credit: str
    copies: int = 0  # of the operands, that its timer took turns with; 0 for cold ones
    host_us: float = 0  # that its timer adds to every call

    @property
    def name(self) -> str:
        return self.path.name.partition(".")[0]

    def table(self) -> pd.DataFrame:
        """Its rows with their cache state, and times without the timer's own."""
        if self.path.is_dir():
            rows = perflib.load_results(self.path).query("kernel == 'perflib' and status == 'ok'")
            return rows[["problem", "tile", "cache", "time_us"]]
        table = pd.read_csv(self.path).assign(source=self.name, cache="cold", host_us=self.host_us)
        if self.copies:
            in_bytes, out_bytes = (table[x].map(_BYTES) for x in ("dtype", "out_dtype"))
            inputs = (table.m + table.n) * table.k * in_bytes
            held = table.batch * (self.copies * inputs + table.m * table.n * out_bytes)
            fits = (held <= perflib.load_hardware(self.card).last_cache_bytes) | (self.copies == 1)
            table["cache"] = np.where(fits, "warm", "cold")
        return table.assign(time_us=table.time_us - self.host_us)


_BYTES = {"f32": 4, "f16": 2, "bf16": 2}

LIBRARIES = [
    Source(OURS / "h100_cublas.csv.gz", "h100", "cuBLAS 13.1, timed by this project"),
    Source(OURS / "h100_cublas_more.csv.gz", "h100", "cuBLAS 13.1, timed by this project"),
    Source(NVIDIA / "a100_bf16_gemm_aiconfigurator.csv", "a100", _CONFIGURATOR, 6),
    Source(NVIDIA / "b200_bf16_gemm_aiconfigurator.csv", "b200", _CONFIGURATOR, 6),
    Source(NVIDIA / "l40s_bf16_gemm_aiconfigurator.csv", "l40s", _CONFIGURATOR, 6),
    Source(NVIDIA / "l4_f32_bmm_neusight.csv", "l4", _NEUSIGHT, 1, PYTORCH_US),
    Source(
        *(NVIDIA / "rtx4090_bf16_gemm_llmservingsim.csv", "rtx4090"),
        "bf16 layers from casys-kaist/LLMServingSim (MIT, CASYS Lab at KAIST)",
    ),
    Source(
        *(AMD / "mi250_gemm_emugemm.csv", "mi210"),
        "rocBLAS's best solutions on one die of an MI250, from Mazukiri/emugemm-cdna (MIT)",
        copies=4,
    ),
    Source(AMD / "mi210_f32_bmm_neusight.csv", "mi210", _NEUSIGHT, 1, PYTORCH_US),
    Source(
        *(AMD / "mi300x_pytorch_tracelens.csv", "mi300x"),
        "PyTorch traces from AMD-AGI/TraceLens (MIT, Advanced Micro Devices)",
    ),
    Source(OURS / "mi300x_skinny.csv", "mi300x", "Two published timings of a wide layer's decode"),
    Source(AMD / "mi300x_bf16_bmm_aiter.csv", "mi300x", f"Batched bf16 from {_AITER}"),
    Source(AMD / "mi355x_bf16_gemm_aiter.csv", "mi355x", f"Tuned bf16 from {_AITER}"),
    Source(
        *(AMD / "radeon8060s_tunableop.csv", RADEON),
        "TunableOp's results from thesteve0/conference-reader (Apache-2.0)",
        copies=1,
    ),
]
# The families of h100_cublas_more that no fit sees.
NEVER_FITTED = ("linear", "batched", "bias", "c", "pitch", "shared")

PERFLIBS = [
    Source(RECORDED / "h100-wide", "h100", "perflib's own sweep of one H100"),
    Source(RECORDED / "h100-random", "h100", "perflib's own sweep of one H100"),
    Source(OURS / "h100_layers.csv", "h100", "perflib's own sweep of one H100"),
    Source(OURS / "h100_hopper.csv.gz", "h100", "perflib's own sweep of one H100"),
    Source(OURS / "h100_experts.csv.gz", "h100", "perflib's own sweep of one H100"),
]
_NAMED = {source.name: source for source in LIBRARIES}
_BLOCK_SCALED = f"Block-scaled f8 from {_AITER}"
# Timings that name their tiles, by the fit that they ship as.
TILED = {
    "foreign": [
        Source(
            OURS / "h100_triton_tiles.csv", "h100", "A plain Triton kernel, timed by this project"
        ),
        *(_NAMED[name] for name in ("mi210_f32_bmm_neusight", "mi300x_pytorch_tracelens")),
        *(_NAMED[name] for name in ("mi300x_bf16_bmm_aiter", "mi355x_bf16_gemm_aiter")),
    ],
    "foreign.f8e4m3fnuz": [Source(AMD / "mi300x_f8_gemm_aiter.csv", "mi300x", _BLOCK_SCALED)],
    "foreign.f8e4m3": [Source(AMD / "mi355x_f8_gemm_aiter.csv", "mi355x", _BLOCK_SCALED)],
}


def present(sources: list[Source]) -> list[Source]:
    for source in sources:
        if not source.path.exists():
            print(f"left out, for want of the file: {source.path}", file=sys.stderr)
    return [source for source in sources if source.path.exists()]
