"""Packaging. The run-time dependencies are listed once, in requirements.txt."""

from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
SIEMENS, ONNX, OPENVINO = (
    ["twixtools"],
    ["tf2onnx>=1.17", "onnxruntime"],
    ["tf2onnx>=1.17", "openvino>=2026.5", "nncf>=3.5"],
)

setup(
    name="sara-vigu",
    version="0.2.0",
    description="Reconstruction of undersampled MRI in TensorFlow: SARA-GAN, ViGU and a pretrained cascade",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.14",
    packages=[*find_packages(include=["data_prep*", "recon_tf*", "sara_gan_tf*", "vigu_tf*"]), "checkpoints"],
    package_data={
        "checkpoints": ["pretrained/*/*"],
        "data_prep": ["sample/*.md", "sample/*/*"],
        "": ["*.html", "*.csv"],
    },
    include_package_data=False,
    install_requires=(HERE / "requirements.txt").read_text(encoding="utf-8").splitlines(),
    extras_require={
        "gpu": ["tensorflow[and-cuda]"],
        "siemens": SIEMENS,
        "onnx": ONNX,
        "openvino": OPENVINO,
        "test": ["pytest", "pytest-xdist", "hypothesis", "playwright", "ruff", "mypy", *SIEMENS, *ONNX, *OPENVINO],
    },
)
