"""The papers' models on measured k-space, and a new mask for each example."""

import dataclasses
import json

import numpy as np
import pytest

from data_prep import InputError, make_mask
from data_prep.dataset import open_dataset
from data_prep.mask_source import MaskSource
from recon_tf import registry
from recon_tf.runs.record import read_record
from recon_tf.training import job
from tests import helpers
from tests.data_prep.readers import samples


def zero_filled(kspace):
    return np.linalg.norm(helpers.numpy_fft(kspace.conj()), axis=0)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Fully sampled k-space of 48 rows, whose widths and coils differ."""
    folder = tmp_path_factory.mktemp("scans")
    for seed, (split, width, coils) in enumerate((("train", 40, 2), ("train", 36, 3), ("val", 36, 2), ("test", 34, 4))):
        kspace = helpers.numpy_fft(samples.coil_images(helpers.head(seed, (width, 48, 2)).T, coils))
        (folder / split).mkdir(exist_ok=True)
        samples.write_h5(folder / split / f"{seed}.h5", kspace=np.complex64(kspace))
    return folder


@pytest.fixture(scope="module")
def measured(scans):
    return open_dataset(scans, slicing={"size": helpers.SIZE})


@pytest.mark.parametrize(("name", "peak"), [("sara_gan", 0.5), ("vigu4", 0.9)])
def test_the_input_is_the_coils_zero_filled_image_at_its_own_size(measured, name, peak):
    learner = helpers.learner_of(name, measured, augment=False, adversarial_weight=0)
    aliased, reference = (images[..., 0] for images in learner.pair(learner.draw(0, range(4))))
    assert aliased.shape == (4, 48, 40)
    for number in range(4):
        kspace = measured.splits["train"][learner.example(0, number)[0]]
        seen = zero_filled(kspace * make_mask("gauss1d", 30, kspace.shape[1:]))
        margins = [(0, 0), [(40 - seen.shape[1]) // 2] * 2]
        for ours, theirs in ((aliased, seen), (reference, zero_filled(kspace))):
            np.testing.assert_allclose(ours[number], np.pad(theirs, margins) * peak / seen.max(), atol=1e-5)


def test_a_run_on_measured_kspace_with_a_mask_file_of_another_size(scans, measured, tmp_path):
    np.save(tmp_path / "mask.npy", make_mask("gauss1d", 30))
    masks = MaskSource(mask_file=tmp_path / "mask.npy")
    flags = helpers.TINY | {"model": "sara_gan", "data_dir": scans, "run_dir": tmp_path / "run", "max_steps": 2}
    folder = job.train(flags, masks, {"size": helpers.SIZE})
    summary, record = json.loads((folder / "summary.json").read_text()), read_record(folder)
    assert (summary["kspace"], summary["mask"]["shape"], record.real_images) == ("measured", [48, 34], False)
    assert record.mask.achieved_rate == pytest.approx(30, abs=2)

    settings = {name: value for name, value in record.settings.items() if name != "magnitudes"}
    dataclasses.replace(record, real_images=True, settings=settings).write(folder)  # as 0.1.0 trained
    with pytest.raises(InputError, match="--magnitudes was True, now False"):
        job.fit(flags, masks, measured)


def test_magnitudes_keeps_the_papers_simulation(measured):
    learner = helpers.learner_of("sara_gan", measured, magnitudes=True, augment=False, adversarial_weight=0)
    aliased, reference = (np.asarray(images)[0, ..., 0] for images in learner.pair(learner.draw(0, range(1))))
    kspace = helpers.numpy_fft(reference)[None] * make_mask("gauss1d", 30, (32, 32))
    np.testing.assert_allclose(aliased, zero_filled(kspace), atol=1e-5)
    assert not registry.get_recipe("cascade_magnitude").splits(measured)["train"].any_measured


@pytest.mark.parametrize("masks", [helpers.MASK, MaskSource(acceleration=4, acs=4)], ids=str)
@pytest.mark.parametrize("name", ["vigu4", "cascade"])
def test_random_masks_differ_between_examples_and_repeat_between_runs(dataset, name, masks):
    learner = helpers.learner_of(name, dataset, masks, random_masks=True, batch_size=8)
    batch = learner.draw(0, range(8))
    lines = batch["mask"].reshape(len(batch["mask"]), -1, 32)[:, 0]
    assert len(np.unique(lines, axis=0)) > 1
    assert lines[:, 15:17].all()
    assert np.abs(lines.sum(1) - masks.for_shape((32, 32))[0].sum()).max() <= 1
    np.testing.assert_equal(learner.draw(0, range(8)), batch)
    if name == "vigu4":
        for aliased, image, mask in zip(*learner.pair(batch), batch["mask"], strict=True):
            expected = zero_filled(helpers.numpy_fft(image[None, ..., 0]) * mask)
            np.testing.assert_allclose(aliased[..., 0], expected, atol=1e-5)


def test_random_masks_of_a_kind_with_one_pattern_are_refused(fit, tmp_path):
    with pytest.raises(InputError, match="radial 10% has only one pattern"):
        fit("vigu4", tmp_path / "run", MaskSource("radial", 10), random_masks=True)
