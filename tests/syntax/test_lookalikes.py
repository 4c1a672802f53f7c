"""Text that is pasted from a web page is refused with its cause, wherever it is given."""

import pytest
from support import kernel_with, write_case

from kreduce.cli import commands
from kreduce.cli.main import run
from kreduce.errors import InputError
from kreduce.inputs.files import Inputs
from kreduce.inputs.settings import Settings


def read(folder, launch, **settings):
    return Inputs.read(Settings(write_case(folder, kernel_with(""), launch), **settings))


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ('options = "-DA=1\xa0-DB=2"', r"options: -DA=1<U\+00A0>-DB=2 .*no-break.*a plain space"),
        ('options = "-cl-mad-enable\u202f-w"', "options: .*narrow no-break space"),
        ('options = "\u2013cl-opt-disable"', "options: .*en dash.*type - or --"),
        ('options = "-DN=\u22121"', "options: .*minus sign"),
        ('options = "-DN=\u201ca b\u201d"', "options: .*a straight quote"),
        ('options = "-Iinclude\xa0-w"', "options: .*no-break"),
        ("\noptions = \u201c-w\u201d", "kernel.toml:2: this line .*a straight quote"),
        ("global = [4\uff0c4]", "kernel.toml:1: this line .*type , in its place"),
        ('kernel = "k\u200b"', "kernel: .*zero width space.*invisible"),
        ('"global\xad" = [4]', r"global<U\+00AD>: .*soft hyphen"),
        ('args.out = { file = "a.npy\u200e" }', "args.out.file: .*invisible"),
        ('[[step]]\ntype = "int\xa0"', "step 1.type: .*no-break"),
        ('failure.match = "out\xa0of"', "failure.match: .*no-break"),
        ('env.FLAGS = "-w\xa0-g"', "env.FLAGS: .*no-break"),
    ],
)
def test_a_launch_file_names_the_character(tmp_path, launch, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, launch)


def test_a_macro_from_python_names_the_character(tmp_path):
    with pytest.raises(InputError, match=r"-D A=1<U\+00A0>-DB: .*no-break"):
        read(tmp_path, "", defines=("A=1\xa0-DB",))


def test_folders_strings_and_comments_may_hold_any_character(tmp_path):
    (folder := tmp_path / "a\xa0\u2013b").mkdir()
    launch = f"""options = "-I{folder.name} '-DS=\\"\u2013\\"'"  # \u201cquoted\u201d"""
    unit = read(tmp_path, launch).unit
    assert (unit.include_dirs, unit.defines) == ((folder,), ('S="\u2013"',))


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["k.cl", "\u2013oracle", "hang"], "en dash"),
        (["k.cl", "-\u2013zip"], "en dash"),
        (["k.cl", "-o", "out\xa0--zip"], "no-break space"),
        (["check\xa0k.cl"], "no-break space"),
        (["k.cl", "--match", "\u201cout", "of\u201d"], "left double quotation mark"),
        (["k.cl", "--tolerance=1e\u22123"], "minus sign"),
        (["capture", "--reduce", "\u2014", "./app"], "em dash"),
        (["k.cl", "-o", "Bob\u2019s run \u2013 2"], None),
        (["old\xa0k.cl"], None),
        (["capture", "--", "./app", "\u2013x"], None),
    ],
)
def test_the_command_line_names_the_character(tmp_path, monkeypatch, capsys, words, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "_do", lambda action, flags: 0)
    (tmp_path / "old\xa0k.cl").touch()
    status = run(words)
    assert (status, f"({name})" in capsys.readouterr().err) == ((2, True) if name else (0, False))


def test_a_space_in_the_source_that_the_driver_rejects_is_not_its_bug(tmp_path, capsys, pocl_3_1):
    source = "// \u2013\nkernel void k(global\xa0int *out) { out[get_global_id(0)] = 1; }"
    assert run(["check", str(write_case(tmp_path, source))]) == 2
    assert "kernel.cl:2: this line has the character U+00A0" in capsys.readouterr().err
