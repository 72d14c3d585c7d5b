"""The docs' examples run, and what they name exists."""

import importlib
import re
import shlex

import pytest

from data_prep import command
from tests import helpers

PAGES = [
    *helpers.ROOT.glob("*.md"),
    *helpers.ROOT.glob("docs/*.md"),
    *helpers.ROOT.glob("checkpoints/pretrained/*/*.md"),
]


def text(page):
    return (helpers.ROOT / page).read_text(encoding="utf-8")


def test_the_api_example_runs():
    found = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/api.md"), re.DOTALL)[1], found)
    assert abs(found["images"][0] - found["image"]).mean() < 0.02


def test_the_example_of_a_users_function_runs():
    found = {}
    exec(re.search(r"```python\n(.*?)```", text("docs/own_method.md"), re.DOTALL)[1], found)
    plain, mine = found["summary"]["models"].values()
    assert mine["psnr"] == pytest.approx(plain["psnr"], abs=0.01)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(helpers.ROOT)))
def test_links_and_test_names_exist(page):
    for target in re.findall(r"\]\((?!http)([^)#\s]+)[)#]", text(page)):
        assert (page.parent / target).exists(), target
    tests = "".join(text(path) for path in helpers.ROOT.glob("tests/**/test_*.py"))
    assert not [name for name in re.findall(r"`(test_\w+)`", text(page)) if f"def {name}(" not in tests]


def test_the_commands_and_flagfiles_parse():
    pattern = r"^python -m ((?:data_prep|recon_tf|\w+_tf)\.\w+) (.*)$"
    lines = re.findall(pattern, "".join(map(text, PAGES)).replace("\\\n", ""), re.MULTILINE)
    flagfiles = [*helpers.ROOT.glob("examples/*.flags"), *helpers.ROOT.glob("benchmarks/records/*/flags.txt")]
    lines += [("recon_tf.train", f"--flagfile {shlex.quote(str(path))}") for path in flagfiles]
    assert len(lines) > 20
    for module, flags in lines:
        groups = importlib.import_module("recon_tf.training.job" if module.endswith(".train") else module).FLAGS
        assert any(command.parse_flags("", groups, shlex.split(flags, comments=True)))
