"""Files to arrays and back, slicing, splits and masks. NumPy only: nothing here imports TensorFlow."""

from data_prep.errors import InputError
from data_prep.masks import make_mask

__all__ = ["InputError", "make_mask"]
