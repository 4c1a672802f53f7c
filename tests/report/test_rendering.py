"""Other people's text stays text."""

import html
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kreduce.report.rendering import c_string, fenced, markdown, prose

PIECES = [*"`\\\"'<>&*_[]()#|~!?/=%\n é0a", "```", "??/", "<b>", "&lt;", "*/", "](http://a)"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(TEXTS)
def test_a_line_of_markdown_holds_only_text_and_code(text):
    _, line, _ = MarkdownIt().parse(f"a {markdown(text)}")
    assert {each.type for each in line.children} <= {"text", "code_inline"}
    shown = "".join(each.content for each in line.children)
    assert "".join(shown.replace("`", "").split()) == "".join(f"a{text}".replace("`", "").split())


@given(TEXTS)
def test_a_fence_holds_all_its_text(text):
    (block,) = MarkdownIt().parse(fenced(text, "c"))
    assert block.content == f"{text.rstrip()}\n"


@given(TEXTS)
def test_prose_in_html_has_no_tag_but_code(text):
    bare = str(prose(text)).replace("<code>", "`").replace("</code>", "`")
    assert ("<" in bare, html.unescape(bare)) == (False, text)


@settings(max_examples=4)
@given(st.lists(TEXTS, min_size=40))
def test_a_c_compiler_reads_the_strings_back(tmp_path_factory, texts):
    folder = tmp_path_factory.mktemp("c")
    calls = "".join(f"fputs({c_string(text)}, stdout);\n" for text in texts)
    (folder / "a.c").write_text(f"#include <stdio.h>\nint main(void) {{\n{calls}}}\n")
    command = "cc -std=c99 -Wall -Werror a.c && ./a.out"
    assert subprocess.check_output(command, shell=True, cwd=folder).decode() == "".join(texts)
