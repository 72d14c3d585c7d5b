"""What a method is given: masks, the region to fill, and calibration data."""

import numpy as np
import pytest
from scipy import ndimage

from data_prep import InputError, make_mask
from data_prep.fourier import ifftc
from data_prep.mask_source import MaskSource
from data_prep.masks import MASK_KINDS
from data_prep.measurement import measure, measure_scan, slice_order
from data_prep.sampling import is_fully_sampled, is_gapless, target_region
from data_prep.scans import KspaceScan
from tests.data_prep.readers import samples
from tests.helpers import random_complex

ROW, COLUMN = np.mgrid[-48:48, -64:64]
EVERYWHERE, REGULAR = np.ones(ROW.shape, bool), (COLUMN % 3 == 0) | (abs(COLUMN) < 8)
ELLIPSE = np.hypot(ROW / 48, COLUMN / 64) <= 1
KSPACE = samples.fft(samples.coil_images(samples.phantom(2, *ROW.shape))) + random_complex((2, 4, *ROW.shape))


@pytest.mark.parametrize("mask", [COLUMN >= -32, COLUMN < 48, (ROW >= -30) & (COLUMN < 32)])
def test_partial_fourier_is_to_be_completed(mask):
    assert is_gapless(mask)
    assert not is_fully_sampled(mask)
    assert target_region(mask).all()
    assert target_region(mask & REGULAR).all()


@pytest.mark.parametrize("region", [abs(COLUMN) <= 48, abs(ROW) <= 30, ELLIPSE])
def test_padding_and_shutters_are_not(region):
    assert measure(KSPACE[0] * region).complete
    found = target_region(region & REGULAR)
    assert not (found & ~ndimage.binary_dilation(region, iterations=2)).any()  # gaps hide just where a shutter ends
    assert found.sum() > 0.95 * region.sum()


def test_partial_fourier_is_completed_only_as_far_as_its_padding():
    np.testing.assert_array_equal(target_region((COLUMN >= -20) & (COLUMN <= 44)), abs(COLUMN) <= 44)


@pytest.mark.parametrize("kind", MASK_KINDS)
@pytest.mark.parametrize("rate", [10, 20, 50])
def test_no_mask_is_taken_for_padding(kind, rate):
    assert all(target_region(make_mask(kind, rate, (218, 170), seed)).all() for seed in range(3))


def test_calibration_is_centred_on_the_echo():
    moved = measure(np.roll(KSPACE[0], (9, -14), (1, 2)), abs(COLUMN + 14) < 20)
    np.testing.assert_array_equal(moved.acs(15), KSPACE[0, :, 41:56, 57:72])


def test_calibration_is_the_acs_or_a_reference_or_the_mean_of_frames():
    def measured(kspace, **fields):
        return list(measure_scan(KspaceScan(kspace=kspace, image_shape=ROW.shape, affine=np.eye(4), **fields)))

    even, reference = COLUMN % 2 == 0, 2 * KSPACE * (abs(COLUMN) < 10)
    assert measured(KSPACE * (even | (abs(COLUMN) < 13)), calibration=reference)[0].calibration is None
    second = measured(KSPACE * even, calibration=reference)[1]
    np.testing.assert_array_equal(second.calibration, reference[1])
    np.testing.assert_array_equal(second.mask, even)
    frames = measured(np.concatenate([KSPACE * even, KSPACE * ~even]), frames=2)
    np.testing.assert_array_equal([one.calibration for one in frames], KSPACE[[0, 0, 1, 1]])
    with pytest.raises(InputError, match="coil maps are unknown"):
        measured(KSPACE * even)[0].acs(24)


def test_the_frames_of_a_place_come_together():
    scan = KspaceScan(kspace=np.ones((6, 1, 2, 2)), image_shape=(2, 2), affine=np.eye(4), frames=2)
    assert slice_order(scan) == [0, 3, 1, 4, 2, 5]


def test_removing_readout_oversampling_loses_nothing():
    cropped = measure(KSPACE[0], REGULAR, image_shape=(48, 128))
    samples.assert_close(ifftc(cropped.kspace), ifftc(KSPACE[0] * REGULAR)[:, 24:72])


def test_acceleration_and_acs_by_hand():
    regular = MaskSource(acceleration=4, acs=4).for_shape((3, 20))
    assert np.flatnonzero(regular.all(0)).tolist() == [2, 6, 8, 9, 10, 11, 14, 18]
    drawn = MaskSource("random", acceleration=4, acs=4).for_shape((3, 20))
    assert (drawn.sum(), drawn[:, 8:12].all(), (drawn == regular).all()) == (regular.sum(), True, False)


@pytest.mark.parametrize(
    "flags", [{"acs": 8}, {"mask": "radial", "acceleration": 4}, {"acceleration": 4, "rate": 25}, {"acceleration": 0}]
)
def test_mask_flags_that_disagree_are_refused(flags):
    with pytest.raises(InputError, match="--acceleration"):
        MaskSource(**flags)
