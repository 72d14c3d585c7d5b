"""Iterative solvers of A x = y on NumPy arrays. Of the encoding operator they need only A* A, and the image A* y."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import linalg

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradients(normal: Operator, adjoint: np.ndarray, weight: float, steps: int) -> np.ndarray:
    """Minimises ||A x - y||^2 + `weight` ||x||^2."""

    def product(flat: np.ndarray) -> np.ndarray:
        return normal(flat.reshape(adjoint.shape)).ravel() + weight * flat

    operator = linalg.LinearOperator((adjoint.size,) * 2, product, dtype=np.complex64)
    return linalg.cg(operator, adjoint.ravel(), rtol=1e-4, maxiter=steps)[0].reshape(adjoint.shape)


def fista(normal: Operator, adjoint: np.ndarray, proximal: Operator, steps: int) -> np.ndarray:
    """Minimises ||A x - y||^2 / 2 + g(x), given g's `proximal` map. Needs ||A|| <= 1."""
    image = ahead = np.zeros_like(adjoint)
    for step in range(steps):
        image, last = proximal(ahead + adjoint - normal(ahead)), image
        ahead = image + step / (step + 3) * (image - last)
    return image
