"""`functools.cached_property` without its lock, which on Python 3.11 all instances share.

With it, a large review on a thread would stall every other review.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class lazy(Generic[_T]):
    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> _T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
