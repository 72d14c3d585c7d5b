import numpy as np
import pytest
import scipy.ndimage
import scipy.special
from PIL import Image

from data_prep import InputError
from recon_tf.evaluation.cost import count_macs, count_parameters
from recon_tf.runs import checkpoint
from tests import helpers
from tests.references import numpy_vgg
from vigu_tf import losses
from vigu_tf.baselines import npidd, swinmr
from vigu_tf.discriminator import UNetDiscriminator
from vigu_tf.graph_figures import StageGraph
from vigu_tf.graph_figures import page as graph_page
from vigu_tf.learner import ViguLearner
from vigu_tf.unet import Vigu

RNG = np.random.default_rng(0)
RESULT, REFERENCE = np.float32(RNG.random((2, 2, 32, 32, 1)))


def test_charbonnier_losses():
    error = np.fft.fft2((RESULT - REFERENCE)[..., 0])
    expected = np.mean([np.sqrt(part**2 + 1e-9).mean() for part in (error.real, error.imag)])
    assert float(losses.frequency_loss(RESULT, REFERENCE, 32)) == pytest.approx(expected, rel=1e-5)
    assert float(losses.charbonnier(np.float32([0, -3e-5]))) == pytest.approx((1e-9**0.5 + 1.9e-9**0.5) / 2, rel=1e-5)


def test_perceptual_loss(vgg):
    ours, theirs = (numpy_vgg(images[0, ..., 0])[0] for images in (RESULT, REFERENCE))
    expected = sum(w * np.abs(a - b).mean() for w, a, b in zip((0.1, 0.1, 1, 1, 1), ours, theirs, strict=True))
    assert float(losses.perceptual_loss(RESULT[:1], REFERENCE[:1], vgg)) == pytest.approx(expected, rel=1e-4)


def test_the_papers_schedule_and_dilations():
    assert [ViguLearner.paper_rate(None, step) for step in (0, 49_999, 50_000, 59_999, 60_000)] == [
        1,
        1,
        0.5,
        0.5,
        0.25,
    ]
    dilations = [[block.dilation for block in stage.blocks] for stage in Vigu().stages]
    assert dilations == [[1, 1, 1], [1, 2, 2], [2, 2, 3], [3], [3, 3, 4], [4, 4, 4], [5, 5, 5]]


def test_the_discriminator_has_its_published_size():
    network = UNetDiscriminator()
    assert network(RESULT).shape == RESULT.shape
    assert count_parameters(network) == 4_781_249
    assert count_macs(network) / 1e9 == pytest.approx(37.9, abs=0.05)


@pytest.mark.parametrize("shift", [0, 4])
def test_shifted_window_attention_against_a_loop_over_pixels(shift):
    layer, x = swinmr.WindowAttention(6, 2, shift), np.float32(RNG.standard_normal((2, 16, 24, 6)))
    layer(x)
    layer.set_weights([RNG.normal(0, 0.5, weight.shape) for weight in layer.weights])
    ours, table = np.asarray(layer(x))[1], layer.table.numpy().reshape(2, 15, 15)
    query, key, value = (x[1] @ layer.qkv.kernel.numpy() + layer.qkv.bias.numpy()).reshape(-1, 3, 2, 3).swapaxes(0, 1)
    places = np.indices((16, 24)).reshape(2, -1).T
    for number, place in enumerate(places):
        near = ((places - shift) // 8 == (place - shift) // 8).all(1)  # a shifted grid of windows, with no wrapping
        bias = table[:, *(place - places[near] + 7).T]
        weights = scipy.special.softmax(np.einsum("hd,nhd->hn", query[number], key[near]) / np.sqrt(3) + bias, axis=1)
        mixed = np.einsum("hn,nhd->hd", weights, value[near]).ravel()
        np.testing.assert_allclose(
            ours[*place], mixed @ layer.project.kernel.numpy() + layer.project.bias.numpy(), atol=1e-4
        )


def test_edges_are_sobels():
    expected = np.mean(
        [np.abs(scipy.ndimage.sobel(RESULT[0, ..., 0], axis, mode="constant")) for axis in (0, 1)], axis=0
    )
    np.testing.assert_allclose(npidd.edges(RESULT)[0, ..., 0], expected, atol=1e-5)


@pytest.mark.exhaustive
def test_graphs_of_a_gan_whose_discriminator_learns_every_fifth_step(fit, people, sara_run, tmp_path):
    run = fit("vigu2_gan", tmp_path / "run", max_steps=6)
    with checkpoint.open_arrays(run / checkpoint.STATE) as state:
        assert [state.get_tensor(f"{name}_optimizer/0") for name in ("generator", "discriminator")] == [6, 2]
    flags = ["vigu_tf.graphs", "--input", people / "person0.nii.gz", "--output", tmp_path / "graphs.png"]
    for bad, cause in (
        ([run, "--node=99,0"], "0 to 31"),
        ([run, "--slice=9"], "4 non-empty"),
        ([sara_run], "no graphs"),
    ):
        with pytest.raises(InputError, match=cause):
            helpers.call(*flags, "--model", *bad)
    helpers.call(*flags, "--model", run, "--stage=2", "--node=10,20")
    red, green, _ = np.int32(Image.open(tmp_path / "graphs.png").convert("RGB")).transpose(2, 0, 1)
    assert min((red - green > 100).sum(), (green - red > 100).sum()) > 100


def test_a_click_shows_that_patchs_neighbours(page, tmp_path):
    graphs = [
        StageGraph("fine", 4, 16, RNG.integers(0, 6, (8, 12, 9))),
        StageGraph("coarse", 8, 8, RNG.integers(0, 24, (4, 6, 9))),
    ]
    title = "</title><script>throw 1</script>"
    (tmp_path / "page.html").write_bytes(graph_page(RNG.random((32, 48)), graphs, (0, 0), title))
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("h1") == title

    def shown(selector):
        return page.eval_on_selector_all(selector, "all => all.map(one => [one.y.baseVal.value, one.x.baseVal.value])")

    zoom = page.locator("#view").bounding_box()["width"] / 48
    page.click("#view", position={"x": 38 * zoom, "y": 13 * zoom})
    assert shown(".node") == [[12, 36]]
    assert shown(".neighbour") == [[16 * (n // 3), 16 * (n % 3)] for n in graphs[0].neighbours[3, 9]]
    page.select_option("#stage", "coarse")
    page.press("#view", "ArrowDown")
    assert shown(".neighbour") == [[8 * (n // 6), 8 * (n % 6)] for n in graphs[1].neighbours[2, 4]]
    assert page.locator(".edge").count() == 9
