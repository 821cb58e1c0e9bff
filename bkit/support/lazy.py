"""Results kept in memory, without a lock for threads to queue at."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")


class lazy(Generic[T]):
    """functools.cached_property without Python 3.11's lock, which all instances share."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))


class Recent(Generic[T]):
    """Each living owner's latest result, as far as they fit in `room` bytes, and always one."""

    def __init__(self, room: float = 3e8) -> None:
        self.room, self.kept = room, WeakKeyDictionary[Any, tuple[Any, T]]()

    def get(self, owner: Any, key: Any, size: int, compute: Callable[[], T]) -> T:
        """`key` is all else that decides the result, and `size` its bytes."""
        if (found := self.kept.pop(owner, None)) is None or found[0] != key:
            found = None  # frees it, before another is made
            if (len(self.kept) + 1) * size > self.room:
                self.kept.clear()
            found = key, compute()
        self.kept[owner] = found
        return found[1]
