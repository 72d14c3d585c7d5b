"""Imports point down, and commands start without TensorFlow."""

import ast
import graphlib

import pytest

from tests import helpers

FORBIDDEN = {
    "data_prep": {"tensorflow", "keras", "recon_tf", "sara_gan_tf", "vigu_tf"},
    "recon_tf": {"sara_gan_tf", "vigu_tf"},
    "sara_gan_tf": {"vigu_tf"},
    "vigu_tf": {"sara_gan_tf"},
}
BACKEND_FREE = """recon_tf/physics/fft.py recon_tf/physics/operators.py recon_tf/physics/coil_maps.py
    recon_tf/nn/layers.py recon_tf/nn/discriminator.py recon_tf/nn/vgg.py
    recon_tf/physics/autocalibration.py recon_tf/cascade/layers.py recon_tf/cascade/problem.py
    recon_tf/cascade/network.py sara_gan_tf/generator.py sara_gan_tf/attention.py sara_gan_tf/augment.py
    sara_gan_tf/losses.py vigu_tf/graph.py vigu_tf/blocks.py vigu_tf/unet.py vigu_tf/losses.py""".split()  # noqa: SIM905
COMMANDS = """sara_gan_tf.train vigu_tf.train recon_tf.train data_prep.prepare recon_tf.reconstruct recon_tf.evaluate
    recon_tf.export recon_tf.reproduce vigu_tf.graphs""".split()  # noqa: SIM905


def imported(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.partition(".")[0] for name in names}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_down(package):
    found = {path: imported(path) & FORBIDDEN[package] for path in (helpers.ROOT / package).rglob("*.py")}
    assert len(found) > 5
    assert not {path: names for path, names in found.items() if names}


def test_no_import_cycle_even_inside_functions():
    paths = [path.relative_to(helpers.ROOT) for package in FORBIDDEN for path in (helpers.ROOT / package).rglob("*.py")]
    modules = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in ast.walk(ast.parse((helpers.ROOT / path).read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in modules else node.module for name in names}
    assert "recon_tf.methods.trained" in graph["recon_tf.registry"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize("path", BACKEND_FREE)
def test_networks_and_physics_do_not_import_tensorflow(path):
    assert "tensorflow" not in imported(helpers.ROOT / path)


@pytest.mark.parametrize("module", COMMANDS)
def test_help_is_short_and_loads_nothing_heavy(module):
    status, output, imports = helpers.run(module, "--help", PYTHONPROFILEIMPORTTIME="1")
    assert status == 0
    assert "--flagfile" in output
    assert len(output.splitlines()) < 60
    assert "numpy" in imports
    assert not [name for name in ("tensorflow", "keras", "matplotlib", "skimage") if f" {name}\n" in imports]
