import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_prep import InputError, make_mask
from data_prep.dataset import open_dataset
from data_prep.mask_source import MaskSource, read_mask
from data_prep.masks import MASK_KINDS, keeps_columns
from tests import helpers
from tests.data_prep.readers.samples import write_h5

LINE_KINDS = ("gauss1d", "random", "equispaced")


@pytest.mark.parametrize("kind", MASK_KINDS)
@given(rows=st.integers(16, 90), columns=st.integers(16, 90), rate=st.floats(1, 100), seed=st.integers(0, 2**31))
def test_rate_shape_centre_and_seed(kind, rows, columns, rate, seed):
    mask = make_mask(kind, rate, (rows, columns), seed)
    assert (mask.shape, mask.dtype) == ((rows, columns), bool)
    assert abs(100 * mask.mean() - rate) <= (100 / columns if kind in LINE_KINDS else 0.5)
    assert mask[rows // 2, columns // 2]
    assert kind not in LINE_KINDS or keeps_columns(mask)
    assert (mask == make_mask(kind, rate, (rows, columns), seed)).all()


@pytest.mark.parametrize("kind", MASK_KINDS)
@pytest.mark.parametrize(("shape", "rate"), [((218, 170), 10), ((512, 80), 100), ((416, 80), 12.5), ((640, 320), 25)])
def test_scanner_shapes(kind, shape, rate):
    assert 100 * make_mask(kind, rate, shape).mean() == pytest.approx(rate, abs=0.5)


@pytest.mark.parametrize("kind", ["gauss1d", "gauss2d", "poisson", "random"])
def test_seeds_differ(kind):
    assert (make_mask(kind, 30, (64, 64), 0) != make_mask(kind, 30, (64, 64), 1)).any()


def test_equispaced_has_one_gap_size():
    assert set(np.diff(np.flatnonzero(make_mask("equispaced", 25, (4, 372))[0, :150]))) == {6}


def test_poisson_samples_keep_apart():
    outer = make_mask("poisson", 20)[20:50]
    assert (outer[:, 1:] & outer[:, :-1]).sum() < 0.3 * (outer & np.roll(outer, 7, 1)).sum()


@pytest.mark.parametrize("rate", [0, 0.3, -5, 101, float("nan")])
def test_bad_rates_are_refused(rate):
    with pytest.raises(InputError, match="percentage"):
        make_mask("gauss1d", rate)


@pytest.fixture(scope="module")
def images(real_data):
    slices = open_dataset(real_data / "brain", ("val",)).splits["val"].spread(12)
    return np.stack([slices[n] for n in range(12)])


@pytest.mark.parametrize(
    ("file", "kind", "rate", "tolerance"),
    [
        *((f"GaussianDistribution1DMask_{rate}.mat", "gauss1d", rate, 0.9) for rate in (10, 20, 30)),
        *((f"GaussianDistribution2DMask_{rate}.mat", "gauss2d", rate, 0.25) for rate in (10, 20, 30)),
        *((f"{kind}_{rate}.tif", kind, rate, 0.4) for kind in ("radial", "spiral") for rate in (10, 20, 30)),
    ],
)
def test_as_hard_as_the_papers_masks(real_data, images, file, kind, rate, tolerance):
    def psnr(mask):
        zero_filled = np.abs(np.fft.ifft2(np.fft.fft2(images) * np.fft.ifftshift(mask)))
        return np.mean(-10 * np.log10(np.mean((zero_filled - images) ** 2, axis=(1, 2))))

    ours = np.mean([psnr(make_mask(kind, rate, seed=seed)) for seed in range(1 if file.endswith("tif") else 6)])
    assert ours == pytest.approx(psnr(read_mask(real_data / "masks" / file)), abs=tolerance)


def test_the_papers_centred_and_corner_files_agree(real_data):
    centred = scipy.io.loadmat(real_data / "masks/radial_10.mat")["mask"] > 0
    assert (read_mask(real_data / "masks/radial_10.tif") == centred).all()
    ours = make_mask("radial", 10)
    assert (ours & centred).sum() / (ours | centred).sum() > 0.85


WRITERS = {
    "a.npy": np.save,
    "a.MAT": lambda path, mask: scipy.io.savemat(path, {"maskRS1": np.uint8(mask), "rate": 30}, appendmat=False),
    "v73.mat": lambda path, mask: write_h5(path, mask=np.float64(mask).T),
    "a.png": lambda path, mask: Image.fromarray(np.uint8(mask) * 255).convert("RGB").save(path),
    "a.TIF": lambda path, mask: Image.fromarray(np.uint16(mask) * 999).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kind", MASK_KINDS)
@pytest.mark.parametrize("shift", [np.copy, np.fft.ifftshift])
def test_files_read_back_centred(tmp_path, name, kind, shift):
    mask = make_mask(kind, 30, (65, 99))
    WRITERS[name](tmp_path / name, shift(mask))
    assert (read_mask(tmp_path / name) == mask).all()


def test_a_list_of_columns_fits_any_number_of_rows(tmp_path):
    mask = make_mask("random", 25, (7, 64))
    np.save(tmp_path / "columns.npy", mask[0, :, None])
    assert (MaskSource(mask_file=tmp_path / "columns.npy").for_shape((7, 64)) == mask).all()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((64, 64)), "zero and one other value"),
        (np.random.default_rng(0).random((64, 64)), "zero and one other value"),
        (np.ones((2, 64, 64)), "found shape"),
        (~make_mask("gauss2d", 20, (64, 64)), "inverted"),
        (~make_mask("gauss1d", 30, (64, 256)), "inverted"),
    ],
)
def test_unusable_files_name_the_cause(tmp_path, array, cause):
    np.save(tmp_path / "mask.npy", array)
    with pytest.raises(InputError, match=cause):
        MaskSource(mask_file=tmp_path / "mask.npy").for_shape((64, 64))


@pytest.mark.parametrize("shape", [(256, 256), (640, 256), (218, 170), (320, 369), (65, 128)])
@pytest.mark.parametrize("kind", ["gauss1d", "equispaced", "gauss2d"])
def test_a_mask_file_keeps_its_rate_centre_and_lines_at_any_size(tmp_path, kind, shape):
    np.save(tmp_path / "mask.npy", stored := make_mask(kind, 30))
    mask = MaskSource(mask_file=tmp_path / "mask.npy").for_shape(shape)
    assert mask.shape == shape
    assert mask.mean() == pytest.approx(0.3, abs=0.01)
    assert mask[tuple(slice(side // 2 - side // 32, side // 2 + side // 32 + 1) for side in shape)].all()
    assert (mask == mask[0]).all() == (kind != "gauss2d")
    assert mask[:, : shape[1] // 4].mean() == pytest.approx(stored[:, :64].mean(), abs=0.03)
    if shape == stored.shape or (shape[1] == 256 and kind != "gauss2d"):
        assert (mask[:256] == stored).all()


def test_a_transposed_mask_file_and_rows_meant_for_frames_are_refused(tmp_path):
    np.save(tmp_path / "mask.npy", [make_mask("gauss1d", 30, (1, 64), seed)[0] for seed in range(8)])
    with pytest.raises(InputError, match="8x64 but the slices are 64x64; a row for each frame"):
        MaskSource(mask_file=tmp_path / "mask.npy").for_shape((64, 64))
    np.save(tmp_path / "mask.npy", make_mask("gauss2d", 20, (48, 64)))
    with pytest.raises(InputError, match="48x64 but the slices are 64x48; transpose it"):
        MaskSource(mask_file=tmp_path / "mask.npy").for_shape((64, 48))


@pytest.mark.parametrize("name", WRITERS)
def test_damaged_files_are_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"not a mask")
    with pytest.raises(InputError, match="cannot read"):
        read_mask(tmp_path / name)


def test_the_achieved_rate_is_recorded():
    assert helpers.MASK.describe((8, 396))["achieved_rate"] == round(100 * 119 / 396, 2)


@pytest.mark.parametrize("form", ["mat", "npy", "lines", "corner"])
def test_a_mask_for_each_frame(tmp_path, form):
    lines = np.stack([(np.arange(24) % 3 == frame) | (abs(np.arange(24) - 11.5) < 3) for frame in range(3)])
    masks = np.repeat(lines[:, None], 16, 1)
    scipy.io.savemat(tmp_path / "mask.mat", {"mask": masks.transpose(1, 2, 0)})
    np.save(tmp_path / "mask.npy", {"lines": lines, "corner": np.fft.ifftshift(masks, (1, 2))}.get(form, masks))
    source = MaskSource(mask_file=tmp_path / ("mask.mat" if form == "mat" else "mask.npy"))
    np.testing.assert_array_equal(source.for_frames((16, 24), 3), masks)
    with pytest.raises(InputError):
        source.for_frames((16, 24), 2)
