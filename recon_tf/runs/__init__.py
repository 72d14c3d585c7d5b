"""Run folders: the record and the weights."""
