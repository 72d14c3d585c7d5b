import pytest

from data_prep import InputError, command, files
from data_prep.mask_source import MaskSource
from recon_tf.evaluate import Options
from tests import helpers


def parse(*flags):
    return command.parse_flags("", (Options, MaskSource), ["--output_dir=out", *flags])


def test_flagfiles_repeats_and_letter_case(tmp_path):
    (tmp_path / "flags").write_bytes(b"# comment\r\n--mask=Gauss1D\r\n\r\n--rate=30\r\n--model=a b\r\n")
    options, mask = parse("--flagfile", str(tmp_path / "flags"), "--model", "c", "--nolesions")
    assert mask == {"mask": "gauss1d", "rate": 30}
    assert (options["model"], options["lesions"]) == (("a b", "c"), False)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--rat=3"], "Did you mean"),
        (["--rate=much"], "rate"),
        (["--mask=square"], "choose from gauss1d"),
        (["--max_slices=0"], "at least 1"),
        (["--noise_db=nan"], "at least 0"),
        (["--data_dir="], "is empty"),
        (["stray"], "unexpected argument"),
        (["--flagfile=absent"], "absent"),
    ],
)
def test_bad_flags_name_the_cause(flags, cause):
    with pytest.raises(InputError, match=cause):
        parse(*flags)


def test_a_value_cannot_add_a_line_to_a_flagfile():
    with pytest.raises(InputError, match="line break"):
        parse("--data_dir=a\n--rate=1")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "a", "old")
    with pytest.raises(ZeroDivisionError), files.staged(tmp_path / "a") as scratch:
        scratch.write_text("new")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_a_flagfile_that_is_not_text_gives_one_line(tmp_path):
    (tmp_path / "flags.txt").write_bytes(b"--input=\xff\xfe\x81")
    assert "--flagfile is not text" in helpers.one_line_error("data_prep.prepare", "--flagfile", tmp_path / "flags.txt")
