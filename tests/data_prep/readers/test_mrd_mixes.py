"""One known object, written to MRD under random mixes of what scanners and converters do."""

import ismrmrd
import numpy as np
import pytest

from data_prep.errors import InputError
from tests.data_prep.readers import samples
from tests.data_prep.readers.samples import assert_close, fft, mrd_xml, read, readout

SEEDS = range(80)
FEATURES = (
    *("volume", "oversampled", "asymmetric", "partial", "wrong_centre", "stated_centre", "accelerated", "separate"),
    *("from_zero", "bipolar", "centre_as_turned", "unflagged", "averages", "users", "dummies", "chopped", "declared"),
    *("two_partitions", "stale_matrix", "shuffled", "spike", "stream"),
)
UNSUPPORTED = {"multiband": "multiband", "epi": "EPI", "gain": "gain"}


def write(path, has, rng):
    """Returns the `(frame and slice, coil, row, column)` k-space that the file holds."""
    depth, rows, lines = 8 if "volume" in has else 1, int(rng.choice([32, 40])), int(rng.choice([32, 36, 48]))
    length = rows * (2 if "oversampled" in has else 1)
    images = np.pad(samples.phantom(depth, rows, lines), ((0, 0), ((length - rows) // 2,) * 2, (0, 0)))
    full = fft(samples.coil_images(images, 3), (0, 2, 3))
    full += (rng.normal(size=(*full.shape, 2)) @ [1, 1j]).astype("c8")
    first_sample, first_line = length // 4 * ("asymmetric" in has), lines // 4 * ("partial" in has)
    is_imaging = np.arange(lines) % (2 if "accelerated" in has else 1) == 0
    is_acs = (np.abs(np.arange(lines) - lines / 2 + 0.5) < 6) & ("accelerated" in has)
    kept = (is_imaging | (is_acs & ("separate" not in has))) & (np.arange(lines) >= first_line)
    if "spike" in has:
        full[0, :, -3, -2] = 30 * np.abs(full).max()
    frames = [(user, echo) for user in range(1 + ("users" in has)) for echo in range(1 + ("bipolar" in has))]

    acquisitions = []

    def add(data, line, flags, user=0, echo=0, first=first_line, **fields):
        centre, data = length // 2 - first_sample, data[:, first_sample:]
        if echo or ("epi" in has and line % 4 == 2):
            data = data[:, ::-1]
            centre = centre if "centre_as_turned" in has else data.shape[1] - 1 - centre
            flags = flags + [ismrmrd.ACQ_IS_REVERSE] * (not (echo and "unflagged" in has) or "epi" in has)
        sign = (-1) ** (line - first) if "chopped" in has else 1
        acquisitions.append(readout(sign * data, line - first, *flags, center_sample=centre, contrast=echo, **fields))
        acquisitions[-1].idx.user[0] = user
        acquisitions[-1].idx.user[5] = (lines // 2 - first) * ("stated_centre" in has)

    for z, line in np.ndindex(depth, lines):
        data, at = full[z, :, :, line], {"kspace_encode_step_2": z}
        if is_acs[line] and "separate" in has:
            add(3j * data, line, [20], first=lines // 2 - 6 if "from_zero" in has else first_line, **at)
        flags = [21 if is_imaging[line] else 20] if is_acs[line] and "separate" not in has else []
        flags += [29] * ("gain" in has and abs(line - lines // 2) < 3)
        for user, echo in frames * int(kept[line]):
            for average, weight in enumerate((0.5, 1.5) if "averages" in has else (1,)):
                add(weight * (1 + user + 2 * echo) * data, line, flags, user, echo, average=average, **at)
    for flag in (23, 24, 27) * ("dummies" in has):
        add(9 * full[0, :, :, 0], lines // 2, [flag])
    if "shuffled" in has:
        acquisitions = [acquisitions[n] for n in rng.permutation(len(acquisitions))]

    declared = rows if "stale_matrix" in has and "asymmetric" not in has else length
    xml = mrd_xml(
        (declared, lines, 2 if "two_partitions" in has and depth == 1 else depth),
        (rows, lines, depth),
        centre=lines // 2 - first_line * ("wrong_centre" not in has),
        mode="separate" if "separate" in has else "embedded",
        vendor="GE" if "chopped" in has else "SIEMENS",
        parameters={"ChopY": 0} if {"chopped", "declared"} <= has else {},
        multiband=2 * ("multiband" in has),
    )
    (samples.write_stream if "stream" in has else samples.write_mrd)(path, xml, acquisitions)
    full[:, :, :first_sample] = 0
    slices = np.fft.fftshift(np.fft.ifft(np.fft.ifftshift(full * kept, 0), axis=0, norm="ortho"), 0)
    return np.concatenate([(1 + user + 2 * echo) * slices for user, echo in frames]), (rows, lines)


def mix(seed):
    rng = np.random.default_rng(seed)
    return {name for name in FEATURES if rng.random() < 0.35}, rng


@pytest.mark.parametrize("seed", SEEDS)
def test_the_object_comes_back(tmp_path, seed):
    has, rng = mix(seed)
    expected, shape = write(tmp_path / "scan.mrd", has, rng)
    scan = read(tmp_path / "scan.mrd")
    assert scan.image_shape == shape, has
    kspace = scan.kspace[:]
    assert kspace.shape == expected.shape, has
    assert_close(kspace * np.sign(np.vdot(kspace, expected).real), expected)


@pytest.mark.parametrize("seed", SEEDS[:5])
@pytest.mark.parametrize(("feature", "cause"), UNSUPPORTED.items())
def test_what_is_unsupported_is_refused_by_name(tmp_path, seed, feature, cause):
    has, rng = mix(seed)
    write(tmp_path / "scan.mrd", has | {feature}, rng)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "scan.mrd")
