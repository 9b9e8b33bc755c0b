"""From a workload to the rows that a sweep will fill in: which contenders, with what prediction."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perflib.errors import InputError, PerflibError
from perflib.hardware import Hardware
from perflib.kernels import Tile, completions, families
from perflib.kernels.vendor import TUNED
from perflib.measure.driver.jobs import Job
from perflib.measure.driver.rows import Columns, Row
from perflib.measure.driver.settings import Settings
from perflib.measure.worker.protocol import OURS, Contender
from perflib.model import limit_us, predict, rank
from perflib.model.limit import is_warm
from perflib.model.remedies import resized
from perflib.model.variants import best_variant
from perflib.problem import Problem


def plan(
    jobs: Sequence[Job], hardware: Hardware, baseline: str, settings: Settings
) -> list[list[Row]]:
    """Each job's rows: the baseline, our tiles, then the users'."""
    ranked = _ranked(
        [job.problem for job in jobs if _wants_ranking(job, settings)], hardware, settings
    )
    problems = [job.problem for job in jobs] * settings.winners
    baselines = _baselines(problems, Contender(baseline), hardware, settings.cache)
    plans = []
    for place, job in enumerate(jobs):
        rows = [*ranked.get(job.problem, ()), *_given(job, hardware, settings)]
        if settings.tuned and baseline in TUNED:
            tuned = Contender(TUNED[baseline])
            rows.append(unpredicted_row(job.problem, tuned, hardware, settings.cache))
        plans.append(list({row.key: row for row in baselines[place : place + 1] + rows}.values()))
    return plans


def check_tiles(jobs: Sequence[Job], tiles: Sequence[Tile], hardware: Hardware) -> None:
    """Refuse the caller's tiles if not one of them can run any problem that would use them."""
    errors: list[PerflibError] = []
    for job, tile in itertools.product((job for job in jobs if "" in job.tiles), tiles):
        try:
            completions(tile, job.problem, hardware)
            return
        except PerflibError as error:
            errors = errors or [error]
    if errors:
        raise errors[0]


def unpredicted_row(problem: Problem, contender: Contender, hardware: Hardware, cache: str) -> Row:
    """A row with no prediction but the limit."""
    columns = {"hardware": hardware.name, "rank": 0, "bound": "", "constants": ""}
    with contextlib.suppress(InputError):  # the machine has no instruction for the type
        columns["limit_us"] = limit_us(problem, hardware, cache)
    return Row(problem, contender, {**columns, "calibrated": False})


def _baselines(
    problems: Sequence[Problem], baseline: Contender, hardware: Hardware, cache: str
) -> list[Row]:
    """The library's rows. The model is asked for many at once, and for fewer if it refuses."""
    if not problems:
        return []
    try:
        table = predict(problems, hardware, cache=cache, kernel="vendor").assign(rank=0)
        loops = [_looped(x, hardware, cache) if x.groups else None for x in problems]
    except PerflibError:
        if len(problems) == 1:
            return [unpredicted_row(problems[0], baseline, hardware, cache)]
        return [row for one in problems for row in _baselines([one], baseline, hardware, cache)]
    each = zip(problems, table.to_dict("records"), loops, strict=True)
    return [Row(x, baseline, prediction, as_a_loop=loop) for x, prediction, loop in each]


def _looped(problem: Problem, hardware: Hardware, cache: str) -> Columns:
    """The prediction for a loop over the groups: the calls' sum."""
    calls = [resized(problem, groups=(), m=rows) for rows in problem.groups if rows]
    table = predict(calls, hardware, cache=cache, kernel="vendor")
    sums = table.filter(like="_us").sum()
    return {
        **table.loc[table.predicted_us.idxmax()],
        **sums,
        "predicted_tflops": problem.flops / sums["predicted_us"] / 1e6,
        "limit_us": limit_us(problem, hardware, cache),
        "rank": 0,
    }


def _wants_ranking(job: Job, settings: Settings) -> bool:
    return "" in job.tiles and not settings.tiles and settings.top != 0


def _ranked(
    problems: Sequence[Problem], hardware: Hardware, settings: Settings
) -> dict[Problem, list[Row]]:
    """The model's picks, by problem. It is asked for many at once, and for fewer if it refuses."""
    if not problems:
        return {}
    try:
        if not families(hardware):  # `predict` would stand the library in for them
            rank(problems[0], hardware)
        table = predict(problems, hardware, settings.top, cache=settings.cache)
    except PerflibError as error:
        if len(problems) == 1:
            return {problems[0]: [_refused(problems[0], Tile(), error, hardware, settings)]}
        halves = problems[: len(problems) // 2], problems[len(problems) // 2 :]
        return _ranked(halves[0], hardware, settings) | _ranked(halves[1], hardware, settings)
    by_line, picks = {str(problem): problem for problem in problems}, defaultdict(list)
    for columns in table.to_dict("records"):
        problem = by_line[columns["problem"]]
        picks[problem].append(Row(problem, Contender(OURS, Tile.parse(columns["tile"])), columns))
    return picks


def _given(job: Job, hardware: Hardware, settings: Settings) -> list[Row]:
    """The tiles that the workload or the caller names, and those of the users' kernels."""
    named: list[str | Tile] = [tile for tile in job.tiles if tile]
    contenders, refused = [], []
    for tile in map(Tile.parse, named + list(settings.tiles) * ("" in job.tiles)):
        try:
            whole = best_variant(tile, job.problem, hardware, is_warm(settings.cache))
            contenders.append(Contender(OURS, whole))
        except PerflibError as error:
            refused.append(_refused(job.problem, tile, error, hardware, settings))
    planned = _predicted(job.problem, contenders, hardware, settings) + refused
    for name, kernel in settings.kernels.items():
        contenders = [Contender(name, tile) for tile in kernel.tiles]
        planned += _predicted(job.problem, contenders, hardware, settings)
    return planned


def _predicted(
    problem: Problem, contenders: Sequence[Contender], hardware: Hardware, settings: Settings
) -> list[Row]:
    if not contenders:
        return []
    standing = [replace(problem, tile=str(each.tile)) for each in contenders]
    try:
        table = predict(standing, hardware, cache=settings.cache)
    except PerflibError:  # a user's kernel may run what the model cannot see
        return [unpredicted_row(problem, each, hardware, settings.cache) for each in contenders]
    pairs = zip(contenders, table.to_dict("records"), strict=True)
    return [Row(problem, contender, columns) for contender, columns in pairs]


def _refused(
    problem: Problem, tile: Tile, error: PerflibError, hardware: Hardware, settings: Settings
) -> Row:
    row = unpredicted_row(problem, Contender(OURS, tile), hardware, settings.cache)
    return replace(row, refusal=str(error))
