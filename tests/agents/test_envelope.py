import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.shapes import Shape
from wf_defs.steps.prompting.envelope import CLOSE, OPEN, envelope_instruction, read_envelope
from wf_resources.errors import BadReply

pieces = st.lists(st.sampled_from([OPEN, CLOSE, "{", "}", '"', "\\", "\n", "```", '"a":', "1"]) | st.text(max_size=4))
tricky = pieces.map("".join)
prose = tricky.filter(lambda text: OPEN not in text and CLOSE not in text)
values = st.recursive(st.none() | st.booleans() | st.integers() | tricky, st.lists, max_leaves=4)
objects = st.dictionaries(tricky, values, max_size=3)


def wrap(value, indent=None):
    return f"{OPEN}{json.dumps(value, indent=indent)}{CLOSE}"


@given(prose, objects, prose, st.sampled_from([None, 2]))
def test_any_object_is_found_in_any_prose(before, value, after, indent):
    assert read_envelope(before + wrap(value, indent) + after) == value


@given(objects, prose, objects)
def test_two_envelopes_are_never_a_reply(first, between, second):
    with pytest.raises(BadReply, match="more than one"):
        read_envelope(wrap(first) + between + wrap(second))


@given(tricky)
def test_any_text_gives_an_object_or_a_bad_reply(text):
    with contextlib.suppress(BadReply):
        assert isinstance(read_envelope(text), dict)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("{}", "no envelope"),
        (f"{CLOSE}{{}}{OPEN}", "wrong order"),
        (f"{OPEN}{{}}", "not closed"),
        (f"{OPEN}{OPEN}{{}}{CLOSE}", "written twice"),
        (wrap([1]), "JSON object"),
        (f'{OPEN}{{"a": NaN}}{CLOSE}', "valid JSON"),
        (f'{OPEN}{{"a": "open}}{CLOSE}', "valid JSON"),
        pytest.param(OPEN + "[" * 100_000 + CLOSE, "valid JSON", id="deep"),
    ],
)
def test_each_flaw_is_named(reply, cause):
    with pytest.raises(BadReply, match=cause):
        read_envelope(reply)


def test_a_code_fence_inside_the_tags_is_harmless():
    assert read_envelope(f'{OPEN}\n```json\n{{"a": 1}}\n```\n{CLOSE}') == {"a": 1}


@pytest.mark.parametrize("shape", [None, Shape({"type": "object"})])
def test_the_instruction_is_no_reply(shape):
    with pytest.raises(BadReply):
        read_envelope(envelope_instruction(shape))


def test_its_json_is_read_like_that_of_any_reply():
    assert read_envelope('[workflow_result]{"notes": "one\ntwo"}[/workflow_result]') == {"notes": "one\ntwo"}
    with pytest.raises(BadReply, match="not a finite number"):
        read_envelope('[workflow_result]{"n": 1e999}[/workflow_result]')
