"""Scores methods against zero-filling on fully sampled scans, and writes a report, tables and figures."""

from data_prep import command
from data_prep.errors import InputError
from recon_tf.evaluation.job import FLAGS, run


def main(flags: dict, mask: dict, slicing: dict, reading: dict) -> None:
    """Evaluates, and prints the means."""
    if not {"output_dir", "save_inputs"} & set(flags):
        raise InputError("--output_dir is required, unless you only want --save_inputs")
    run(flags, mask, slicing, reading)


if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
