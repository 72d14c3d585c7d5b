"""Small scans written with each format's own library, and NumPy's FFT as the reference."""

import shutil
import struct
import subprocess

import h5py
import ismrmrd
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
import scipy.ndimage
from PIL import Image
from scipy.spatial.transform import Rotation

from data_prep.errors import InputError
from data_prep.readers import ReadOptions, read_scans
from data_prep.sampling import plain_reconstruction
from data_prep.scans import KspaceScan

OBLIQUE = Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix()
PATIENT = {"PatientName": "Müller^Zoë", "PatientID": "MRN-4711", "PatientBirthDate": "19570312"}


def run(program, *arguments, check=True):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run(
        [program, *map(str, arguments)], check=check, capture_output=True, text=True, errors="replace"
    )


def read(path, **flags):
    (scan,) = read_scans(path, ReadOptions(**flags))
    return scan


def image_of(path, **flags):
    scan = read(path, **flags)
    return plain_reconstruction(scan) if isinstance(scan, KspaceScan) else np.abs(scan.images)


def refusal(path, **flags):
    """The one line with which `path` is refused."""
    with pytest.raises(InputError) as caught:
        image_of(path, **flags)
    message = str(caught.value)
    assert "\n" not in message
    assert path.stem in message
    return message


def assert_close(actual, expected, tolerance=1e-5):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_in_space(images, affine, reference, tolerance=1e-4):
    """Every voxel lies within 0.01 mm of one of the NIfTI `reference`'s, and has its value."""
    voxels = np.indices(images.shape).reshape(3, -1).T
    there = nibabel.affines.apply_affine(np.linalg.inv(reference.affine) @ affine, voxels)
    nearest = np.rint(there).astype(int)
    assert np.linalg.norm((there - nearest) @ reference.affine[:3, :3].T, axis=1).max() < 0.01
    assert nearest.min() == 0
    assert_close(images.ravel(), reference.get_fdata()[tuple(nearest.T)], tolerance)


def dcm2niix(path, folder):
    folder.mkdir()
    single = ["-s", "y"] if path.is_file() else []
    run("dcm2niix", "-g", "i", "-p", "n", "-b", "n", *single, "-z", "n", "-f", "out", "-o", folder, path)
    (result,) = folder.glob("*.nii")
    return nibabel.load(result)


def fft(array, axes=(-2, -1)):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(array, axes), axes=axes, norm="ortho"), axes).astype("c8")


def direct_sum(images, points):
    """`(..., row, column)` images' transform at `(..., 2)` cycles per pixel."""
    down, across = (
        np.exp(-2j * np.pi * np.outer(points[..., axis], np.arange(size) - size // 2)) / np.sqrt(size)
        for axis, size in enumerate(images.shape[-2:])
    )
    return ((down @ images) * across).sum(-1).reshape(*images.shape[:-2], *points.shape[:-1])


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def phantom(slices=3, rows=48, columns=40):
    """Whole-numbered `(slice, row, column)` ellipses with no symmetry and other detail in each slice."""
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    texture = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(slices, rows, columns)), (0, 1, 1))
    return np.rint((x**2 + y**2 < 0.6) * (600 + 200 * (texture > 0) + 100 * x)).astype(np.float32)


def coil_images(images, coils=4):
    """`(slice, coil, row, column)` images whose root sum of squares is `images`."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in images.shape[1:]), indexing="ij")
    angles = 2 * np.pi * np.arange(coils)[:, None, None] / coils
    maps = np.exp((1 + 0.5j) * (x * np.cos(angles) + y * np.sin(angles)) + 1j * angles)
    return images[:, None] * maps / np.linalg.norm(maps, axis=0)


def write_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    path.write_bytes(array.astype("<c8").tobytes(order="F"))
    return path


def read_cfl(path):
    shape = [int(word) for word in path.with_suffix(".hdr").read_text().splitlines()[1].split()]
    return np.fromfile(path, "<c8").reshape(shape, order="F").squeeze()


def write_h5(path, attrs=(), **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attrs)
    return path


def write_mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file[name] = np.ascontiguousarray(array.T, np.complex128).view([("real", "f8"), ("imag", "f8")])
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def mrd_xml(
    encoded, recon=None, fov=None, recon_fov=None, centre=None, trajectory="cartesian", mode=None, vendor=None,
    parameters=None, multiband=0, **sections,
):  # fmt: skip
    """Sizes are (x, y, z); a field of view defaults to 2 mm a sample. `sections` go to the header as they are."""
    xsd = ismrmrd.xsd

    def space(size, mm):
        matrix = xsd.matrixSizeType(**dict(zip("xyz", size, strict=True)))
        view = xsd.fieldOfViewMm(**dict(zip("xyz", mm or [2.0 * n for n in size], strict=True)))
        return xsd.encodingSpaceType(matrixSize=matrix, fieldOfView_mm=view)

    limit = xsd.limitType(minimum=0, maximum=encoded[1] - 1, center=encoded[1] // 2 if centre is None else centre)
    factor = xsd.accelerationFactorType(kspace_encoding_step_1=2, kspace_encoding_step_2=1)
    parallel = mode and xsd.parallelImagingType(
        accelerationFactor=factor, calibrationMode=xsd.calibrationModeType(mode)
    )
    if multiband:
        parallel.multiband = xsd.multibandType(
            spacing=[xsd.multibandSpacingType(dZ=[30.0])],
            deltaKz=0.0,
            multiband_factor=multiband,
            calibration=xsd.multibandCalibrationType("separable2D"),
            calibration_encoding=0,
        )
    longs = [xsd.userParameterLongType(name=name, value=value) for name, value in (parameters or {}).items()]
    encoding = xsd.encodingType(
        encodedSpace=space(encoded, fov),
        reconSpace=space(recon or encoded, recon_fov),
        encodingLimits=xsd.encodingLimitsType(kspace_encoding_step_1=limit),
        trajectory=xsd.trajectoryType(trajectory),
        parallelImaging=parallel,
    )
    header = xsd.ismrmrdHeader(
        subjectInformation=xsd.subjectInformationType(patientName="Doe^Jane", patientID=PATIENT["PatientID"]),
        acquisitionSystemInformation=xsd.acquisitionSystemInformationType(systemVendor=vendor),
        experimentalConditions=xsd.experimentalConditionsType(H1resonanceFrequency_Hz=63_500_000),
        encoding=[encoding],
        userParameters=xsd.userParametersType(userParameterLong=longs),
        **sections,
    )
    return xsd.ToXML(header)


def readout(data, line=0, *flags, **fields):
    """An acquisition of `(coil, sample)` data; `fields` go to its header or its counters."""
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(data, np.complex64))
    acquisition.center_sample = data.shape[1] // 2
    acquisition.idx.kspace_encode_step_1 = line
    for flag in flags:
        acquisition.set_flag(flag)
    for name, value in fields.items():
        setattr(acquisition.idx if hasattr(acquisition.idx, name) else acquisition, name, value)
    return acquisition


def readouts(kspace, lines=None, *flags, **fields):
    """The acquisitions of one `(coil, readout, phase)` slice."""
    return [readout(kspace[..., n], n, *flags, **fields) for n in (range(kspace.shape[-1]) if lines is None else lines)]


def write_mrd(path, xml, acquisitions):
    with ismrmrd.Dataset(path, mode="w") as dataset:
        dataset.write_xml_header(xml)
    with ismrmrd.File(str(path), "a") as file:
        file["dataset"].acquisitions = acquisitions
    return path


def write_stream(path, xml, acquisitions):
    with path.open("wb") as file, ismrmrd.ProtocolSerializer(file) as stream:
        for message in (ismrmrd.xsd.CreateFromDocument(xml), *acquisitions):
            stream.serialize(message)
    return path


def write_dat(path, blocks, size, protocol=(), config=""):
    """A Siemens VB file of a transverse slice, `size` lines square. A block is `(data, flags, counters and fields)`."""
    definitions = pytest.importorskip("twixtools.mdh_def", reason="the siemens extra is not installed")
    slab = {"dThickness": 2, "dReadoutFOV": 2 * size, "dPhaseFOV": 2 * size}
    fields = {"sKSpace.ucDimension": "0x2", "sKSpace.lBaseResolution": size, "sKSpace.lPhaseEncodingLines": size}
    fields |= {f"sSliceArray.asSlice[0].{name}": value for name, value in slab.items()} | dict(protocol)
    text = "".join(f"{name} = {value}\n" for name, value in fields.items())
    buffers = {"Config": config, "Meas": "", "MeasYaps": f"### ASCCONV BEGIN ###\n{text}### ASCCONV END ###"}
    header = b"".join(
        f"{name}\0".encode() + struct.pack("<I", len(one)) + one.encode() for name, one in buffers.items()
    )
    content = [(struct.pack("<II", 16384, len(buffers)) + header).ljust(16384, b"\0")]
    for data, flags, values in [*blocks, (np.zeros((1, 16)), ["ACQEND"], {})]:
        head = definitions.VB17_header(
            SamplesInScan=data.shape[1], UsedChannels=len(data), CenterCol=data.shape[1] // 2
        )
        head.FlagsAndDMALength = len(data) * (128 + 8 * data.shape[1])
        head.EvalInfoMask = sum(1 << definitions.mask_dict[flag] for flag in flags)
        head.CenterLin, head.SliceData.Quaternion[0] = size // 2, 1
        for name, value in values.items():
            owner = next(one for one in (head.Counter, head.SliceData.SlicePos, head) if hasattr(one, name))
            setattr(owner, name, value)
        content += [bytes(head) + coil.astype("<c8").tobytes() for coil in data]
    path.write_bytes(b"".join(content))
    return path


def write_dicom(folder, images, name="{:03d}.dcm", series=1, first=0, **fields):
    """An oblique series with 1.5 mm between rows, 2 between columns and 5 between slices; returns its files."""
    folder.mkdir(parents=True, exist_ok=True)
    files = []
    for index, image in enumerate(images):
        dataset = pydicom.Dataset()
        dataset.SpecificCharacterSet = "ISO_IR 100"
        dataset.update(PATIENT)
        dataset.SOPClassUID, dataset.Modality = pydicom.uid.MRImageStorage, "MR"
        dataset.StudyInstanceUID, dataset.FrameOfReferenceUID = "1.2.3.4", "1.2.3.5"
        dataset.SeriesInstanceUID, dataset.SeriesNumber = f"1.2.3.6.{series}", series
        dataset.InstanceNumber = first + index + 1
        dataset.ImageOrientationPatient = [f"{value:.8f}" for value in OBLIQUE.T[:2].ravel()]
        dataset.ImagePositionPatient = [f"{value:.5f}" for value in (-30, 12, 40) + 5 * index * OBLIQUE[:, 2]]
        dataset.PixelSpacing, dataset.SliceThickness = [1.5, 2], 4
        dataset.set_pixel_data(image.astype(np.uint16), "MONOCHROME2", 16)
        with pydicom.config.disable_value_validation():
            dataset.update(fields)
        files.append(folder / name.format(first + index))
        dataset.save_as(files[-1], enforce_file_format=True)
    return files


def write_every_format(folder):
    """`phantom()` in each format, laid out as that format's users would."""
    images = phantom()
    coils = coil_images(images)
    kspace = fft(coils)
    upright = np.diag([-1.0, -1, 3, 1])
    for name, kind in (("a.nii", "Nifti1Image"), ("a.nii.gz", "Nifti2Image"), ("pair.hdr", "Nifti1Pair")):
        getattr(nibabel, kind)(images.T, upright).to_filename(folder / name)
    nibabel.MGHImage(images.T, upright).to_filename(folder / "a.mgz")
    write_dicom(folder / "dicom", images)
    pages = [Image.fromarray(image.astype(np.uint16)) for image in images]
    pages[0].save(folder / "a.tif", save_all=True, append_images=pages[1:])
    (folder / "pngs").mkdir()
    for number, page in zip((2, 10, 100), pages, strict=True):
        page.save(folder / "pngs" / f"slice{number}.png")
    np.save(folder / "a.npy", kspace)
    np.save(folder / "images.npy", images)
    np.savez_compressed(folder / "a.npz", kspace=kspace, mask=np.ones((48, 40)))
    scipy.io.savemat(folder / "v5.mat", {"raw": kspace.transpose(2, 3, 1, 0), "te": 5.0})
    write_mat73(folder / "v73.mat", raw=kspace.transpose(2, 3, 1, 0))
    write_cfl(folder / "a.cfl", kspace.transpose(2, 3, 0, 1))
    write_h5(folder / "fastmri.h5", kspace=kspace, ismrmrd_header=mrd_xml((48, 40, 1)))
    acquisitions = [item for index, one in enumerate(kspace) for item in readouts(one, slice=index)]
    write_mrd(folder / "mrd.h5", mrd_xml((48, 40, 1)), acquisitions)
    np.save(folder / "calgary.npy", np.fft.fft2(images).astype("c8")[..., None].view("f4"))
    channels = np.fft.fftshift(np.fft.fft2(coils), (2, 3)).transpose(0, 2, 3, 1)
    write_h5(folder / "calgary.h5", kspace=np.ascontiguousarray(channels, "c8").view("f4"))
