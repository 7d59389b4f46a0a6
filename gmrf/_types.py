"""Names for the kinds of value that pass between modules, and the precision of their numbers."""

import os
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

EPS = float(np.finfo(np.float64).eps)

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = Any
FilePath: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

# SciPy ships no annotations for sparse arrays, and pandas is not imported to name its types.
Sparse: TypeAlias = Any
MatrixLike: TypeAlias = Any
At: TypeAlias = Any
