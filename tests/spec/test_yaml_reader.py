import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.sources.files.yaml_reader import read_yaml

texts = st.text(st.characters(exclude_categories=["Cs"]), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(texts, parts, max_size=3),
    max_leaves=8,
)
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@given(values)
def test_json_is_yaml(value):
    assert read_yaml(json.dumps(value)) == value


@given(st.text("a1:-[]{}&*!|>'\"#<?, \t\n\0", max_size=25))
def test_any_text_gives_json_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        value = read_yaml(text)
        assert json.loads(json.dumps(value)) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[no, on, 2026-01-01, 1:30, 1e3, 0o17, ~, .nan]", ["no", "on", "2026-01-01", "1:30", 1000.0, 15, None, None]),
        ("\ufeff1: a\r\ntrue: !!str 2\r\n---\r\n", {"1": "a", "true": "2"}),
        ("a: &a {x: 1, y: 1}\nb: {y: 2, <<: *a}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("# nothing", None),
    ],
)
def test_the_core_schema(text, value):
    assert read_yaml(text) == value


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a: 1\na: 2", "line 2.*repeated"),
        ("a:\n\tb: 1", "line 2.*tab"),
        ("a: {{ x }}", "quotes.*{{ x }}"),
        ("a: {b: ${X}}", r"quotes.*\$"),
        ("a: {b: string[]}", r"quotes.*string\["),
        ("a: 1\n---\nb: 2", "second document"),
        ("a:\xa0x\nb: 1", "line 1.*no-break"),
        ("a:\n\xa0 b: 1", "line 2.*no-break"),
        (r'a: "C:\data"', "single quotes"),
        (r'a: "C:\Users"', "single quotes"),
        ("a: 1\n  b: 2", "line 2.*indentation"),
        ("- a: 1\n b: 2", "line 2.*indentation"),
        ("```yaml\na: 1\n```", "line 1.*Markdown"),
        ("a: &a [*a]", "anchor"),
        pytest.param("[" * 5000, "limit", id="deep"),
        pytest.param(BOMB, "limit", id="bomb"),
    ],
)
def test_a_mistake_is_named(text, says):
    with pytest.raises(ValueError, match=says):
        read_yaml(text)
