import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.providers.local.grammar import for_grammar


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        (r"^\d{3}-\w+$", "^[0-9]{3}-[A-Za-z0-9_]+$"),
        (r"^[\d.]+\.(?:a|b)$", r"^[0-9.]+\.(?:a|b)$"),
        ("^[^,]+$", "^[^,]+$"),
        (r"\d+", None),
        ("^(?=a).*$", None),
        (r"^\bword$", None),
    ],
)
def test_patterns_are_spelled_out_or_left_out(pattern, kept):
    assert for_grammar({"anyOf": [{"pattern": pattern}]}) == {"anyOf": [{"pattern": kept} if kept else {}]}


def test_a_field_or_a_value_named_pattern_is_left_alone():
    schema = {"properties": {"pattern": {"const": {"pattern": "dots"}}}}
    assert for_grammar(schema) == schema


@given(st.lists(st.sampled_from([r"\d", r"\w+", r"\s", r"[\d_]", r"\.", "a?", "(b|c)"])), st.data())
def test_what_the_grammar_allows_fits_the_pattern(parts, data):
    pattern = f"^{''.join(parts)}$"
    allowed = data.draw(st.from_regex(for_grammar({"pattern": pattern})["pattern"], fullmatch=True))
    assert re.fullmatch(pattern, allowed)
