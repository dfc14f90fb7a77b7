"""A vector is one byte to a dimension. Only its direction counts."""

from base64 import b64decode, b64encode

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.int8]  # One to a row.


def quantised(rows: np.ndarray) -> Vectors:
    largest = np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-9)
    return np.asarray(np.rint(rows * (127 / largest)), dtype=np.int8)


def unit(rows: Vectors) -> NDArray[np.float32]:
    wide = rows.astype(np.float32)
    return np.asarray(wide / np.linalg.norm(wide, axis=1, keepdims=True).clip(min=1e-9))


def packed(rows: Vectors) -> str:
    return b64encode(rows.tobytes()).decode()


def unpacked(text: str, dimensions: int) -> Vectors:
    return np.frombuffer(b64decode(text), dtype=np.int8).reshape(-1, dimensions)
