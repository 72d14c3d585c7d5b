"""Outside methods, several masks, and the files that come of them."""

import csv
import json
import shutil
import subprocess
import sys

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io

import recon_tf
from benchmarks import bart
from data_prep import InputError
from data_prep.mask_source import MaskSource
from recon_tf.deployment.formats import export_model
from recon_tf.evaluation import entrants
from tests import helpers

EVALUATE = "recon_tf.evaluate"
LINES = {"acceleration": 4, "acs": 6, "size": 32}


def zero_filling(kspace, mask=None):
    coils = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(kspace, (-2, -1)), norm="ortho"), (-2, -1))
    return np.linalg.norm(coils, axis=1)


def solved(folder):
    """Each saved input's stem and zero-filled images, with no help from the package."""
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            yield path.stem, zero_filling(file["kspace"][()] * file["mask"][()])


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_cfl(stem, images):
    sizes = [*images.shape[1:], *[1] * 11, len(images)]
    stem.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n")
    np.complex64(1j * images).transpose(0, 2, 1).tofile(stem.with_suffix(".cfl"))


WRITERS = {
    "npy": np.save,
    "cfl": write_cfl,
    "h5": lambda stem, images: write_h5(stem.with_suffix(".h5"), reconstruction=images, kspace=images + 1j),
    "nifti": lambda stem, images: helpers.write_volume(stem.with_suffix(".nii.gz"), images.T),
    "nifti by rows": lambda stem, images: nibabel.save(
        nibabel.Nifti1Image(images.transpose(1, 2, 0), np.eye(4)), stem.with_suffix(".nii")
    ),
    "matlab": lambda stem, images: scipy.io.savemat(stem.with_suffix(".mat"), {"x": images.transpose(1, 2, 0)}),
}


def write_results(inputs, folder, write=np.save, change=lambda images: images):
    folder.mkdir()
    for stem, images in solved(inputs):
        write(folder / stem, change(images))
    return f"{folder.name}={folder}"


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    """Three people's four-coil fastMRI files, whose oversampled readout is cropped to an odd size."""
    folder = tmp_path_factory.mktemp("scanner")
    maps = 1 + 0.4 * np.exp(1j * np.linspace(0, 3, 36) * np.arange(4)[:, None, None])
    for seed in range(3):
        images = np.pad(helpers.head(seed, (36, 32, 3)).T, ((0, 0), (8, 8), (0, 0)))[:, None] * maps
        kspace = np.complex64(helpers.numpy_fft(images) + helpers.random_complex(images.shape, seed))
        write_h5(folder / f"smith{seed}.h5", kspace=kspace, reconstruction_rss=np.zeros((3, 33, 36)))
    return folder


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    """Four people whom no test trains on, each slice unlike the others and unlike its mirror images."""
    folder = tmp_path_factory.mktemp("heads")
    for seed in range(4):
        volume = np.concatenate([helpers.head(20 + 3 * seed + n, (32, 32, 1)) for n in range(3)], axis=2)
        volume[:12, :9] = 0
        helpers.write_volume(folder / f"head{seed}.nii", volume * (1, 0.5, 0.8))
    return folder


@pytest.fixture(scope="module")
def inputs(heads, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    recon_tf.compare({}, data_dir=heads, save_inputs=folder, **LINES)
    return folder


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        ("heads", {"mask": "gauss2d", "rate": [20, 40], "noise_db": 25, "size": 32}),
        ("scanner", {"acceleration": [2, 4], "acs": 8}),
        ("scanner", {"acceleration": [2, 4], "acs": 8, "max_slices": 3}),
    ],
)
def test_zero_filling_outside_ties_with_ours_in_every_format(data, flags, request, tmp_path):
    flags = flags | {"data_dir": request.getfixturevalue(data)}
    recon_tf.compare({}, save_inputs=tmp_path / "inputs", **flags)
    folders = [write_results(tmp_path / "inputs", tmp_path / name, write) for name, write in WRITERS.items()]
    if data == "scanner":
        folders.append(write_results(tmp_path / "inputs", tmp_path / "cropped", change=lambda x: x[:, 7:40]))
    found = recon_tf.compare({"function": zero_filling}, reconstructions=folders, **flags)["masks"]
    assert len(found) == 2
    for summary in found.values():
        scores = [model["psnr"] for model in summary["models"].values()]
        assert scores == pytest.approx([scores[0]] * (len(folders) + 2), abs=1e-3)
        assert not [model for model in summary["models"].values() if "notes" in model]


def test_saved_inputs_hold_no_reference_or_name_and_reconstruct_as_they_are_scored(scanner, tmp_path):
    flags = {"data_dir": scanner, "acceleration": 2, "acs": 12}
    recon_tf.compare({}, save_inputs=tmp_path / "inputs", **flags)
    paths = list((tmp_path / "inputs").glob("*.h5"))
    assert len(paths) == 3
    with h5py.File(paths[0]) as file:
        assert (set(file), set(file.attrs)) == (
            {"kspace", "mask", "ismrmrd_header"},
            {"acceleration", "num_low_frequency", "description"},
        )
        assert (file["kspace"].shape, file["mask"].shape) == ((3, 4, 48, 36), (36,))
        assert np.array_equal(file["kspace"][()].any((0, 1, 2)), file["mask"])
    assert "smith" not in str(paths)
    for kind in ("nii.gz", "dcm"):
        places = ["--input", tmp_path / "inputs", "--output", tmp_path / kind[:3], "--format", kind]
        helpers.call("recon_tf.reconstruct", *places, "--model=grappa")
    folders = [f"{kind}={tmp_path / kind}" for kind in ("nii", "dcm")]
    _, *scores = recon_tf.compare({"ours": "grappa"}, reconstructions=folders, **flags)["models"].values()
    assert [one["psnr"] for one in scores] == pytest.approx([scores[0]["psnr"]] * 3, abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x[:2], r"is 2x32x32, and \(slice, row, column\) must be 3x32x32"),
        (lambda x: x[:, 1:], "is 3x31x32"),
        (lambda x: np.stack([x, x], 1), "3x2x32x32 array, and .* must be 3x32x32"),
        (lambda x: x * 32, r"wrongly scaled, 3\d.\d times"),
        (lambda x: x * 0.8, r"wrongly scaled, 0.8\d* times"),
        (lambda x: x * 0, "wrongly scaled, 0 times"),
        (lambda x: x * np.reshape([1, 1.6, 1], (3, 1, 1)), "wrongly scaled in slice 1"),
        (lambda x: x.swapaxes(1, 2), "rows and columns swapped"),
        (lambda x: x[:, ::-1], "upside down"),
        (lambda x: x[::-1], "reverse order"),
        (lambda x: np.fft.fftshift(x, (1, 2)), "missing fftshift"),
        (lambda x: np.roll(x, (1, -1), (1, 2)), r"shifted by \(1, -1\)"),
        (lambda x: np.roll(x, 1, 2), r"shifted by \(0, 1\)"),
        (lambda x: x * np.nan, "NaN"),
    ],
)
def test_a_faulty_result_is_named_and_nothing_is_written(change, message, heads, inputs, tmp_path):
    results = write_results(inputs, tmp_path / "mine", change=change)
    with pytest.raises(InputError, match=message) as refusal:
        recon_tf.compare({}, reconstructions=results, data_dir=heads, output_dir=tmp_path / "out", **LINES)
    assert f"4 of mine's 4 results cannot be scored: {tmp_path}/mine/" in str(refusal.value)
    assert not (tmp_path / "out").exists()


def test_results_for_other_cases_are_missing_and_two_for_one_are_ambiguous(heads, inputs, tmp_path):
    flags = LINES | {"reconstructions": write_results(inputs, tmp_path / "mine"), "data_dir": heads}
    for other in ({"noise_db": 20}, {"max_slices": 4}, {"acs": 8}, {"size": 16}, {"acceleration": 8}):
        with pytest.raises(InputError, match=r"4 of mine's 4 .* is missing from"):
            recon_tf.compare({}, **flags | other)
    shutil.copytree(inputs, tmp_path / "mine/inputs")
    first = next((tmp_path / "mine").glob("*.npy"))
    write_cfl(first, np.load(first))
    with pytest.raises(InputError, match=r"1 of .* both .*cfl and .*npy"):
        recon_tf.compare({}, **flags)
    first.unlink()
    first.with_suffix(".cfl").unlink()
    first.with_suffix(".hdr").unlink()
    with pytest.raises(InputError, match=f"1 of .* {first.stem} is missing"):
        recon_tf.compare({}, **flags)


@pytest.mark.skipif(not shutil.which("bart"), reason="bart is not installed")
@pytest.mark.parametrize("shape", [(33, 35), (32, 35), (32, 34)])
def test_barts_images_of_any_size_are_in_place_and_in_phase(shape, tmp_path):
    image = np.random.default_rng(0).uniform(1, 2, shape)
    kspace = np.complex64(helpers.numpy_fft(image))[None]
    assert bart.pics(kspace, "-R Q:0.0001", cache=False)[0].real == pytest.approx(image, abs=0.05)
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["kspace"], file.attrs["description"] = kspace[None], "simulated"
    subprocess.run([sys.executable, helpers.ROOT / "examples/own_method/run_bart.py", tmp_path, tmp_path], check=True)
    found = np.fromfile(tmp_path / "scan.cfl", np.complex64).reshape(shape, order="F")
    assert found.real == pytest.approx(image, abs=0.05)


def test_a_slight_error_of_scale_is_noted_and_scored_as_it_is(heads, inputs, tmp_path):
    results = write_results(inputs, tmp_path / "files", change=lambda x: 0.9 * x)
    found = recon_tf.compare(
        {"f": lambda k, m: 0.9 * zero_filling(k)}, reconstructions=results, data_dir=heads, **LINES
    )
    plain, function, files = found["models"].values()
    assert plain["psnr"] - 0.1 > files["psnr"] == pytest.approx(function["psnr"], abs=1e-3)
    assert all("times as bright" in one["notes"][0] for one in (function, files))
    with pytest.raises(InputError, match=r"f returned shape \(\d+, 1, 32, 32\)"):
        recon_tf.compare({"f": lambda kspace, mask: kspace}, data_dir=heads, **LINES)


def test_a_saved_model_ties_with_its_run_and_knows_its_people(people, sara_run, tmp_path):
    export_model(recon_tf.load(sara_run), tmp_path / "export")
    flags = {"data_dir": people, "mask": "gauss1d", "rate": 30, "size": 32}
    run, export = (recon_tf.compare({"m": folder}, **flags) for folder in (sara_run, tmp_path / "export"))
    assert export["people"] == run["people"] == 1
    assert export["models"]["m"]["psnr"] == pytest.approx(run["models"]["m"]["psnr"], abs=1e-3)
    assert abs(run["models"]["m"]["psnr"] - run["models"]["zero_filled"]["psnr"]) > 0.01
    assert str(people) not in (tmp_path / "export/assets.extra/run.json").read_text()
    shutil.rmtree(tmp_path / "export/assets.extra")
    assert "no record" in recon_tf.compare({"m": tmp_path / "export"}, **flags)["models"]["m"]["notes"][0]
    (tmp_path / "export/saved_model.pb").write_text("cut")
    with pytest.raises(InputError, match="cannot be opened as a SavedModel"):
        recon_tf.load(tmp_path / "export")


def test_labels_and_folders_may_hold_equals_signs(sara_run, tmp_path):
    runs = [str(shutil.copytree(sara_run, tmp_path / name / "run")) for name in ("lr=1", "lr=2")]
    texts = [*runs, f"TV (w=2)={runs[0]}", "Plain=zero_filled", "sense", "sense"]
    rows = entrants.as_rows(list(map(entrants.from_model_flag, texts)))
    assert list(entrants.short_names(rows).values()) == ["Plain", "lr=1/run", "lr=2/run", "TV (w=2)", "sense"]
    for texts, message in ((["=sense"], "lacks a label"), (["a=sense", "a=grappa"], "two"), (["a=b"], "b is neither")):
        with pytest.raises(InputError, match=message):
            entrants.as_rows(list(map(entrants.from_model_flag, texts)))
    with pytest.raises(InputError, match="2 of the runs labelled a were trained for gauss1d 30%"):
        entrants.for_mask([entrants.from_model_flag(f"a={run}") for run in runs], helpers.MASK)


def test_one_table_across_masks_marks_a_model_on_another_mask(heads, sara_run, fit, tmp_path, page):
    other, out = fit("sara_gan", tmp_path / "run", MaskSource("gauss1d", 50), max_steps=1), tmp_path / "out"
    label = "<b>50% & $λ"
    flags = ["--data_dir", heads, "--size=32", "--output_dir", out, "--scores=nmse,psnr"]
    flags += [f"--model=Each={sara_run}", f"--model=Each={other}", f"--model={label}={other}"]
    flags += ["--mask=gauss1d", "--rate=30", "--rate=50"]
    with pytest.raises(InputError, match=r"trained for gauss1d 50% and this mask samples 3\d%"):
        helpers.call(EVALUATE, *flags)
    assert not (out / "summary.json").exists()
    assert "† trained for gauss1d 50%" in helpers.call(EVALUATE, *flags, "--any_mask")
    summary = json.loads((out / "summary.json").read_text())["masks"]
    assert summary["gauss1d 50%"]["models"]["Each"]["psnr"] == summary["gauss1d 50%"]["models"][label]["psnr"]
    assert summary["gauss1d 30%"]["models"]["Each"]["psnr"] != summary["gauss1d 30%"]["models"][label]["psnr"]
    for name in ("table.csv", "slices.csv"):
        rows = csv.DictReader((out / name).read_text().splitlines())
        assert {(row["model"], row["mask"]) for row in rows if row["trained_for"]} == {(label, "gauss1d 30%")}
    assert (out / "table.md").read_text().count("†") == (out / "table.tex").read_text().count("dagger") == 3
    assert (out / "comparison.pdf").read_bytes().count(b"/Type /Page ") == 2
    helpers.compile_latex(r"\input{out/table}", tmp_path)
    page.goto((out / "report.html").as_uri())
    assert page.locator("#comparison td:first-child").all_inner_texts()[1:] == [
        "zero_filled",
        "Each",
        label,
    ]
    assert page.locator("#comparison th[colspan='2']").all_inner_texts() == list(summary)
    best = [f"{one['models'][one['best']]['psnr']:.2f}" for one in summary.values()]
    for column, value in zip((3, 5), best, strict=True):
        assert set(page.locator(f"#comparison td:nth-child({column}) b").all_inner_texts()) == {value}
    chances = [m.get("p_against_best", {}) for one in summary.values() for m in one["models"].values()]
    marks = sum(one.get(score, 1) < 0.05 for one in chances for score in ("psnr", "nmse"))
    assert page.inner_text("#comparison").count("*") == marks > 0
    assert page.inner_text("#comparison").count("†") == 2


def test_saving_inputs_again_works_and_replaces_nothing_else(heads, tmp_path):
    flags = ["--data_dir", heads, "--size=32", "--acceleration=4", "--acs=6", "--save_inputs", tmp_path]
    for _ in range(2):
        helpers.call(EVALUATE, *flags)
    (mine := next(tmp_path.glob("*.h5"))).write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        helpers.call(EVALUATE, *flags)
    assert mine.read_text() == "mine"
    with pytest.raises(InputError, match="inside the data"):
        helpers.call(EVALUATE, *flags[:-1], heads / "inputs")
    with pytest.raises(InputError, match="--output_dir is required"):
        helpers.call(EVALUATE, *flags[:-2])
