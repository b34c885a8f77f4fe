import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.templates import evaluate
from wf_resources.errors import TemplateError
from wf_resources.values import estimate_tokens


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("flatten", [[1, [2]], "ab", []], [1, 2, "ab"]),
        ("flatten(1)", [[1, [2]]], [1, [2]]),
        ("explode('t')", [{"id": 1, "t": ["a", "b"]}, {"id": 2, "t": []}], [{"id": 1, "t": "a"}, {"id": 1, "t": "b"}]),
        ("explode('t')", [{"id": 1, "t": [{"n": 2}]}, None, {"_error": "cut"}], [{"id": 1, "n": 2}]),
        (
            "join_on([{'id': 7, 'a': 5, 'b': 1}, {'id': 7, 'b': 2}, {'id': none, 'b': 3}], 'id')",
            [{"id": "7", "a": 5}, {"id": None}],
            [{"id": "7", "a": 5, "b": 1}, {"id": "7", "a": 5, "b": 2}, {"id": None, "a": None, "b": None}],
        ),
        ("join_on([{'code': 1}], 'id', 'code')", [{"id": 1}], [{"id": 1, "code": 1}]),
        (
            "unique",
            [{"a": 1, "b": 2}, {"b": 2, "a": 1}, "A", "a", 1, True, "1"],
            [{"a": 1, "b": 2}, "A", "a", 1, True, "1"],
        ),
        ("unique(attribute='a.b')", [{"a": {"b": 1}, "n": 1}, {"a": {"b": 1}}], [{"a": {"b": 1}, "n": 1}]),
        ("groupby('k')", [{"k": None}, {"k": "b"}], [["b", [{"k": "b"}]], [None, [{"k": None}]]]),
        ("groupby('k') | map(attribute='grouper')", [{"k": "B"}, {"k": "a"}, {"k": "b"}], ["a", "B"]),
        ("sort(attribute='k')", [{"k": None}, {"k": 2}, {"k": 1}], [{"k": 1}, {"k": 2}, {"k": None}]),
        ("selectattr('k', '>', 1) | length", [{"k": 1}, {"k": 2}], 1),
        ("batch(2)", [1, 2, 3], [[1, 2], [3]]),
        ("reverse", [1, 2], [2, 1]),
        ("sum(start=[])", [[1], [2]], [1, 2]),
        ("dictsort", {"b": 1, "a": 2}, [["a", 2], ["b", 1]]),
        ("wordwrap(3)", "ab cd", "ab\ncd"),
        ("fromjson", '{"a": [1]}', {"a": [1]}),
        ("hash", "a", hashlib.sha256(b"a").hexdigest()),
        ("hash == {'b': 2, 'a': 1} | hash", {"a": 1, "b": 2}, True),
        (
            "chunks(8)",
            "One two three four.\n\nFive. Six seven eight",
            ["One two three four.\n\n", "Five. Six seven eight"],
        ),
        ("chunks(4, 1)", "aaa bbb ccc ddd eee fff", ["aaa bbb ccc ddd ", "ddd eee fff"]),
        ("chunks(4)", ["abc", "def", "x" * 99, "ghi"], [["abc", "def"], ["x" * 99], ["ghi"]]),
        ("chunks(4, 2)", ["abc", "def", "ghi"], [["abc", "def"], ["def", "ghi"]]),
        ("chunks(4)", "", []),
    ],
)
def test_a_filter_gives_plain_data(expression, value, expected):
    assert evaluate(f"x | {expression}", {"x": value}) == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("'a' | chunks(5, 5)", "overlap smaller"),
        ("'{a' | fromjson", "not JSON"),
        ("['a'] | explode('b')", "needs rows"),
        ("[1] | batch(0)", "above zero"),
        ("none | length", "`length` cannot take null"),
    ],
)
def test_a_filter_names_what_it_cannot_take(expression, message):
    with pytest.raises(TemplateError, match=message):
        evaluate(expression, {})


@given(st.text("ab .\né語😀", max_size=200), st.integers(1, 20))
def test_chunks_fit_and_lose_nothing(text, tokens):
    parts = evaluate("text | chunks(tokens)", {"text": text, "tokens": tokens})
    assert all(0 < estimate_tokens(part) <= tokens for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@given(st.integers(1, 200), st.integers(4, 30), st.data())
def test_overlapping_chunks_hold_every_word_whole(count, tokens, data):
    words = [f"w{number}" for number in range(count)]
    scope = {"text": " ".join(words), "tokens": tokens, "overlap": data.draw(st.integers(0, tokens - 1))}
    parts = evaluate("text | chunks(tokens, overlap)", scope)
    assert all(estimate_tokens(part) <= tokens for part in parts)
    assert {word for part in parts for word in part.split()} == set(words)
