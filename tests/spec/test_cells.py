"""Cells are text, and are still reckoned with as what they spell."""

import re
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.templates import evaluate, holds, render
from wf_resources.errors import TemplateError
from wf_resources.numerals import number_in


@pytest.mark.parametrize(
    "text, number",
    [
        *[(text, 1250.5) for text in ("1,250.50", "1.250,50", "1 250,5", "1'250.50", "1\u202f250,50 €", " 1250.5")],
        *[("$30", 30), ("$1,250", 1250), ("30 EUR", 30), ("-$5", -5), ("−5", -5), ("(1,250.00)", -1250)],
        *[("0,125", 0.125), ("1.250", 1.25), ("1,25,000", 125000), ("1e3", 1000), ("１２", 12), ("007", 7)],
    ],
)
def test_a_number_is_read_as_it_was_typed(text, number):
    assert evaluate("[x | float, x | int]", {"x": text}) == [number, int(number)]


@pytest.mark.parametrize("value", ["", "n/a", "nan", "5%", "10²", "1-2", "1,2,3", "2026-01-02", "12 apples", None, [1]])
def test_what_is_no_number_is_not_zero_unless_asked(value):
    for name in ("float", "int"):
        with pytest.raises(TemplateError, match=rf"is not a number.*{name}\(0\)"):
            evaluate(f"x | {name}", {"x": value})
    assert evaluate("[x | float(0), x | int(none)]", {"x": value}) == [0, None]


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_every_countrys_spelling_gives_the_same_number(number, marks):
    assert number_in(f"{number:,}".translate(str.maketrans(",.", marks))) == number


@given(st.text("0123456789.,' +-eE$€()"))
def test_any_text_is_a_number_or_not_or_ambiguous(text):
    try:
        assert isinstance(number_in(text), Decimal | None)
    except ValueError as error:
        assert "may be" in str(error)


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("['9' > '100', '9' <= '100', '9' < 100, '9%' < '50%', 'b' > 'a']", [False, True, True, True, True]),
        ("'2026-01-02' > '2026'", True),
        ("['100', '', '9', '1,250.00'] | sort", ["9", "100", "1,250.00", ""]),
        ("['1.200', '30,5'] | sort", ["30,5", "1.200"]),
        ("['1.200', '30,5'] | map('float')", [1200, 30.5]),
        ("[['9', 'n/a', '250'] | max, ['10', '', '9'] | min, ['b', 'A'] | min]", ["250", "9", "A"]),
        ("[{'a': '10'}, {'a': '9'}] | groupby('a') | map('first')", ["9", "10"]),
        ("[{'a': '10'}, {'a': '9'}] | selectattr('a', '>', '9')", [{"a": "10"}]),
        ("['7' == 7, '7.0' != 7, '7' == '07', 'TRUE' == true, '1' == true]", [True, False, False, True, False]),
        ("['7' in [7], 7 in ['7'], 'x' in [7]]", [True, True, False]),
        ("['1,250' | float(decimal='.'), '1,250' | float(decimal=','), 'ff' | int(base=16)]", [1250, 1.25, 255]),
        ("['-' * 2, 'a' + '1', '0' or 'x']", ["--", "a1", "0"]),
        ("['aB', 'Ab'] | unique(case_sensitive=false)", ["aB"]),
        ("[{'id': 1, 't': [{'id': 2}]}] | explode('t', suffix='_2')", [{"id": 1, "id_2": 2}]),
        ("[{'k': 7.0, 'a': none}] | join_on([{'k': '7', 'a': 1}], 'k')", [{"k": 7.0, "a": 1}]),
        ("[{'k': ''}] | join_on([{'k': '', 'a': 1}], 'k')", [{"k": "", "a": None}]),
    ],
)
def test_texts_are_reckoned_with_as_what_they_spell(expression, expected):
    assert evaluate(expression, {}) == expected


@pytest.mark.parametrize(
    "expression, message",
    [
        ("'1,250' | float(0)", '"1,250" may be 1.25 or 1250'),
        ("'1.250 €' | float", "may be 1.25 or 1250"),
        ("'1,250' > '9'", "may be 1.25 or 1250"),
        ("'' > '9'", '"" is not a number'),
        ("'9' + '100'", "| float"),
        ("'9' * 2", "| float"),
        ("['9'] | sum", "map('float')"),
        ("[{'id': 1, 't': [{'id': 2}]}] | explode('t')", 'two values for the field "id": 1 and 2'),
        ("[{'k': 1, 'a': 1, 'a_2': 2}] | join_on([{'k': 1, 'a': 3}], 'k', suffix='_2')", "another `suffix`"),
    ],
)
def test_what_could_go_wrong_unseen_is_an_error(expression, message):
    with pytest.raises(TemplateError, match=re.escape(message)):
        evaluate(expression, {})


@pytest.mark.parametrize("cell", ["FALSE", "no", "0", " N"])
def test_a_text_that_says_no_is_no_condition(cell):
    scope = {"x": cell, "rows": [{"a": cell}]}
    for condition in ("x", "not x", "x and true", "false or x", "rows | selectattr('a')", "[x] | reject"):
        with pytest.raises(TemplateError, match="Compare it"):
            holds(condition, scope)
    for template in ("{% if x %}a{% endif %}", "{{ 1 if x else 2 }}", "{% for r in rows if r.a %}a{% endfor %}"):
        with pytest.raises(TemplateError, match="Compare it"):
            render(template, scope)
    assert [holds("x", {"x": value}) for value in ("TRUE", "a note", "", 0)] == [True, True, False, False]
