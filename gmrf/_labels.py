"""The names of a field's variables, and how ``at`` picks from them."""

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from gmrf._cached import cached_property
from gmrf._errors import listing, mismatch_hint, written
from gmrf._tables import as_pandas, by_label, is_count, is_pandas
from gmrf._types import At, Ints

# Tuples nested more deeply than this are stored flat, since pickles and files recurse on them.
_DEEPEST = 16


class Labels(Sequence[Any]):
    """An immutable sequence of distinct labels, equal to any list of the same ones.

    ``source`` is trusted: None for 0…n−1, an int64 or object array, or a picklable function that
    lists the labels when they are first needed. ``as_labels`` checks a user's.
    """

    def __init__(
        self, n: int, source: np.ndarray | Callable[[], Iterable[Any]] | None = None
    ) -> None:
        self._n, self._source = n, source

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._source, np.ndarray) and (flat := flattened(self)):
            return unflattened, (self._n, *flat)
        return Labels, (self._n, self._source)

    def __deepcopy__(self, memo: Any) -> "Labels":
        return self

    @property
    def is_default(self) -> bool:
        return self._source is None

    @cached_property
    def _array(self) -> np.ndarray:
        if self._source is None:
            return np.arange(self._n)
        return packed(self._source()) if callable(self._source) else self._source

    @cached_property
    def _position(self) -> dict[Hashable, int]:
        return dict(zip(self, range(self._n), strict=True))

    @cached_property
    def _by_date(self) -> dict[str, int]:
        """Dates, times and periods by their text. A day does not stand for one of its times."""
        dated = {i: label for i, label in enumerate(self) if hasattr(label, "strftime")}
        has_times = any(":" in written(label) for label in dated.values())
        return {str(label) if has_times else written(label): i for i, label in dated.items()}

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        order = np.argsort(self._array, kind="stable")
        return self._array[order], order

    def __len__(self) -> int:
        return self._n

    def __iter__(self) -> Iterator[Any]:
        return iter(range(self._n) if self.is_default else self._array.tolist())

    def __getitem__(self, index: Any) -> Any:
        item = self._array[index]
        if isinstance(item, np.ndarray):
            return item.tolist()
        return item.item() if isinstance(item, np.generic) else item

    def __contains__(self, label: Any) -> bool:
        return bool(self.find(packed([label]))[0] >= 0)

    def index(self, label: Any, start: int = 0, stop: int | None = None) -> int:
        """The position of one label."""
        position = int(self.positions([label])[0])
        if position not in range(self._n)[start:stop]:
            raise ValueError(f"{label!r} is not among those labels.")
        return position

    def __eq__(self, other: Any) -> bool:
        if other is self:
            return True
        if isinstance(other, str) or not (hasattr(other, "__len__") and hasattr(other, "__iter__")):
            return NotImplemented
        if len(other) != self._n:
            return False
        if not isinstance(other, Labels):
            return list(self) == list(other)
        if self.is_default and other.is_default:
            return True
        try:
            return np.array_equal(self._array, other._array)
        except RecursionError:
            ours, theirs = flattened(self), flattened(other)
            if ours is None or theirs is None:
                raise
            return np.array_equal(ours[0], theirs[0]) and ours[1] == theirs[1]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self._array, dtype=dtype)

    def tolist(self) -> list[Any]:
        return list(self)

    def to_index(self) -> Any:
        """A pandas index in which a tuple stays one label."""
        import pandas as pd

        if self.is_default:
            return pd.RangeIndex(self._n)
        return pd.Index(
            self.tolist() if self._array.dtype == object else np.array(self), tupleize_cols=False
        )

    def __repr__(self) -> str:
        return f"[{listing(self, most=12)}]"

    def take(self, positions: Ints) -> "Labels":
        """Those at distinct positions."""
        return Labels(
            len(positions),
            positions.astype(np.int64) if self.is_default else self._array[positions],
        )

    def replaced(self, names: Mapping[Any, Any]) -> np.ndarray:
        """These labels, with some under new names. The result is not checked."""
        array = self._array.astype(object)
        array[self.positions(list(names))] = np.fromiter(names.values(), object, len(names))
        return array

    def joined(self, other: "Labels") -> tuple["Labels", Ints]:
        """These labels followed by the other's new ones, and where all of the other's lie."""
        if other == self:
            return self, np.arange(self._n)
        where = self.find(other._array)
        new = np.flatnonzero(where < 0)
        where[new] = self._n + np.arange(len(new))
        return Labels(self._n + len(new), np.concatenate([self._array, other._array[new]])), where

    def find(self, wanted: np.ndarray) -> Ints:
        """The position of each label of an int64 or object array, or −1."""
        if wanted.dtype != object and self.is_default:
            return np.where((wanted >= 0) & (wanted < self._n), wanted, -1)
        if wanted.dtype != object and self._array.dtype != object and self._n:
            values, order = self._sorted
            nearest = np.searchsorted(values, wanted).clip(max=self._n - 1)
            return np.where(values[nearest] == wanted, order[nearest], -1)
        try:
            found = map(self._position.get, wanted.tolist(), repeat(-1))
            return np.fromiter(found, np.int64, len(wanted))
        except TypeError as error:
            raise TypeError(f"A label must be hashable, such as a tuple: {error}.") from None

    def positions(self, at: At, *, distinct: bool = False) -> Ints:
        """Where the labels of ``at`` lie: a list or array of them, just one, or a boolean mask."""
        if isinstance(at, slice):
            raise TypeError("at takes labels, not a slice. For a run of them, pass g.labels[a:b].")
        if isinstance(at, tuple) and any(isinstance(part, np.ndarray) for part in at):
            raise TypeError("at takes one array of labels, not a tuple of them as np.where gives.")
        if isinstance(at, np.ndarray) and at.dtype == bool and at.ndim > 1:  # a mask on a grid
            by_cell = at.size == self._n and isinstance(self[0], tuple)
            at = list(map(tuple, np.argwhere(at).tolist())) if by_cell else at.ravel()
        wanted = packed(as_list(at))
        if wanted.dtype == bool:
            if len(wanted) != self._n:
                raise ValueError(f"A boolean mask needs {self._n} values, not {len(wanted)}.")
            return np.flatnonzero(by_label(at, self, "at") if is_pandas(at) else wanted)
        found = self.find(wanted)
        if wanted.dtype == object and len(lost := np.flatnonzero(found < 0)):
            texts = (x if isinstance(x, str) else written(x, lambda _: "") for x in wanted[lost])
            found[lost] = [self._by_date.get(text, -1) for text in texts]
        if found.min(initial=0) < 0:
            raise ValueError(
                f"No variable is labelled {listing(wanted[found < 0])}. "
                f"The labels are {listing(self)}.{mismatch_hint(wanted[found < 0].tolist(), self)}"
                + " A tuple is one label: for several, pass a list."
                * isinstance(at, tuple)
            )
        if distinct and len(twice := _repeated(found)):
            raise ValueError(f"Each label may appear once, but {listing(self[twice])} repeats.")
        return found


class _Postfix(tuple[Any, ...]):
    """Labels to list, in postfix order: plain ones, and (function, count) to join the last few."""

    def __call__(self) -> Iterable[Any]:
        done: list[Any] = []
        for step in self:
            if isinstance(step, Labels):
                done.append(step)
            else:
                function, count = step
                done[-count:] = [list(function(*done[-count:]))]
        return done[0]


def combined(n: int, function: Callable[..., Iterable[Any]], *parts: Labels) -> Labels:
    """``function(*parts)``, listed when first needed. Combinations nest without recursion."""
    steps: list[Any] = []
    for part in parts:
        if not isinstance(part._source, _Postfix):
            steps.append(part)
        elif "_array" in vars(part):
            steps.append(Labels(len(part), part._array))
        else:
            steps += part._source
    return Labels(n, _Postfix([*steps, (function, len(parts))]))


def flattened(labels: Labels) -> tuple[Ints, list[Any]] | None:
    """Deeply nested labels, level by level: each item's length, or −1 for a leaf; and the leaves.

    None for labels that are not so deep.
    """
    items = labels.tolist() if labels._array.dtype == object else []
    with contextlib.suppress(TypeError):
        "".join(items)  # all are text, which this tells several times faster than their types
        return None
    levels = []
    while tuple in set(map(type, items)):
        levels.append(items)
        items = list(chain.from_iterable(item for item in items if type(item) is tuple))
    if len(levels) <= _DEEPEST:
        return None
    items = list(chain(*levels, items))
    lengths = np.array([len(item) if type(item) is tuple else -1 for item in items])
    return lengths, [item for item in items if type(item) is not tuple]


def unflattened(n: int, lengths: Ints, leaves: Sequence[Any]) -> Labels:
    """The inverse of ``flattened``."""
    # Read backwards, an item's parts are the oldest that no other has taken.
    waiting: deque[Any] = deque()
    remaining = list(leaves)
    for length in reversed(lengths.tolist()):
        item = remaining.pop() if length < 0 else tuple(waiting.pop() for _ in range(length))[::-1]
        waiting.appendleft(item)
    return Labels(n, np.fromiter(waiting, object, n))


def as_list(labels: Any) -> Any:
    """Several labels as they are, and a single one in a list. A tuple is a single one."""
    if isinstance(labels, np.ndarray):
        return np.atleast_1d(labels)
    single = isinstance(labels, str | bytes | tuple) or not np.iterable(labels)
    return [labels] if single else labels


def as_labels(labels: Any, n: int | None = None) -> Labels:
    """Check the user's labels: distinct, hashable, and ``n`` of them if that is given."""
    if labels is None and n is not None:
        return Labels(n)
    if isinstance(labels, range) and labels == range(len(labels)):
        labels = Labels(len(labels))
    if not isinstance(labels, Labels):
        if isinstance(labels, str | bytes) or not np.iterable(labels):
            raise TypeError(f"labels must be a list with one label a variable, not {labels!r}.")
        labels = _checked(packed(labels))
    if n is not None and len(labels) != n:
        raise ValueError(f"There are {n} variables, but {len(labels)} labels.")
    return labels


def _checked(array: np.ndarray) -> Labels:
    if array.dtype == bool:
        raise TypeError("Labels cannot be booleans, which `at` reads as a mask.")
    if is_count(array):
        return Labels(len(array))
    labels = Labels(len(array), array)
    if array.dtype != object:
        twice = _repeated(array)
    else:
        try:
            missing = bool((array != array).any())
        except TypeError:  # pandas' NA refuses to say
            missing = True
        if missing:
            raise ValueError("A label is missing (NaN). Give every variable a name.")
        try:
            distinct = len(labels._position) == len(array)
        except TypeError as error:
            raise TypeError(f"A label must be hashable, such as a tuple: {error}.") from None
        twice = array[:0] if distinct else array[_repeated(labels.find(array))]
    if len(twice):
        raise ValueError(f"Labels must be distinct, but {listing(twice)} repeats.")
    return labels


def _repeated(values: Ints) -> Ints:
    ordered = np.sort(values)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def packed(items: Any) -> np.ndarray:
    """A new 1-D array: of int64 or bool if every item is one, and of Python objects otherwise."""
    if isinstance(items, Labels):
        return items._array
    if isinstance(items, range):
        return np.arange(items.start, items.stop, items.step, dtype=np.int64)
    items = as_pandas(items)
    if getattr(items, "ndim", 1) != 1:
        raise ValueError(f"Labels must be in a 1-D list or array, not one of shape {items.shape}.")
    dtype = None if isinstance(items, np.ma.MaskedArray) else getattr(items, "dtype", None)
    if isinstance(dtype, np.dtype) and (
        dtype.kind in "bi" or dtype.name in ("uint8", "uint16", "uint32")
    ):
        return np.array(items, dtype=bool if dtype.kind == "b" else np.int64)
    if isinstance(items, np.ndarray) and items.dtype.kind in "mM":
        import pandas as pd

        items = pd.Index(items)  # NumPy's tolist() would turn nanoseconds into integers
    values = items.tolist() if hasattr(items, "tolist") else list(items)
    kinds = set(map(type, values))
    if kinds and kinds <= {bool, np.bool_}:
        return np.array(values, dtype=bool)
    if all(kind is int or issubclass(kind, np.integer) for kind in kinds):
        with contextlib.suppress(OverflowError):
            return np.array(values, dtype=np.int64)
    return np.fromiter(values, object, len(values))
