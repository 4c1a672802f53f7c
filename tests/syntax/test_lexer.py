from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from support import program_of, source_of, words

from kreduce.syntax.formatter import format_source
from kreduce.syntax.lexer import code_tokens, count_tokens, tokenize
from kreduce.syntax.lines import measures_of, tokens_lost
from kreduce.syntax.source import Span, Splice

C_LIKE = st.text("ab1.e+-*/\\\"'#\n\r\t (){};<>=é") | st.text()


@given(C_LIKE)
def test_tokens_join_back_into_the_text(text):
    tokens = tokenize(text)
    assert "".join(token.text for token in tokens) == text
    assert all(text[token.start : token.end] == token.text for token in tokens)


@given(C_LIKE, st.lists(st.integers(0, 30), min_size=2, max_size=2), C_LIKE)
def test_a_text_measures_the_same_line_by_line_as_whole(text, ends, new):
    def marked(source):
        return Counter((source.mark(t.start), t.text) for t in code_tokens(source.text))

    before = source_of(text)
    after = before.spliced([Splice(*sorted(min(end, len(text)) for end in ends), (new,))])
    measures = measures_of(after.text)
    assert measures.code == words(after.text)
    assert measures.tokens == count_tokens(code_tokens(after.text))
    assert tokens_lost(before, after) == marked(before) - marked(after)


def test_numbers_and_operators_are_whole():
    assert words("a>>=1.e-3f+0x1p+2/*x*/'\\''...") == "a >>= 1.e-3f + 0x1p+2 '\\'' ..."


def test_a_pragma_is_one_token_but_counts_by_its_words():
    tokens = code_tokens("#pragma unroll 4\nx")
    assert [token.text for token in tokens] == ["#pragma unroll 4", "x"]
    assert count_tokens(tokens) == 5


FRAGMENTS = """
int float4 struct enum typedef __global __kernel x y f ( ) { } [ ] ; , = + - * & ? : . 1 2.f "s"
if else for while do return switch case default goto sizeof __attribute__ ++ -> ... @
"""


@given(st.lists(st.sampled_from(FRAGMENTS.split()), min_size=1, max_size=30), st.booleans())
def test_any_tokens_parse_and_format_without_change(fragments, in_function):
    text = " ".join(fragments)
    text = f"void f(int x) {{ {text} }}" if in_function else text
    assert words(format_source(program_of(text)).text) == words(text)


@given(st.lists(st.booleans(), min_size=1, max_size=6))
def test_deleting_any_items_leaves_a_well_formed_list(deleted):
    names = "abcdef"[: len(deleted)]
    text = f"({', '.join(names)})"
    gone = [name for name, is_deleted in zip(names, deleted, strict=True) if is_deleted]
    splices = [Splice(text.index(name), text.index(name) + 1, in_list=True) for name in gone]
    kept = ",".join(name for name in names if name not in gone)
    assert words(source_of(text).spliced(splices).text) == words(f"({kept})")


def test_origins_follow_copied_and_new_text():
    source = source_of("a\nb\nc")
    edited = source.spliced([Splice(0, 5, (Span(4, 5), "new", Span(2, 3))), Splice(2, 3, ("B",))])
    lines = {t.text: edited.place(t.start).line for t in code_tokens(edited.text)}
    assert lines == {"c": 3, "new": 1, "B": 2}
