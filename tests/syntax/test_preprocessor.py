import pytest
from support import words

from kreduce.errors import InputError
from kreduce.syntax.external_cpp import preprocess_with
from kreduce.syntax.preprocessor import Unit, preprocess


def expand(folder, text, probe=lambda names: {}, **unit):
    path = folder / "k.cl"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return preprocess(Unit(path, **unit), probe)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define N -1\nx = -N;", "x = - - 1 ;"),
        ("#define f 2\nx = 1.5f + 1.f;", "x = 1.5f + 1.f ;"),
        ("#define F(x) x##f\ny = F(1.5);", "y = 1.5f ;"),
        ("#define A(x) x + \\\n  x\nA(b)", "b + b"),
        ("#define S(x) #x\nS(a  b)", '"a b"'),
        ("#define I(x) x\n#define T(x) I(x) I(x)\nT(I(1))", "1 1"),
        ("#define N 4\n#pragma unroll N\nx", "#pragma unroll 4 x"),
        ('#define U _Pragma("unroll") for\nU', "#pragma unroll for"),
        ("#if defined(A) || 2 > 0x1\na\n#else\nb\n#endif", "a"),
        ("#if 0\ndon't\n#endif\na // \x0c b\n", "a"),
    ],
)
def test_expansion(tmp_path, text, expected):
    assert words(expand(tmp_path, text).text) == expected


def test_tokens_keep_their_file_and_line(tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers" / "h.h").write_text("\n\nint in_header;\n#define M \\\n from_macro")
    text = "#include <h.h>\n/* two\nlines */\nint M = VALUE;"
    source = expand(tmp_path, text, include_dirs=(tmp_path / "my headers",), defines=("VALUE=7",))
    assert words(source.text) == "int in_header ; int from_macro = 7 ;"
    assert str(source.place(source.text.index("in_header"))).endswith("h.h:3")
    assert str(source.place(source.text.index("from_macro"))).endswith("k.cl:4")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    text = "#define A \\\n 1 // café\nint x = A;\0".replace("\n", newline)
    assert words(expand(tmp_path, text.encode(encoding)).text) == "int x = 1 ;"


def test_conditionals_ask_the_device_until_nothing_is_new(tmp_path):
    text = "#ifdef cl_khr_fp64\n#if VERSION >= 120\nnew VERSION\n#endif\n#else\n#error no\n#endif"
    macros = {"cl_khr_fp64": 1, "VERSION": 200}
    source = expand(tmp_path, text, lambda names: {n: macros[n] for n in names if n in macros})
    assert words(source.text) == "new VERSION"


BOMB = "#define M0 x x\n" + "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40)) + "M40"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\n#include "gone.h"', r"k.cl:2: cannot find .*gone.h.*-I"),
        ("#error set SIZE", r"k.cl:1: #error set SIZE.*-D"),
        ("#if 1\nint x;", r"k.cl:1: Unterminated"),
        ("\n#ifdef\n", r"k.cl:2: malformed"),
        ("#if 1 +\n#endif", r"k.cl:1: this condition"),
        ("int x;\n/* open", r"k.cl:2: this comment never ends"),
        ("# A heading", r"k.cl:1: unknown directive"),
        ('#include "k.cl"', r"includes nest over 64"),
        ("(" * 257, r"k.cl:1: brackets nest more than 256"),
        (BOMB, r"k.cl:42: more than 2 MB"),
        (f"#define D(x) x x\n{'D(' * 40}1{')' * 40}", r"k.cl:2: a macro expands to over"),
        ("// nothing", r"holds no code"),
        ("int x;".encode("utf-16"), r"save it as UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        expand(tmp_path, text)


def test_a_huge_macro_that_is_only_named_is_no_harm(tmp_path):
    text = (
        BOMB.removesuffix("M40") + "#define DROP(x) y\n#define ALIAS DROP\nDROP(M40) ALIAS((M40))"
    )
    assert words(expand(tmp_path, text).text) == "y y"


@pytest.mark.parametrize("command", [None, ["cpp", "-undef"]])
def test_the_file_macro_names_no_folder(tmp_path, command):
    (headers := tmp_path / "acme's headers").mkdir()
    (headers / "h.h").write_text("a = __FILE__;\n")
    (tmp_path / "k.cl").write_text('#include "h.h"\nb = __FILE__;\n')
    unit = Unit(tmp_path / "k.cl", (headers,))
    source = preprocess_with(command, unit) if command else preprocess(unit)
    assert words(source.text) == 'a = "h.h" ; b = "k.cl" ;'
