import io
import re

import numpy as np
import pytest
import scipy.stats
from PIL import Image

from data_prep import InputError, command
from recon_tf.evaluation import figures, latex, latex_text, printed, statistics, tables
from recon_tf.evaluation.mask_list import MaskList
from tests import helpers

LABELS = [
    "a_b & $c% #1 \\input{x} ~^ }{",
    '[1] *<>| "q" `` -- !` ?\'',
    "TV (λ=0.01) ± ℓ₁ 4× µs² Müller Ångström Łódź ą þ",  # noqa: RUF001
    "方法 Метод 🙂 \x00\t\n\u200b\udce9 q\u0301",
    "W" * 150,
    "a long label of many words " * 8,
]


def masks(flags):
    return [str(one) for one in MaskList(**command.parse_flags("", [MaskList], flags.split())[0]).sources()]


def test_kinds_go_with_the_amounts_next_to_them():
    pairs = ["gauss1d 30%", "radial 10%"]
    assert masks("--mask gauss1d --rate 30 --mask radial --rate=10") == pairs
    assert masks("--rate 30 --mask gauss1d --rate 10 --mask Radial") == pairs
    assert masks("--mask gauss1d --mask radial --rate 10 --rate 30 --rate 30") == [
        f"{kind} {rate}%" for kind in ("gauss1d", "radial") for rate in (10, 30)
    ]
    assert masks("--acceleration 4 --acs 8 --acceleration 8") == ["equispaced 4x, 8 ACS", "equispaced 8x, 8 ACS"]
    assert masks("--mask_file m.npy --mask radial --rate 10 --mask random --acceleration 4 --acs 8") == [
        "radial 10%",
        "random 4x, 8 ACS",
        "m.npy",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mask gauss1d --rate 30 --mask radial", "unclear which"),
        ("--mask gauss1d", "go together"),
        ("--mask gauss1d --rate 30 --acs 8", "--acs goes with"),
        ("--acceleration 4 --acceleration 0", "at least 1"),
        ("--mask gauss1d --mask blob --rate 30", "choose from"),
        ("--mask_file a/m.npy --mask_file b/m.npy", "one name"),
    ],
)
def test_unclear_masks_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        masks(flags)


def test_significance_is_a_paired_test_over_people_with_holms_correction():
    means = {"best": [30, 33, 36, 31], "poor": [25, 27, 31, 27], "near": [29, 33.5, 35, 30]}
    scores = {name: np.repeat(values, (9, 1, 5, 2)) for name, values in means.items()}
    people = np.repeat(list("abcd"), (9, 1, 5, 2))
    raw = {name: scipy.stats.ttest_rel(means["best"], means[name]).pvalue for name in ("poor", "near")}
    found = statistics.against_best(scores | {"twin": scores["best"] - 1e-6}, people)
    assert found == pytest.approx({"poor": 3 * raw["poor"], "near": 2 * raw["near"], "twin": 1})
    assert statistics.against_best(scores, ["a"] * 17) == {}


def table(labels, groups, scores, mask="equispaced 4x, 24 ACS"):
    values = dict.fromkeys(printed.SCORES, 100.0) | {"parameters": 123_456_789}
    values |= {f"{name}_sd": 10.0 for name in ("psnr", "ssim", "ssim_paper", "nmse", "nmse_paper")}
    marks = {"trained_for": mask, "p_against_best": {"psnr": 0, "ssim": 0, "nmse": 0}}
    models = {label: values | {"psnr": n - 2.0, "nmse": n + 1.0} | marks for n, label in enumerate(labels)}
    about = {"models": models, "people": 3, "slices": 9, "kspace": "measured", "noise_db": 30}
    about |= {"denoise": True, "inside": True}
    summaries = [about | {"mask": {"name": f"{mask}{n}"}} for n in range(groups)]
    return printed.comparison(summaries, {label: label for label in labels}, scores)


def test_the_best_is_bold_and_the_others_are_marked():
    found = table("abc", 1, ["psnr", "nmse", "gmacs"])
    assert [[cell.bold for cell in column.cells] for column in found.columns] == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]
    assert [cell.marks for cell in found.columns[0].cells] == ["*†", "*†", "†"]
    assert r"| a | -2.00 ± 10.00 \*† | **1.00000** ± 10.00000 † | 100.00 |" in tables.printed_markdown(found)


def test_text_is_set_as_itself():
    assert latex_text.escaped("a_b & 5% \\x é λ--中") == r"a\_b \& 5\% $\backslash$x \'{e} $\lambda$-{}-{[}U+4E2D]"


@pytest.mark.parametrize("points", [10, 11, 12])
def test_any_table_fits_an_article(points, tmp_path):
    every_character = "".join(map(chr, [*range(0x500), *range(0x1E00, 0x2300)]))
    cases = [
        table(["Zero-filled", "SARA-GAN"], 2, ["psnr", "ssim"]),
        table(LABELS, 5, ["psnr", "ssim", "nmse"], LABELS[0] + "M" * 60),
        table(LABELS[:2], 1, list(printed.SCORES)),
        table([f"run {n}" for n in range(70)], 7, ["psnr"]),
        table([chr(n) * 40 for n in range(33, 127)], 1, ["psnr", "ssim", "nmse"]),
    ]
    plain = printed.Table(re.findall("(?s).{1,60}", every_character), [], [])
    cases.append(plain._replace(columns=[printed.Column("", "PSNR", [printed.Cell("1")] * len(plain.labels))]))
    sources = list(map(latex.render, cases))
    assert sources[0].isascii()
    body = "\n".join([r"\begin{table}\centering", sources[0], r"\caption{x}\end{table}", *sources])
    helpers.compile_latex(body, tmp_path, points)


def test_the_check_of_tables_sees_one_that_is_too_wide(tmp_path):
    with pytest.raises(AssertionError, match="Overfull"):
        helpers.compile_latex(r"\begin{tabular}{l}" + "W" * 50 + r"\end{tabular}", tmp_path)


@pytest.mark.filterwarnings("error::UserWarning")
def test_no_panel_or_title_covers_another(brain):
    figure = figures.comparison(brain, brain > 0.1, dict.fromkeys(LABELS, brain * 0.9), LABELS[0])
    assert Image.open(io.BytesIO(figures.png(figure))).width > 7 * 256
    boxes = [one.get_window_extent() for one in (*figure.axes, *figure.texts)]
    assert not [box for number, box in enumerate(boxes) if box.count_overlaps(boxes[:number])]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    content = figures.pdf([figure])
    assert (b"/FontFile2" in content, b"/Type3" in content) == (True, False)
