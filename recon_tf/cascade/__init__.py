"""The unrolled, data-consistent cascade."""
