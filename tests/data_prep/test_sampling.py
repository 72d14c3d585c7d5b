import numpy as np
import pytest
import scipy.io

from data_prep.sampling import is_fully_sampled, is_gapless, measured_mask, plain_reconstruction
from data_prep.scans import KspaceScan

ROW, COLUMN = np.mgrid[-32:32, -24:24]
EVERYWHERE = np.ones(ROW.shape, bool)
RANDOM = np.random.default_rng(0).random(ROW.shape)


def noise(*shape):
    return np.random.default_rng(1).normal(size=(*shape, *ROW.shape, 2)) @ [1, 1j]


def test_each_slice_has_its_own_mask_and_a_dead_coil_changes_nothing():
    masks = np.stack([COLUMN % 3 == 0, RANDOM < 0.3, RANDOM < 0.98, ~EVERYWHERE])
    kspace = noise(4, 2) * masks[:, None]
    kspace[:, 1] = 0
    np.testing.assert_array_equal(measured_mask(kspace), masks)


@pytest.mark.parametrize("mask", [EVERYWHERE, COLUMN % 2 == 0])
@pytest.mark.parametrize("scale", [1, 1e-6])
def test_chance_zeros_of_integer_data_count_as_measured(mask, scale):
    kspace = scale * np.round(1.5 * noise(1, 1))
    assert np.mean(kspace == 0) > 0.05
    np.testing.assert_array_equal(measured_mask(kspace * mask)[0], mask)


def test_a_2d_mask_on_integer_or_constant_data_is_not_filled_in():
    mask = RANDOM < 0.7
    for values in (np.round(1.5 * noise(1, 4)), np.ones((1, 1, *ROW.shape))):
        np.testing.assert_array_equal(measured_mask(values * mask)[0], mask)


def test_real_integer_data_is_fully_sampled(real_data):
    kspace = scipy.io.loadmat(real_data / "kspace" / "brain_t1_sag_1coil.mat")["data"]
    assert (kspace == 0).any()
    assert measured_mask(kspace[None, None]).all()


@pytest.mark.parametrize("mask", [EVERYWHERE, abs(COLUMN) < 18, np.hypot(ROW / 32, COLUMN / 24) < 1, ~EVERYWHERE])
def test_gaps_at_the_edges_are_full_sampling(mask):
    assert is_fully_sampled(mask)


@pytest.mark.parametrize(
    "mask",
    [
        COLUMN % 2 == 0,
        ROW % 2 == 0,
        COLUMN != 9,
        RANDOM < 0.95,
        COLUMN > 3,
        (ROW == 0) | (COLUMN == 0) | (ROW == COLUMN),
    ],
)
def test_gaps_inside_are_undersampling(mask):
    assert not is_gapless(mask)
    assert not is_fully_sampled(mask)


def test_plain_reconstruction_by_hand():
    kspace = np.ones((2, 2, 8, 2), np.complex64) * np.array([3, 4j], np.complex64)[:, None, None]
    images = plain_reconstruction(KspaceScan(kspace=kspace, image_shape=(3, 2), affine=np.eye(4)))
    assert images.dtype == np.float32
    np.testing.assert_allclose(images, [[[0, 0], [0, 20], [0, 0]]] * 2, atol=1e-5)
