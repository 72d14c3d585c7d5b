import shutil

import nibabel
import numpy as np
import pytest

from data_prep import InputError
from data_prep.dataset import SAMPLE, open_dataset
from data_prep.people import pseudonym
from data_prep.readers import read_scans
from data_prep.slicing import Slicing, cut_slices
from tests import helpers
from tests.data_prep.readers import samples
from tests.helpers import head, write_volume

SMALL = {"size": 32}


def cut(path, **slicing):
    return list(cut_slices(read_scans(path)[0], Slicing(**slicing), training=True))


def test_any_storage_order_gives_the_same_upright_slices(tmp_path):
    volume = head(shape=(32, 32, 20))
    volume[24:, 24:] = 500  # right and anterior
    (upright,) = cut(write_volume(tmp_path / "ras.nii", volume), size=32)
    assert upright.images[:, :8, :8].min() == 1
    nibabel.load(tmp_path / "ras.nii").as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(tmp_path / "other.nii")
    (other,) = cut(tmp_path / "other.nii", size=32)
    np.testing.assert_array_equal(other.images, upright.images)


def test_planes(tmp_path):
    thin = write_volume(tmp_path / "thin.nii", head(shape=(32, 32, 32)))
    thick = write_volume(tmp_path / "thick.nii", head(shape=(8, 32, 32)), np.diag([4.0, 1, 1, 1]))
    assert [stack.plane for stack in cut(thin, plane="coronal")] == ["coronal"]
    assert [stack.plane for stack in cut(thin, all_planes=True)] == ["sagittal", "coronal", "axial"]
    assert [stack.plane for stack in cut(thick, all_planes=True)] == ["sagittal"]


@pytest.mark.parametrize(
    ("shape", "spacing"), [((120, 40), (0.5, 1.5)), ((200, 160), (0.4, 0.4)), ((41, 50), (1.2, 1.2))]
)
def test_a_disc_stays_round_and_whole(tmp_path, shape, spacing):
    x, y = np.meshgrid(*((np.arange(n) - n // 2) * mm for n, mm in zip(shape, spacing, strict=True)), indexing="ij")
    disc = np.repeat((np.hypot(x, y) < 20)[..., None], 2, axis=2)
    (stack,) = cut(write_volume(tmp_path / "disc.nii", disc, np.diag([*spacing, 5, 1])), size=64)
    inside = stack.images[0] > 0.45
    assert inside.shape == (64, 64)
    assert abs(int(inside.any(0).sum()) - int(inside.any(1).sum())) <= 1
    assert inside.sum() == pytest.approx(np.pi / 4 * inside.any(0).sum() ** 2, rel=0.1)


def test_blank_and_noise_only_slices_are_dropped(tmp_path):
    volume = head(shape=(32, 32, 6))
    volume[..., 0], volume[..., 5] = 0, np.random.default_rng(0).random((32, 32))
    path = write_volume(tmp_path / "a.nii", volume)
    assert cut(path)[0].positions == [1, 2, 3, 4]
    assert cut(path, keep="nonzero")[0].positions == [1, 2, 3, 4, 5]
    assert cut(path, central_slices=2)[0].positions == [2, 3]


def people_of(dataset):
    return {name: {entry.person for entry in split.entries} for name, split in dataset.splits.items()}


def test_bids_sessions_stay_together(tmp_path):
    for seed in range(14):
        write_volume(tmp_path / f"raw/Sub-{seed // 2}/ses-{seed % 2}/t1.nii", head(seed))
    (tmp_path / "README.txt").write_text("stray")
    people = people_of(open_dataset(tmp_path, slicing=SMALL))
    assert [len(people[split]) for split in ("train", "val", "test")] == [5, 1, 1]
    assert len(set.union(*people.values())) == 7


@pytest.mark.parametrize("kind", ["bids", "copy", "dicom", "fastmri"])
def test_one_person_in_two_splits_is_refused(tmp_path, kind):
    for seed, split in enumerate(("train", "val", "test")):
        write_volume(tmp_path / split / f"{split}.nii", head(seed))
    for seed, split in enumerate(("train", "test"), 5):
        images = head(5 if kind == "copy" else seed)
        if kind == "dicom":
            samples.write_dicom(tmp_path / split / f"scan{seed}", images.T, series=seed)
        elif kind == "fastmri":
            kspace = np.complex64(samples.fft(samples.coil_images(images.T)))
            samples.write_h5(tmp_path / split / f"scan{seed}.h5", {"patient_id": "abc"}, kspace=kspace)
        else:
            write_volume(tmp_path / split / (f"sub-01_run-{seed}.nii" if kind == "bids" else f"scan{seed}.nii"), images)
    with pytest.raises(InputError, match="one person is in two splits"):
        open_dataset(tmp_path, slicing=SMALL)


def test_prepared_data_equals_its_source(people, dataset, tmp_path):
    assert "train: 4 slices of 1 person" in helpers.call(
        "data_prep.prepare", "--input", people, "--output", tmp_path, "--size=32"
    )
    prepared = open_dataset(tmp_path)
    assert prepared.fingerprint == dataset.fingerprint
    np.testing.assert_array_equal(prepared.splits["test"][3], dataset.splits["test"][3])
    with pytest.raises(InputError, match="already exists"):
        helpers.call("data_prep.prepare", "--input", people, "--output", tmp_path)
    with pytest.raises(InputError, match="prepared with --size=32"):
        open_dataset(tmp_path, slicing={"size": 64})
    (tmp_path / "slices.bin").write_bytes(b"short")
    with pytest.raises(InputError, match="truncated"):
        open_dataset(tmp_path)


def test_prepared_data_holds_no_patient_details(tmp_path):
    for seed in range(3):
        samples.write_dicom(
            tmp_path / f"in/Müller Zoë {seed}", head(seed).T, series=seed + 1, PatientID=f"MRN-471{seed}"
        )
    helpers.call("data_prep.prepare", "--input", tmp_path / "in", "--output", tmp_path / "out", "--size=32")
    index = (tmp_path / "out/prepared.json").read_text()
    assert not [text for text in ("ller", "MRN", "1957") if text in index.replace('"digest"', "")]


def test_undersampled_kspace_is_no_reference(tmp_path):
    kspace = np.complex64(samples.fft(samples.coil_images(head().T)))
    samples.write_h5(tmp_path / "scan.h5", kspace=kspace * helpers.MASK.for_shape((32, 32)))
    with pytest.raises(InputError, match="undersampled"):
        open_dataset(tmp_path, ("test",))


def test_a_flipped_byte_in_a_compressed_volume_is_noticed(people, tmp_path):
    content = bytearray(shutil.copy(people / "person0.nii.gz", tmp_path / "a.nii.gz").read_bytes())
    content[-6] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.nii\.gz"):
        read_scans(tmp_path / "a.nii.gz")


def test_the_sample_is_three_people_in_five_megabytes():
    names = {"train": "pycortex-s1", "val": "colin27", "test": "myconnectome"}
    assert people_of(open_dataset(None)) == {split: {pseudonym(name)} for split, name in names.items()}
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*.*")) < 5e6
