"""Reconstructs a scan, or every scan in a folder: raw k-space or images in, a correctly placed image out."""

from data_prep import command
from data_prep.mask_source import MaskSource
from data_prep.readers import ReadOptions
from recon_tf.inference.job import Job, Places, is_folder
from recon_tf.inference.scan import ScanOptions


def main(paths: dict, options: dict, mask: dict, reading: dict) -> None:
    """An output with a suffix takes one scan; any other is a folder that takes them all."""
    places = Places(**paths)
    job = Job(places.input, ScanOptions(**options), MaskSource(**mask), ReadOptions(**reading))
    (job.to_folder if is_folder(places.output) else job.to_file)(places)


FLAGS = (Places, ScanOptions, MaskSource, ReadOptions)

if __name__ == "__main__":
    command.run(__doc__, main, *FLAGS)
