"""How rows are shared among the groups of a grouped problem, such as tokens among experts."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

from perflib.errors import InputError
from perflib.limits import MAX_GROUPS
from perflib.problem.operand import ceil_div

Groups = tuple[int, ...]
MAX_SKEW = 64
_SPELLED_SKEWS = (0, 1, 0.5, 2, 1.5, 0.25, 0.75, 1.25, *(tenths / 10 for tenths in range(1, 20)))
_SLACK = 1e-9  # so that a share which is a whole number is one on every machine


def check_count(groups: int) -> None:
    if not 1 <= groups <= MAX_GROUPS:
        raise InputError(f"there are {groups} groups, and there can be 1 to {MAX_GROUPS}")


def even(experts: int, rows: int) -> Groups:
    """As nearly as can be: the first few have one row more."""
    check_count(experts)
    each, rest = divmod(rows, experts)
    return (each + 1,) * rest + (each,) * (experts - rest)


def skewed(experts: int, rows: int, skew: float | None) -> Groups:
    """Expert i gets rows in proportion to (i + 1)^−skew, rounded down, and the first the rest.
    With no skew given, the shares are even."""
    if skew is None:
        return even(experts, rows)
    check_count(experts)
    if not 0 <= skew <= MAX_SKEW:
        raise InputError(f"skew must be from 0 to {MAX_SKEW}, not {skew}")
    weights = [place**-skew for place in range(1, experts + 1)]
    share = rows / math.fsum(weights)
    others = [math.floor(share * weight + _SLACK) for weight in weights[1:]]
    return (rows - sum(others), *others)


@functools.lru_cache(maxsize=1024)
def skew_of(groups: Groups) -> float | None:
    """A round skew that gives exactly these groups, if there is one."""
    if any(before < after for before, after in itertools.pairwise(groups)):
        return None
    return next((x for x in _SPELLED_SKEWS if skewed(len(groups), sum(groups), x) == groups), None)


def typical(groups: int, rows: int) -> Groups:
    """What is assumed of a routing that cannot be seen: from 1.5 times the mean down to half."""
    check_count(groups)
    return _between(rows * i * (3 * groups - i) // (2 * groups**2) for i in range(groups + 1))


def resized(groups: Groups, rows: int) -> Groups:
    """The same shares of another number of rows."""
    total = sum(groups)
    return _between(ceil_div(rows * x, total) for x in itertools.accumulate(groups, initial=0))


def busy(groups: Groups) -> Iterator[tuple[int, int, int]]:
    """Each group that has rows: its number, and where its rows start and end."""
    spans = enumerate(itertools.pairwise(itertools.accumulate(groups, initial=0)))
    return ((group, start, end) for group, (start, end) in spans if start < end)


def _between(ends: Iterable[int]) -> Groups:
    return tuple(end - start for start, end in itertools.pairwise(ends))
