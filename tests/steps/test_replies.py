import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.shapes import Shape
from wf_defs.steps.prompting.replies import find_json, without_thinking
from wf_resources.errors import BadReply
from wf_resources.values import decode, encode

SAY = Shape({"type": "object", "properties": {"say": {"type": "string"}}, "required": ["say"]})
NUMBERS = Shape({"type": "array", "items": {"type": "integer"}})
MOOD = Shape({"type": "string", "enum": ["good", "bad"]})

PIECES = ["{", "}", "[", "]", '"', "\\", ":", ",", "1", "e999", "\n", "```", "<think>", "</think>", "\ud83d", "NaN"]
texts = st.text() | st.lists(st.sampled_from(PIECES[:-2])).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(texts, parts, max_size=3),
    max_leaves=6,
)
objects = st.dictionaries(texts, values, min_size=1, max_size=3)


@pytest.mark.parametrize(
    ("text", "shape", "value"),
    [
        ('<think>{"say": "no"}</think>{"say": "ok"}', SAY, {"say": "ok"}),
        ('{"say": "no"}?\n</think>\n\n{"say": "ok"}', None, {"say": "ok"}),
        ('As [1] and {name} in [0, 1) show: {"say": "ok"}, not {"other": "longer"}', SAY, {"say": "ok"}),
        ('```json\n{"say": "ok"}\n```\nSo: {"say":"ok"}', SAY, {"say": "ok"}),
        ("""So: {'say': 'a "}" isn\\'t True', 'b': None}""", SAY, {"say": 'a "}" isn\'t True', "b": None}),
        ('["3", "-1.5", "007", "1.500", "3 kg"]', NUMBERS, [3, -1.5, "007", "1.500", "3 kg"]),
        ('{"say": "3"}', SAY, {"say": "3"}),
        ('Here: {"sya": "ok"}', SAY, {"sya": "ok"}),
        ('See [1]: {"a": 1}', None, {"a": 1}),
        ('{"say": "two\nlines \\ud83d"}', SAY, {"say": "two\nlines \ufffd"}),
        ('{"value": [1]}', NUMBERS, [1]),
        ('{"numbers": [1]}', NUMBERS, [1]),
        ("[1]", NUMBERS, [1]),
        ('{"value": "good"}', MOOD, "good"),
        ("good\n", MOOD, "good"),
        ("```json\n42\n```", None, 42),
        ('{"a": [1, 2, ], "b": ",}",\n}', None, {"a": [1, 2], "b": ",}"}),
        (
            r'["\frac{1}{2} \to \beta\nNext", "\sqrt{2} \times \(x\)"]',
            None,
            ["\\frac{1}{2} \\to \\beta\nNext", r"\sqrt{2} \times \(x\)"],
        ),
        (r'["\\frac{1}{2}", "a\nu\to\fPage", "it\'s"]', None, [r"\frac{1}{2}", "a\nu\to\fPage", "it's"]),
    ],
)
def test_the_answer_is_found(text, shape, value):
    assert find_json(text, shape) == value


@pytest.mark.parametrize(
    "text",
    ["", "No.", '<think>{"a": 1}', '[{"a": 1}, {"a"', "{'a': 'it's'}", '{"a": NaN}', "[1e999]", "[" * 999 + "]" * 999],
)
def test_what_is_not_json_is_a_bad_reply(text):
    with pytest.raises(BadReply):
        find_json(text, None)


@pytest.mark.parametrize("text", ['{"a": 1,', '{"a": [1,]', '{"a": [,]}', '{"a": [1,,]}', r'{"a": "C:\dir\new"}'])
def test_what_is_cut_or_could_mean_two_things_is_not_mended(text):
    with pytest.raises(BadReply):
        find_json(text, None)


@pytest.mark.parametrize("shape", [SAY, None])
@pytest.mark.parametrize("text", ['{"say": "no"} or {"say": "ok"}', '```json\n{"say": "no"}\n```\nBut: {"say": "ok"}'])
def test_a_model_that_gives_two_answers_is_asked_again(text, shape):
    with pytest.raises(BadReply, match="several"):
        find_json(text, shape)
    assert find_json(text, SAY, by_model=False) == {"say": "ok"}


@given(st.dictionaries(st.text("a'\" ,:{]\\é"), st.text("a'\" ,:{]\\é") | st.booleans() | st.none(), min_size=1))
def test_an_object_as_python_prints_it_is_read(value):
    assert find_json(f"Here: {value!r}", None) == value


@given(objects)
def test_a_comma_after_the_last_field_changes_nothing(value):
    assert find_json(f"{json.dumps(value)[:-1]},}}", None) == value


@pytest.mark.parametrize(
    "piece", ["[", '{"', "[1,", "{a", '["\\', "```a", "<think></think>", "[ ", "{x:1}", ", ", "\\frac", "['", "{'\\"]
)
def test_a_long_run_of_openings_is_refused(piece):
    with pytest.raises(BadReply):
        find_json(piece * 50_000, SAY)


@given(objects, st.sampled_from(["%s", "Sure: %s Bye.", "```json\n%s\n```", "<think>[1]</think>\nSo:\n```\n%s\n```"]))
def test_any_object_is_found_in_any_setting(value, setting):
    assert find_json(setting % json.dumps(value), None) == value


@given(objects, st.data())
def test_no_part_of_a_cut_object_passes_for_an_answer(value, data):
    text = json.dumps(value)
    with pytest.raises(BadReply):
        find_json(text[: data.draw(st.integers(0, len(text) - 1))], None)


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, SAY, NUMBERS, MOOD]))
def test_any_text_gives_storable_json_or_a_bad_reply(text, shape):
    with suppress(BadReply):
        value = find_json(text, shape)
        assert decode(encode(value)) == value


@pytest.mark.parametrize("text", ["  indented\n", "Close it with </think> later.", "Write <think>\nx\n</think>\nso."])
def test_text_that_starts_with_no_thinking_is_kept(text):
    assert without_thinking(text) == text
    assert without_thinking(f"<think>hm</think>\n{text}") == text.lstrip()
