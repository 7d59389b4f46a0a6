"""Labels as arrays of numbers.

A *column* is a list of values. Integers, floats and texts are arrays as they stand; tuples, mixed
values and the types of ``_label_types`` are taken apart into further columns.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gmrf._labels import Labels, as_labels, flattened, unflattened
from gmrf._memory import require_memory
from gmrf.storage._label_types import COMPOSITES, kind_of
from gmrf.storage._record import Description, Record

_CONTAINERS = {"tuple": tuple, "frozenset": frozenset}
_KINDS = ("int", "float", "str", "mixed", *_CONTAINERS, *COMPOSITES)
_DEEPEST = 64
_DEEPEST_FLAT = 10_000  # Python hashes a tuple by recursion in C, without a check of the stack
_BYTES_A_VALUE = 200


class _TooDeepError(ValueError):
    """Labels nest more deeply than columns may."""


def describe_labels(labels: Labels) -> Description | None:
    if labels.is_default:
        return None
    array = np.asarray(labels)
    return describe_column(array.tolist()) if array.dtype == object else _integers(array)


def restore_labels(record: Record, key: str, n: int) -> Labels:
    if record.get(key) is None:
        return Labels(n)
    values = restore_column(record.record(key), n, depth=0)
    if getattr(values, "is_unique", False) and not values.hasnans:
        return Labels(n, values.tolist)  # an object for each date is made when first needed
    return as_labels(values, n)


def describe_variables(labels: Labels) -> Description:
    """A Gaussian's labels. Deeply nested ones are stored flat, with their leaves as one label."""
    try:
        return {"labels": describe_labels(labels)}
    except _TooDeepError:
        if (flat := flattened(labels)) is None:
            raise
    leaves = as_labels([tuple(flat[1])])
    return {"nested_labels": {"lengths": flat[0], "leaves": describe_labels(leaves)}}


def restore_variables(record: Record, n: int) -> Labels:
    if (nested := record.optional(record.record, "nested_labels")) is None:
        return restore_labels(record, "labels", n)
    lengths, leaves = nested.integers("lengths"), restore_labels(nested, "leaves", 1)[0]
    ends = n + np.cumsum(np.maximum(lengths, 0))  # of each item's parts
    whole = len(ends) >= max(n, 1) and ends[-1] == len(ends) and lengths.max() < len(ends)
    whole = whole and (ends[:-1] > np.arange(1, len(ends))).all()
    fits = type(leaves) is tuple and len(leaves) == np.count_nonzero(lengths < 0)
    nested.require(whole and fits, "lengths", f"describe {n} labels with those leaves")
    depth, end = 0, n
    while end < len(ends):
        depth, end = depth + 1, ends[end - 1]
    nested.require(depth <= _DEEPEST_FLAT, "lengths", "not be nested so deeply")
    return as_labels(unflattened(n, lengths, leaves).tolist())


def _integers(values: Any) -> Description:
    return {"kind": "int", "values": np.asarray(values, np.int64)}


def describe_column(values: Sequence[Any], depth: int = 0) -> Description:
    if depth > _DEEPEST:
        raise _TooDeepError("These labels are nested too deeply to save. Use .relabel() first.")
    kinds = {cls: kind_of(cls) for cls in set(map(type, values))}
    names = sorted(set(kinds.values()))
    if len(names) > 1:
        code = {cls: names.index(kind) for cls, kind in kinds.items()}
        which = np.fromiter(map(code.get, map(type, values)), np.uint8, len(values))
        objects = np.fromiter(values, object, len(values))
        groups = (objects[which == i].tolist() for i in range(len(names)))
        parts = [describe_column(group, depth + 1) for group in groups]
        return {"kind": "mixed", "which": which, "parts": parts}
    kind = names[0] if names else "int"
    if kind == "int":
        if int(min(values, default=0)) >= -(2**63) and int(max(values, default=0)) < 2**63:
            return _integers(values)
        kind = "bigint"
    if kind == "float":
        return {"kind": kind, "values": np.array(values, float)}
    if kind in COMPOSITES:
        width = len(COMPOSITES[kind].parts)
        split = list(chain.from_iterable(map(COMPOSITES[kind].split, values)))
        columns = (split[k::width] for k in range(width))
        return {"kind": kind, "parts": [describe_column(column, depth + 1) for column in columns]}
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    lengths = lengths.astype(np.min_scalar_type(lengths.max()))
    if kind == "str":
        text = np.frombuffer("".join(values).encode(errors="surrogatepass"), np.uint8)
        return {"kind": kind, "lengths": lengths, "utf8": text}
    items = describe_column(list(chain.from_iterable(values)), depth + 1)
    return {"kind": kind, "lengths": lengths, "items": items}


def restore_column(column: Record, count: int, depth: int = 1) -> Any:
    """A list of ``count`` values, or at depth 0 perhaps an array or a pandas index of them."""
    column.require(depth <= _DEEPEST, "kind", "not be nested so deeply")
    kind = column.choice("kind", _KINDS)
    if kind == "int" and not depth:
        return column.integers("values", count).astype(np.int64)

    def read(key: str, integers: bool = True) -> np.ndarray:
        array = column.integers(key, count) if integers else column.array(key, (count,))
        require_memory(_BYTES_A_VALUE * count, f"Loading {count:,} labels")
        return array.astype(np.int64 if integers else float)

    if kind in ("int", "float"):
        return read("values", kind == "int").tolist()
    if kind == "mixed":
        which, parts = read("which"), column.records("parts")
        known = len(parts) <= len(_KINDS) and ((which >= 0) & (which < len(parts))).all()
        column.require(known, "which", "name one of the parts")
        values = np.empty(count, object)
        for i, part in enumerate(parts):
            where = np.flatnonzero(which == i)
            own = restore_column(part, len(where), depth + 1)
            values[where] = np.fromiter(own, object, len(where))
        return values.tolist()
    if kind in COMPOSITES:
        return _joined(column, kind, count, depth)

    lengths = read("lengths")
    column.require(((lengths >= 0) & (lengths < 2**31)).all(), "lengths", "be lengths")
    ends = [0, *np.cumsum(lengths).tolist()]
    if kind == "str":
        text = column.array("utf8", (None,)).tobytes().decode(errors="surrogatepass")
        column.require(len(text) == ends[-1], "lengths", "add up to that of the text")
        if count and np.ptp(lengths) == 0 and text == text[: ends[1]] * count:
            return [text[: ends[1]]] * count
        return [text[a:b] for a, b in pairwise(ends)]
    items = restore_column(column.record("items"), ends[-1], depth + 1)
    container = _CONTAINERS[kind]
    return [container(items[a:b]) for a, b in pairwise(ends)]


def _joined(column: Record, kind: str, count: int, depth: int) -> Any:
    composite, parts = COMPOSITES[kind], column.records("parts")
    column.require(len(parts) == len(composite.parts), "parts", f"be those of a {kind}")
    columns = [restore_column(part, count, depth + 1) for part in parts]
    for values, wanted in zip(columns, composite.parts, strict=True):
        fit = all(issubclass(cls, wanted) for cls in set(map(type, values)))
        column.require(fit, "parts", f"be those of a {kind}")
    try:
        if composite.join_all and count and all(x.count(x[0]) == count for x in columns[1:]):
            ticks, shared = np.array(columns[0], np.int64), [rest[0] for rest in columns[1:]]
            for end in (ticks.min(), ticks.max()):  # if these are valid, all are
                composite.join(int(end), *shared)
            index = composite.join_all(ticks, *shared)
            return index.tolist() if depth else index
        return list(map(composite.join, *columns))
    except (ArithmeticError, LookupError, OSError, NotImplementedError) as error:
        raise ValueError(f"a label is not a valid {kind} ({error}).") from error
