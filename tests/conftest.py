import functools
import gc
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import settings
from tensorflow.python.util import tf_stack

import recon_tf
from data_prep.dataset import open_dataset
from recon_tf import startup

pytest.register_assert_rewrite("tests.helpers")
from tests import helpers  # noqa: E402

# Graphs run only a few times here, so optimising them would take most of the time. Commands in processes still do.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
)
# Memory is managed as in our commands. Tracing makes many objects, which the collector would keep searching.
startup.reuse_freed_memory()
gc.freeze()
gc.set_threshold(100_000)
# TensorFlow copies Python's stack for every operation that it traces, and pytest's is deep. One copy serves them all.
tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)
# A second logical CPU stands in for a second GPU.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which is not part of the repository."""
    folder = Path(os.environ.get("SARA_VIGU_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("real scans are absent: set SARA_VIGU_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """A folder of three small volumes."""
    return helpers.write_people(tmp_path_factory.mktemp("people"))


@pytest.fixture(scope="session")
def dataset(people):
    return open_dataset(people, slicing={"size": helpers.SIZE})


@pytest.fixture(scope="session")
def fit(people, dataset):
    """Trains a tiny model into a folder."""
    from recon_tf.training import job

    def fit(model, folder, masks=helpers.MASK, **flags):
        return job.fit(helpers.TINY | {"model": model, "data_dir": people, "run_dir": folder} | flags, masks, dataset)

    return fit


@pytest.fixture(scope="session")
def sara_run(fit, tmp_path_factory):
    """A finished tiny SARA-GAN run. Do not change it."""
    return fit("sara_gan", tmp_path_factory.mktemp("runs") / "sara", max_steps=4)


@pytest.fixture(scope="session")
def vgg():
    from recon_tf.nn.vgg import Vgg16

    return Vgg16()


@pytest.fixture
def page():
    """A page in headless Chromium. The test fails if a script fails or anything is fetched from outside the file."""
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 1000})
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        yield page
        browser.close()
    assert not problems


@pytest.fixture(scope="session")
def shipped():
    """Loads each shipped model once."""
    return functools.cache(recon_tf.load)


@pytest.fixture(scope="session")
def brain():
    """A slice of the embedded sample's test person."""
    return open_dataset(None, ("test",)).splits["test"][8]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log names that are not UTF-8, which xdist cannot send from a worker."""
    report = yield
    report.sections = [(title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections]
    return report
