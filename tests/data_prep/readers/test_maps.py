import numpy as np
import pytest

from data_prep.errors import InputError
from data_prep.readers.maps import read_maps
from data_prep.writers import output_paths
from data_prep.writers.maps import write_maps
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, fft, read, read_cfl, run

MAPS = (np.random.default_rng(0).normal(size=(3, 2, 4, 7, 6, 2)) @ [1, 1j]).astype("c8")


@pytest.mark.parametrize("name", ["maps.npy", "maps.H5", "maps.cfl"])
def test_round_trip(tmp_path, name):
    write_maps(tmp_path / name, MAPS)
    assert set(tmp_path.iterdir()) == set(output_paths(tmp_path / name))
    np.testing.assert_array_equal(read_maps(tmp_path / name, (3, 4, 7, 6)), MAPS)
    np.testing.assert_array_equal(read_maps(tmp_path / name, (6, 4, 7, 6), frames=2), np.concatenate([MAPS] * 2))
    with pytest.raises(InputError, match=r"3 slice\(s\) of 6x7 from 4"):
        read_maps(tmp_path / name, (3, 4, 6, 7))


@pytest.mark.parametrize("maps", [MAPS[:1], MAPS[:, :1], MAPS[:1, :1]])
def test_axes_of_length_one_may_be_left_out(tmp_path, maps):
    np.save(tmp_path / "maps.npy", maps.squeeze())
    np.testing.assert_array_equal(read_maps(tmp_path / "maps.npy", (len(maps), 4, 7, 6)), maps)


def test_bart_and_we_read_each_others_maps(tmp_path):
    images = samples.phantom(1)
    kspace = read(samples.write_cfl(tmp_path / "k.cfl", fft(samples.coil_images(images)).transpose(2, 3, 0, 1))).kspace
    run("bart", "ecalib", "-m", 2, tmp_path / "k", tmp_path / "theirs")
    maps = read_maps(tmp_path / "theirs.cfl", kspace.shape)
    assert maps.shape == (1, 2, 4, 48, 40)
    assert_close(np.abs((maps[:, 0].conj() * samples.coil_images(images)).sum(1)), images, 0.02)
    write_maps(tmp_path / "ours.cfl", maps[:, :1])
    run("bart", "pics", "-S", tmp_path / "k", tmp_path / "ours", tmp_path / "image")
    assert_close(np.abs(read_cfl(tmp_path / "image.cfl")), images[0], 0.02)


def test_a_bart_volume_is_cut_as_its_kspace_was(tmp_path):
    volume = MAPS[:, 0]  # (z, coil, x, y)
    path = samples.write_cfl(tmp_path / "maps.cfl", volume.transpose(2, 3, 0, 1))
    np.testing.assert_array_equal(read_maps(path, (3, 4, 7, 6))[:, 0], volume)
    np.testing.assert_array_equal(read_maps(path, (7, 4, 6, 3))[:, 0], volume.transpose(2, 1, 3, 0))
    samples.write_cfl(path, volume[..., :3, :3].transpose(2, 3, 0, 1))
    with pytest.raises(InputError, match="several ways"):
        read_maps(path, (3, 4, 3, 3))
