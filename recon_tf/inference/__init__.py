"""From a scan to its reconstruction."""
