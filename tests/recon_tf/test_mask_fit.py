"""A model that was trained for one mask refuses another kind or rate."""

import dataclasses

import numpy as np
import pytest

import recon_tf
from data_prep import InputError
from data_prep.mask_source import MaskSource, read_mask
from data_prep.masks import stretched
from recon_tf.methods.mask_fit import misfit
from recon_tf.runs.record import MaskRecord
from tests import helpers

SQUARE, OTHER = (256, 256), (320, 232)
GAUSS, REGULAR = MaskSource("gauss1d", 30), MaskSource("equispaced", acceleration=4, acs=24)


def verdict(own, mask, source=None, region=None, with_pattern=True):
    pattern = own.for_shape(SQUARE) if with_pattern else None
    region = np.ones_like(mask) if region is None else region
    return misfit(MaskRecord(**own.describe(SQUARE)), pattern, mask, region, source)


@pytest.mark.parametrize("shape", [SQUARE, OTHER])
@pytest.mark.parametrize(
    ("source", "by_flags", "by_layout"),
    [
        (MaskSource("gauss1d", 30, mask_seed=7), "", ""),
        (MaskSource("gauss1d", 20), "samples 20%", "samples 20%"),
        (MaskSource("gauss1d", 40), "samples 40%", "samples 40%"),
        (MaskSource("gauss2d", 30), "is gauss2d", "keeps single points"),
        (REGULAR, "is equispaced", "keeps evenly spaced lines"),
    ],
)
def test_kind_and_rate_are_told_with_and_without_flags(shape, source, by_flags, by_layout):
    mask = source.for_shape(shape)
    assert verdict(GAUSS, mask, source) == by_flags
    assert verdict(GAUSS, mask) == verdict(GAUSS, mask, with_pattern=False) == by_layout


def test_lines_the_other_way_do_not_fit_and_partial_fourier_and_full_sampling_do():
    mask, region = GAUSS.for_shape(SQUARE), np.zeros(SQUARE, bool)
    region[64:] = True
    assert verdict(GAUSS, mask.T) == "keeps whole rows"
    assert verdict(GAUSS, mask & region, region=region) == verdict(GAUSS, np.ones(SQUARE, bool)) == ""


def test_a_models_own_flags_and_file_fit_at_any_size():
    assert verdict(REGULAR, REGULAR.for_shape((96, 96)), REGULAR) == ""
    assert verdict(REGULAR, stretched(REGULAR.for_shape(SQUARE), (400, 400))) == ""


@pytest.mark.parametrize(("rate", "fits"), [(20, False), (30, True)])
def test_the_papers_mask_files(real_data, rate, fits):
    assert (verdict(GAUSS, read_mask(real_data / f"masks/GaussianDistribution1DMask_{rate}.mat")) == "") == fits


def test_python_refuses_too_and_random_masks_make_every_seed_its_own(sara_run):
    model, kspace = recon_tf.load(sara_run), helpers.random_complex((1, 1, 32, 32))
    radial, reseeded = MaskSource("radial", 30), MaskSource("gauss1d", 30, mask_seed=7)
    with pytest.raises(InputError, match="keeps single points"):
        model.reconstruct(kspace, radial.for_shape((32, 32)))
    assert model.reconstruct(kspace, radial.for_shape((32, 32)), any_mask=True).shape == (1, 32, 32)
    assert model.other_mask(reseeded.for_shape((32, 32)), reseeded) == "gauss1d 30%, 32x32"
    model.record = dataclasses.replace(model.record, settings={"random_masks": True})
    assert not model.other_mask(reseeded.for_shape((32, 32)), reseeded)
    assert model.other_mask(radial.for_shape((32, 32)), radial)
