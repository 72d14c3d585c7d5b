import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from data_prep import fourier, make_mask
from recon_tf.physics.autocalibration import eigenmaps
from recon_tf.physics.coil_maps import outer_level
from recon_tf.physics.coils import mix_coils, principal_coils
from recon_tf.physics.complex import Complex
from recon_tf.physics.fft import fft2c, ifft2c, mirrored
from recon_tf.physics.operators import Encoding, undersample
from recon_tf.physics.whitening import noise_covariance, whitening
from tests.data_prep.readers import samples
from tests.helpers import numpy_fft, random_complex

sizes = st.integers(4, 19)
tensor = Complex.from_array


def close(actual, expected):
    samples.assert_close(actual.to_array() if isinstance(actual, Complex) else np.asarray(actual), expected, 1e-5)


@given(sizes, sizes)
def test_both_transforms_match_numpy(rows, columns):
    image = random_complex((2, 3, rows, columns))
    close(fft2c(tensor(image)), numpy_fft(image))
    close(fourier.fftc(image), numpy_fft(image))
    close(ifft2c(tensor(numpy_fft(image))), image)
    close(fourier.ifftc(numpy_fft(image)), image)


def test_a_centred_impulse_has_flat_real_kspace():
    impulse = np.zeros((5, 7), np.complex64)
    impulse[2, 3] = 1
    close(fft2c(tensor(impulse)), np.full((5, 7), 35**-0.5))


@pytest.mark.parametrize("sets", [1, 2])
@given(sizes, sizes, st.integers(1, 4))
@example(7, 11, 3)
def test_the_operator_its_adjoint_and_their_product(sets, rows, columns, coils):
    x, y, maps = (random_complex((2, *n, rows, columns), s) for s, n in enumerate(([sets], [coils], [sets, coils])))
    mask, coil_images = np.float32(make_mask("gauss2d", 50, (rows, columns))), np.einsum("nscij,nsij->ncij", maps, x)
    encoding = Encoding(mask, tensor(maps))
    forward, adjoint = np.complex64(mask * numpy_fft(coil_images)), encoding.adjoint(tensor(y))
    assert adjoint.real.shape == x.shape
    assert np.vdot(forward, y) == pytest.approx(np.vdot(x, adjoint.to_array()), rel=1e-3, abs=1e-3)
    close(encoding.normal(tensor(x)), normal := encoding.adjoint(tensor(forward)).to_array())
    close(Encoding(1 - mask, tensor(maps)).smoothed(tensor(x), mask), normal)
    phase = np.exp(1j * random_complex(x.shape, 3).real)
    close(encoding.turned(tensor(phase)).normal(tensor(x / phase)), normal / phase)
    completed = encoding.complete(tensor(x), tensor(fourier.ifftc(y * mask))).to_array()
    close(numpy_fft(completed), np.where(mask, y, numpy_fft(coil_images)))


def test_one_coils_correction_puts_the_samples_back():
    x, y, mask = random_complex((1, 1, 9, 12)), random_complex((1, 1, 9, 12), 1), make_mask("random", 40, (9, 12))
    encoding = Encoding(np.float32(mask))
    corrected = x + encoding.correction(tensor(x), encoding.adjoint(tensor(y))).to_array()
    close(numpy_fft(corrected), np.where(mask, y, numpy_fft(x)))


@given(sizes, sizes)
def test_mirrored_samples_of_a_real_image_are_conjugates(rows, columns):
    kspace = numpy_fft(random_complex((rows, columns)).real)
    close(mirrored(np.float32(kspace.imag)), -kspace.imag)


def test_maps_of_an_odd_sized_phantom_match_the_true_ones():
    row, column = np.meshgrid(np.linspace(-1, 1, 163), np.linspace(-1, 1, 165), indexing="ij")
    maps = np.stack(
        [np.exp(-((row - a) ** 2 + (column - b) ** 2) / 3 + 1j * a * row) for a, b in ((1, 0), (-1, 1), (0, -1))]
    )
    maps /= np.linalg.norm(maps, axis=0)
    mask = np.float32(make_mask("gauss1d", 30, row.shape))
    kspace = tensor(numpy_fft(maps * (np.hypot(row, column) < 0.8))[None] * mask)
    found = eigenmaps(kspace, kspace.real).first.to_array()[0]
    assert np.abs(found - maps)[:, np.hypot(row, column) < 0.6].max() < 0.02
    close(np.linalg.norm(found, axis=0), np.ones(row.shape))


def test_the_outer_level_finds_the_noise():
    kspace = numpy_fft(np.outer(np.hanning(96), np.hanning(96))) + 0.03 * random_complex((1, 4, 96, 96)) / np.sqrt(2)
    level = outer_level(tensor(kspace), np.float32(make_mask("gauss1d", 40, (96, 96))))
    assert np.asarray(level).item() == pytest.approx(0.03, rel=0.1)


def test_correlated_noise_is_found_beside_an_undersampled_object_and_evened_out():
    mixing = np.eye(4) + 0.6 * random_complex((4, 4), 1)
    truth = mixing @ mixing.conj().T
    truth *= 4 / np.trace(truth).real
    signal = 100 * (np.hypot(*np.ogrid[-64:64, -64:64]) < 30) * random_complex((4, 1, 1), 2)
    noise = np.einsum("ab,bij->aij", mixing, random_complex((4, 128, 128), 3))
    kspace = tensor(numpy_fft(signal + noise)[None] * (np.arange(128) % 3 == 0))
    np.testing.assert_allclose(noise_covariance(kspace).to_array()[0], truth, atol=0.15)
    whiten = whitening(kspace).forward.to_array()[0]
    spread = np.linalg.eigvalsh(whiten @ truth @ whiten.conj().T)
    assert spread.max() / spread.mean() < 0.7 * np.linalg.eigvalsh(truth).max()


@pytest.mark.parametrize(("coils", "scale"), [(1, 1), (4, 0), (128, 1)])
def test_whitening_is_undone_even_where_all_coils_see_the_same(coils, scale):
    forward, inverse = whitening(tensor(scale * random_complex((1, coils, 1, 1)) * random_complex((16, 16))))
    close(inverse.matmul(forward), np.eye(coils)[None])


def test_gradients_are_finite_at_zero():
    images = tf.zeros((1, 8, 8, 1))
    with tf.GradientTape() as tape:
        tape.watch(images)
        result = undersample(images, np.ones((8, 8), np.float32))
    assert np.isfinite(tape.gradient(result, images)).all()


def test_compression_keeps_what_few_coils_can_hold():
    kspace = np.einsum("cv,vxy->cxy", random_complex((9, 3)), random_complex((3, 6, 5), 1))
    close(fourier.rss(mix_coils(principal_coils(kspace, 3), kspace)), np.linalg.norm(kspace, axis=0))


@pytest.mark.parametrize("shape", [(6, 9), (7, 8)])
def test_a_mask_of_one_row_filters_as_the_whole_mask_does(shape):
    images, row = random_complex((2, 3, *shape)), np.float32(np.arange(shape[1]) % 3 == 1)[None]
    found = Encoding(row).normal(Complex.from_array(images)).to_array()
    np.testing.assert_allclose(numpy_fft(found), numpy_fft(images) * row, atol=1e-5)
