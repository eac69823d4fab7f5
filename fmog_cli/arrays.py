"""Names for the arrays that pass between layers. Docstrings give their shapes."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Stack = NDArray[np.float64]  # matrices along a first axis
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Unsigned = NDArray[np.uint32]  # indices that a kernel need not check for being negative
