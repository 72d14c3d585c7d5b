import pytest

from data_prep import InputError, command, files, flagfiles
from data_prep.mask_source import MaskSource
from recon_tf.evaluation.job import Options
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


@pytest.mark.parametrize(
    "content",
    [
        "--data_dir=Zoë's scans\n--rate=30\n--lesions".encode("utf-8-sig"),
        "--data_dir=Zoë's scans\r\n--rate=30\r\n--lesions\r\n".encode("utf-16"),
        "  --data_dir Zoë's scans \\\n  --rate\t30 \\\n  --lesions".encode(),
        '--data_dir = "Zoë\'s scans"  # mine\n--rate=30 #%\n--lesions # too'.encode(),
        "--lesions --data_dir=“Zoë's scans” --rate 30".encode(),
        "--data_dir\nZoë's scans\r--rate=10\r--rate=30\n--lesions=true\n".encode() + b"# caf\xe9",
    ],
)
def test_flagfiles_work_as_people_save_them(tmp_path, content):
    (tmp_path / "flags").write_bytes(content)
    assert parse(f"--flagfile={tmp_path}/flags") == parse("--data_dir=Zoë's scans", "--rate=30", "--lesions")


@pytest.mark.parametrize("value", ["a #1", '"a"', " a ", "a --b", "C:\\scans\\", "a \\", "a=b", "#1", "it's"])
def test_a_written_flagfile_gives_its_values_back(tmp_path, value):
    (tmp_path / "flags").write_text(flagfiles.format_flags({"data_dir": value}))
    assert str(parse(f"--flagfile={tmp_path}/flags")[0]["data_dir"]) == value


def test_the_command_line_overrides_a_flagfile_but_not_itself(tmp_path):
    (tmp_path / "flags").write_text("--max_slices=1\n--lesions")
    options, _ = parse("--max_slices=2", f"--flagfile={tmp_path}/flags", "--nolesions", "--output_dir=out/")
    assert (options["max_slices"], options["lesions"]) == (2, False)
    for flags in (["--max_slices=2", "--max_slices", "3"], ["--lesions", "--nolesions"], ["--output_dir=other"]):
        with pytest.raises(InputError, match="is given twice"):
            parse(*flags)
    (tmp_path / "flags").write_text(f"--flagfile {tmp_path}/flags")
    with pytest.raises(InputError, match="includes itself"):
        parse(f"--flagfile={tmp_path}/flags")
