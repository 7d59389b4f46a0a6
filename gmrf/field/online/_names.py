"""Labels that come and go, each at a constant cost."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from gmrf._labels import Labels, as_labels, as_list, packed
from gmrf._types import At, Ints

# Labels of these types are hashable, and neither booleans nor NaN.
_PLAIN = {int, str, np.int64, np.str_}
_BOOLEAN = (bool, np.bool_)


class Names:
    """The labels in order, and the number of each one's variable in the factor."""

    def __init__(self, labels: Labels) -> None:
        self.numbers: dict[Hashable, int] = dict(zip(labels, range(len(labels)), strict=True))
        self._labels: Labels | None = labels

    def labels(self) -> Labels:
        if self._labels is None:
            self._labels = as_labels(list(self.numbers))
        return self._labels

    def find(self, at: At) -> tuple[list[Any], Ints]:
        """The labels that ``at`` picks, as ``GMRF`` reads it, and their numbers."""
        numbers = self.numbers
        if at is None:
            return list(numbers), np.fromiter(numbers.values(), np.int64, len(numbers))
        at = list(at) if type(at) is not list and isinstance(at, Iterator) else at
        try:
            wanted = at if type(at) is list else packed(as_list(at)).tolist()
            if not (wanted and isinstance(wanted[0], _BOOLEAN)):
                return wanted, np.array([numbers[label] for label in wanted], np.int64)
        except (KeyError, TypeError, ValueError):
            pass
        # A mask, or a mistake: either needs all the labels.
        positions = self.labels().positions(at)
        return self.labels()[positions], self.find(None)[1][positions]

    def checked(self, labels: Any) -> list[Any]:
        """New labels, as a list."""
        new = labels if type(labels) is list else as_list(labels)
        if type(new) is not list or not _are_plain(new):
            new = as_labels(new).tolist()
        if not self.numbers.keys().isdisjoint(new):
            old = next(label for label in new if label in self.numbers)
            raise ValueError(f"The field already has a variable {old!r}.")
        return new

    def add(self, labels: list[Any], numbers: list[int]) -> None:
        self._labels = None
        self.numbers.update(zip(labels, numbers, strict=True))

    def drop(self, labels: list[Any]) -> None:
        self._labels = None
        for label in labels:
            del self.numbers[label]


def _are_plain(labels: list[Any]) -> bool:
    """Whether ``as_labels`` would pass them, for a tenth of its time."""
    kinds = set(map(type, labels))
    try:
        return kinds - {tuple} <= _PLAIN and len(set(labels)) == len(labels)
    except TypeError:
        return False
