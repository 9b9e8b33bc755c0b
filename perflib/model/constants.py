"""Which equations describe a machine, and which constants they take for a kernel family."""

import functools
import importlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import ModuleType

from perflib.errors import InputError, unknown
from perflib.hardware import Fit, Hardware, instruction_set
from perflib.hardware.instruction import top_rates
from perflib.kernels import families, vendor
from perflib.kernels.cpu import blocked
from perflib.kernels.gpu import foreign, hopper
from perflib.kernels.vendor import is_vendors, library_of
from perflib.paths import bundled
from perflib.problem import Problem

BAND = ("band_low", "band_high")  # measured over predicted, at the 5th and the 95th percentile
DEFAULT = "default"
_GUESSED_BAND = (0.6, 2.0)
_VENDOR_BAND = (0.7, 1.65)  # of the library's timings on cards that were left out of the fit
_INHERITED_WIDENING = 1.08

# Perflib 0.1 fitted the card's figures with each family. A fit that holds any keeps them, under
# today's names, and takes the constants that have come since at the values that were built in.
_OLD_FIGURES = {
    "latency_us": ("dram_latency_us", "l2_latency_us"),
    "dram_efficiency": ("dram_efficiency", "dram_write_efficiency"),
    **{name: (name,) for name in ("launch_us", "throttle", "l3_speedup")},
    **{f"{x}_bytes_per_cycle": (f"{x}_bytes_per_cycle",) for x in ("lds", "load", "store", "l2")},
}
_AS_THEN = {
    **dict.fromkeys(("start_cycles", "call_us", "heating", "scatter_cost", "pitch_cost"), 0.0),
    **dict.fromkeys(("idle_cost", "spill_cost", "wait_cycles"), 0.0),
    **dict.fromkeys(("multicast_cost", "scattered_cost"), 0.0),
    **dict.fromkeys(("power_share", "lds_passes", "l2_share", "store_share"), 1.0),
    **{"cluster_issues": 700, "loose_store_issues": 4},
    **{"spill_issues": 8, "amd_spill_issues": 256, "division_cost": 0.25},
}
_LENT_BY_OLD_FOREIGN = (
    *("launch_us", "math_efficiency", "throttle"),
    *("l2_bytes_per_cycle", "l3_speedup", "dram_efficiency"),
)


@dataclass(frozen=True)
class FamilyConstants:
    """The card's figures and the constants in force for one family on one machine."""

    values: Mapping[str, float]
    origin: str  # the fit that they come from, or `DEFAULT`
    calibrated: bool  # whether that fit was to this very family, on this very card
    band: tuple[float, float]


@functools.lru_cache(maxsize=256)
def equations(hardware: Hardware) -> ModuleType:
    """`gpu` or `cpu`: a module with `FIGURES`, `CONSTANTS` and `parts`."""
    return importlib.import_module(f"perflib.model.{hardware.kind}")


def figures(hardware: Hardware, family: str) -> dict[str, float]:
    """The card's figures, as the equations take them."""
    values = {name: getattr(hardware, name) for name in equations(hardware).FIGURES}
    if hardware.kind == "cpu":
        return values
    if _is_ours(family, hardware):
        values["launch_us"] = hardware.early_launch_us
    if hardware.origins.get("throttle") in ("architecture", "inherited"):
        values["throttle"] *= _share_of_full_rate(hardware) ** 2
    return values


def defaults(hardware: Hardware, family: str) -> dict[str, float]:
    """A family's constants on a machine where it was never timed."""
    usual = {name: each.default for name, each in equations(hardware).CONSTANTS.items()}
    known = _shipped_defaults()[hardware.kind]
    return usual | known.get(design_of(hardware, family), {})


def design_of(hardware: Hardware, family: str) -> str:
    """The name of a family's defaults. A library's kernels differ with the generation."""
    if is_vendors(family) and hardware.kind == "gpu":
        return library_of(hardware).kernels[family].name
    return family if is_vendors(family) or _is_ours(family, hardware) else foreign.NAME


@functools.lru_cache(maxsize=256)
def calibration(hardware: Hardware, family: str, dtype: str = "") -> FamilyConstants:
    """The family's own fit, for this type if it has one apart; else a like one's; else defaults."""
    own = (f"{family}.{dtype}", family)
    names = (*own, *_lenders(hardware, family))
    origin = next((name for name in names if name in hardware.fitted), DEFAULT)
    fit = hardware.fitted[origin] if origin != DEFAULT else Fit({})
    fitted = dict(fit.constants)
    unfitted_band = _VENDOR_BAND if is_vendors(family) and hardware.kind == "gpu" else _GUESSED_BAND
    low, high = (fitted.pop(*pair) for pair in zip(BAND, unfitted_band, strict=True))
    _check(fitted, origin, hardware)
    if origin not in own and hardware.kind == "gpu" and _is_ours(family, hardware):
        fitted = {name: value for name, value in fitted.items() if name in _LENT_BY_OLD_FOREIGN}
    if holds_figures(fit, hardware):
        renamed = {new: v for name, v in fitted.items() for new in _OLD_FIGURES.get(name, (name,))}
        fitted = _AS_THEN | renamed
    calibrated = origin in own and not fit.inherited
    band = (low, high) if calibrated else unfitted_band
    if not calibrated and is_vendors(family) and vendor.is_vendors(origin):
        band = (low / _INHERITED_WIDENING, high * _INHERITED_WIDENING)
    values = figures(hardware, family) | defaults(hardware, family) | fitted
    return FamilyConstants(values, origin, calibrated, band)


def calibration_for(hardware: Hardware, family: str, like: Problem) -> FamilyConstants:
    """A fit's constants also serve groups and most f32 scales. But only `hopper`'s defaults were
    fitted to those, so another family's band is not theirs."""
    fitted = calibration(hardware, family, like.dtype)
    is_rare = like.groups or {like.scaling_a, like.scaling_b} & {"channel", "block"}
    if is_rare and family != hopper.NAME:
        return replace(fitted, calibrated=False, band=_GUESSED_BAND)
    return fitted


def holds_figures(fit: Fit, hardware: Hardware) -> bool:
    """Whether a fit is of the old kind, with its own values for the card's figures."""
    return hardware.kind == "gpu" and not _OLD_FIGURES.keys().isdisjoint(fit.constants)


def _is_ours(family: str, hardware: Hardware) -> bool:
    return any(family == ours.NAME for ours in families(hardware))


def _lenders(hardware: Hardware, family: str) -> tuple[str, ...]:
    """Whose fit a family takes for want of its own."""
    if hardware.kind == "cpu":
        return (foreign.NAME, *[blocked.NAME] * is_vendors(family))
    if is_vendors(family):
        return (vendor.NAME,) * (design_of(hardware, family) == design_of(hardware, vendor.NAME))
    is_old = holds_figures(hardware.fitted.get(foreign.NAME, Fit({})), hardware)
    return (foreign.NAME,) * (is_old or not _is_ours(family, hardware))


def _share_of_full_rate(hardware: Hardware) -> float:
    """A part whose matrix cores are held back, such as a GeForce or an H20, draws less power."""
    full = top_rates(instruction_set(hardware.architecture)).get("f16")
    return min(top_rates(hardware.instructions).get("f16", 0) / full, 1) if full else 1


@functools.cache
def _shipped_defaults() -> dict[str, dict[str, dict[str, float]]]:
    folder = bundled("data") / "model"
    return {
        kind: tomllib.loads((folder / f"{kind}.toml").read_text(encoding="utf-8"))
        for kind in ("gpu", "cpu")
    }


def _check(fitted: Mapping[str, float], origin: str, hardware: Hardware) -> None:
    bounds = {name: (each.low, each.high) for name, each in equations(hardware).CONSTANTS.items()}
    if hardware.kind == "gpu":
        bounds |= dict.fromkeys(_OLD_FIGURES, (0.001, 1024))
    for name, value in fitted.items():
        if name not in bounds:
            raise unknown(f"constant in {hardware.name}'s fit of {origin},", name, bounds)
        if not bounds[name][0] <= value <= bounds[name][1]:
            raise InputError(
                f"{name} in {hardware.name}'s fit of {origin} is {value}, and must be between "
                f"{bounds[name][0]} and {bounds[name][1]}"
            )
