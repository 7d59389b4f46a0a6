"""Coerce and check the user's numbers once, at the boundary."""

import operator
import os
from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp

from gmrf._tables import is_table, numbers_of, real_numbers
from gmrf._types import Floats, MatrixLike, Seed, Sparse


def require_type(value: Any, kind: Any, demand: str, advice: str = "") -> None:
    """``demand`` starts the message, as "g must be a GMRF" does."""
    if not isinstance(value, kind):
        raise TypeError(f"{demand}, not {type(value).__name__}. {advice}".rstrip())


def require_shape(array: Any, name: str, *shapes: tuple[int | str, ...], advice: str = "") -> None:
    """That it has one of ``shapes``, in which a letter such as "m" stands for any length."""
    found = array.shape
    for shape in shapes:
        if len(shape) == len(found):
            for axis, length in enumerate(shape):
                if length != found[axis] and not isinstance(length, str):
                    break
            else:
                return
    wanted = " or ".join(map(str, shapes)).replace("'", "")
    raise ValueError(f"{name} must have shape {wanted}, but has shape {found}. {advice}".rstrip())


def require_all(good: Any, values: Any, name: str, demand: str, advice: str = "") -> None:
    """Name the first of ``values`` that is not ``good``."""
    if np.count_nonzero(good) < good.size:  # on a few values, far quicker than all()
        entry = f"{name}{np.argwhere(~good)[0].tolist() or ''} is {values[~good][0]}"
        raise ValueError(f"{name} must {demand}, but {entry}. {advice}".rstrip())


def as_count(value: Any, name: str, least: int = 0) -> int:
    """A whole number no smaller than ``least``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    if value >= 2**63:
        raise ValueError(f"{name} is too large: it must be under 2⁶³.")
    return operator.index(value)


def as_number(value: Any, name: str, *, positive: bool = False) -> float:
    """One finite real number."""
    number = as_floats(value, name)
    if number.ndim:
        raise ValueError(f"{name} must be a single number, but has shape {number.shape}.")
    if positive and number <= 0:
        raise ValueError(f"{name} must be positive, not {value}.")
    return float(number)


def as_level(level: Any) -> float:
    """The probability inside an interval."""
    if not 0 < (level := as_number(level, "level")) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level:g}.")
    return level


def as_choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def as_flag(value: Any, name: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def as_generator(rng: Seed) -> np.random.Generator:
    """The user's own generator, or a new one from a seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"rng must be a NumPy generator, an integer from 0 up, or None, not {rng!r:.60}."
        ) from None


def as_floats(values: Any, name: str, *, missing: bool = False) -> Floats:
    """A finite float64 array, which may be the caller's own. ``missing`` lets NaN through."""
    if sp.issparse(values):
        values = as_sparse(values, name).toarray().reshape(values.shape)
    elif is_table(values):
        values = numbers_of(values, name)
    elif isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.result_type(values.dtype, float)), np.nan)
    array = real_numbers(values, name)
    require_all(~np.isinf(array) if missing else np.isfinite(array), array, name, "be finite")
    return array


def as_vector(values: Any, n: int, name: str, *, missing: bool = False) -> Floats:
    """A new array of ``n`` floats. A single number stands for all of them."""
    array = as_floats(values, name, missing=missing)
    if array.ndim == 0:
        return np.full(n, array)
    require_shape(array, name, (n,))
    return array.copy()


def is_zero(vector: Floats) -> bool:
    return not len(vector) or not (vector[0] or vector.any())  # the first usually settles it


def require_finite(values: Floats, what: str) -> None:
    """For a result of finite inputs."""
    if np.count_nonzero(finite := np.isfinite(values)) < finite.size:
        raise ValueError(f"{what} overflows float64. Change the units, so that it is nearer to 1.")


def as_sparse(matrix: MatrixLike, name: str, kind: Any = sp.csr_array) -> Sparse:
    """A new finite float64 array of that kind, sorted, without duplicates, from any 2-D matrix."""
    if not (is_sparse := sp.issparse(matrix)):
        matrix = as_floats(matrix, name)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D, but has shape {matrix.shape}.")
    if not is_sparse:
        return kind(matrix)
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {matrix.dtype.name}.")
    result = kind(_checked_copy(matrix, name))
    result.sum_duplicates()
    if not np.isfinite(result.data).all():
        entries = result.tocoo()
        p = np.flatnonzero(~np.isfinite(entries.data))[0]
        where = f"{name}[{entries.row[p]}, {entries.col[p]}]"
        raise ValueError(f"{name} must be finite, but {where} is {entries.data[p]}.")
    return result


def _checked_copy(matrix: Sparse, name: str) -> Sparse:
    """A float64 copy whose indices are in range: SciPy's conversions crash on any that are not."""
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            parts = (matrix.data.astype(float), matrix.indices.copy(), matrix.indptr.copy())
            copy = type(matrix)(parts, shape=matrix.shape)
            copy.check_format(full_check=True)
            if (np.diff(copy.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
            return copy
        entries = matrix.tocoo()
        return sp.coo_array((entries.data.astype(float), entries.coords), shape=matrix.shape)
    except ValueError as error:
        raise ValueError(f"{name} has an index out of range or out of order: {error}.") from None


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written through."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_path(path: Any) -> str:
    require_type(path, str | bytes | os.PathLike, "path must be the name of a file")
    return os.fsdecode(path)
