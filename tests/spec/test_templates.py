import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.templates import TemplateSyntax, evaluate, parse_expression, parse_template, render, render_text
from wf_defs.spec.templating.lazy import Lazy
from wf_defs.spec.templating.placeholder import TEXT, Placeholder
from wf_resources.errors import TemplateError

SCOPE = {
    "item": {"team": "bug", "items": [1, None], "_id": "007", "note": "é <{{ 7 * 7 }}>"},
    "rows": [{"n": 2, "tag": "b"}, {"n": 1}],
    "last": None,
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda parts: st.lists(parts) | st.dictionaries(st.text(), parts),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ item._id }}", "007"),
        ("{{ item.items }}\n", [1, None]),
        ("{{ item.note }}", "é <{{ 7 * 7 }}>"),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("{{ (1, 2) }}", [1, 2]),
        ("{{ {1: 2} }}", {"1": 2}),
        ("{{ item.items }} {{ none }} {{ true }}\n", "[1, null] null true\n"),
        ("{{ 'a' ~ item.items ~ false }}", "a[1, null]false"),
        ("{{ item.items | string }}", "[1, null]"),
        ("{{ item.items | join('-') }}", "1-null"),
        ("{{ {'z': item.note, 'a': 1} | tojson }}", '{"z": "é <{{ 7 * 7 }}>", "a": 1}'),
        ("{{ '%s %.1f' | format(none, 2) }}", "null 2.0"),
        ("{{ '{} {n:>3}'.format(item.items, n=1) }}", "[1, null]   1"),
        ("{{ ('<' | e) + '<' }}", "&lt;<"),
        ("{% for name, value in rows[1].items() %}{{ loop.index }}{{ name }}{{ value }}{% endfor %}", "1n1"),
        ("{% set ns = namespace(n=0) %}{% for r in rows %}{% set ns.n = ns.n + r.n %}{% endfor %}{{ ns.n }}", "3"),
        ("{% macro twice(x) %}{{ x }}{{ x }}{% endmacro %}{{ twice(1) }}", "11"),
        ("a{{ 'b' if false }}", "a"),
        ("{{ last.review.output | default('first') }}", "first"),
        ("{{ item.nope is defined }}", False),
        ("{{ 4 is divisibleby(num=2) }}", True),
        ("{{ rows | map(attribute='tag') | select('defined') }}", ["b"]),
        ("{{ rows | map(attribute='tag', default=none) }}", ["b", None]),
        ("{{ 1 < rows[0].n <= 2 and 3 not in item.items }}", True),
        ("{{ item.team[:2].upper() }}", "BU"),
        ("${#list} {a: 1}", "${#list} {a: 1}"),
        ({"{{ item.team }}": ["{{ rows | length }}", 1]}, {"bug": [2, 1]}),
    ],
)
def test_a_template_renders(template, expected):
    assert render(template, SCOPE) == expected


@given(JSON)
def test_any_value_passes_through_unchanged(value):
    assert render("{{ x }}", {"x": value}) == value
    assert render("{{ x | tojson | fromjson }}", {"x": value}) == value


def test_a_prompt_is_always_text():
    assert render_text("{{ item.items }}\n", SCOPE) == "[1, null]\n"


@pytest.mark.parametrize("expression", ["rows | length > 1", " {{ rows | length > 1 }}\n", "'{{' in item.note", True])
def test_an_expression_needs_no_braces(expression):
    assert evaluate(expression, SCOPE) is True


@pytest.mark.parametrize(
    "template",
    [
        "{{ item.taem }}",
        "a {{ item.taem }}",
        "{{ item.taem.deeper }}",
        "{{ [item.taem] | length }}",
        "{{ {'a': [item.taem]} }}",
        "{{ item.taem | tojson }}",
        "{{ item.taem | int }}",
        "{{ item.taem is none }}",
        "{{ 'a' ~ item.taem }}",
        "{{ item.taem in [] }}",
        "{% if item.taem %}{% endif %}",
        "{% for x in item.taem %}{% endfor %}",
        "{{ [item] | map(attribute='taem') | length }}",
        "{{ [item] | selectattr('taem') }}",
        "{{ [item] | selectattr('taem', 'none') }}",
        "{{ [item] | sort(attribute='taem') }}",
        "{{ [item] | groupby('taem') }}",
        "{{ [item] | unique(attribute='taem') }}",
        "{{ [item] | join(attribute='taem') }}",
        "{{ [item] | explode('taem') }}",
        "{{ [item] | join_on([item], 'taem') }}",
    ],
)
def test_a_missing_field_is_an_error_that_lists_the_others(template):
    with pytest.raises(TemplateError, match=r'"taem". Did you mean "team"\? The fields are: team, items, _id, note'):
        render(template, SCOPE)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ itme }}", 'Did you mean "item"'),
        ("{{ item.values }}", 'no field "values"'),
        ("{{ item.team.title }}", 'text has no field "title"'),
        ("{{ rows[5] }}", "no element 5 in a list of 2"),
        ("{{ last.x }}", "null has no field"),
        ("{{ 'many' > 3 }}", r"convert with `\| int`"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ 1e308 * 10 }}", "JSON cannot hold"),
        ("{{ range }}", "not data"),
        ("{{ lipsum() }}", 'no name "lipsum"'),
        ("{{ item['__class__'] }}", "no field"),
        ("{{ '{0.__class__}'.format(item) }}", "no field"),
        ("{{ rows.append(1) }}", 'no method "append"'),
        ("{{ item.pop('team') }}", 'no method "pop"'),
        ("{% set item.team = 1 %}", "non-namespace"),
    ],
)
def test_a_mistake_is_named_and_changes_no_data(template, message):
    scope = copy.deepcopy(SCOPE)
    with pytest.raises(TemplateError, match=message):
        render(template, scope)
    assert scope == SCOPE


@pytest.mark.parametrize(
    ("template", "line", "message"),
    [
        ("a\n{{ x", 2, "end of template"),
        ("a\nb\n{% if x %}{{ x | lenght }}{% endif %}", 3, 'Did you mean "length"'),
        ("{{ x is defnied }}", 1, 'Did you mean "defined"'),
        ("{{ x | selectattr('a', 'equals', 1) }}", 1, 'Did you mean "equalto"'),
        ("{{ x | random }}", 1, "same result every time"),
        ("{{ x | _method('a') }}", 1, "no filter"),
        ("{{ x.__class__ }}", 1, "__class__"),
        ("{% include 'a' %}", 1, "no {% include %}"),
        ("{{ " + "(" * 500 + "1" + ")" * 500 + " }}", 1, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_syntax_is_found_without_rendering(template, line, message):
    with pytest.raises(TemplateSyntax, match=message) as caught:
        parse_template(template)
    assert caught.value.line == line


@pytest.mark.parametrize("expression", ["a = 1", "{{ a }} > 1", "", "a b"])
def test_a_bad_expression_is_refused(expression):
    with pytest.raises(TemplateSyntax):
        parse_expression(expression)


def test_only_the_names_in_a_template_are_loaded():
    steps = Lazy({"small": lambda: Lazy({"output": lambda: 1}), "large": lambda: pytest.fail("loaded")})
    scope = Lazy({"steps": lambda: steps, "input": lambda: pytest.fail("loaded")})
    assert render("{{ [steps.small] }}", scope) == [{"output": 1}]


@pytest.mark.parametrize("unknown", [Placeholder(), TEXT])
@pytest.mark.parametrize(
    "template",
    [
        "{{ x.a[0].b[1:] }}",
        "{{ x | selectattr('a') | map(attribute='b') | first }}",
        "{{ -x.n * 2 + 1 }}",
        "{{ x.split(',') }}",
        "{{ [x] | sum(attribute='n') }}",
        "{{ [{'a': 1}] | join_on(x, 'a') }}",
        "{{ {'a': 1}[x.key] }}",
        "{% for row in x.rows %}{{ row.name }}{% endfor %}",
        "{% for name, value in x.items() %}{{ value }}{% endfor %}",
        "{% if x.score > 3 %}{{ x }}{% endif %}",
    ],
)
def test_a_placeholder_absorbs_what_is_done_to_it(template, unknown):
    assert render(template, {"x": unknown}) == TEXT


@pytest.mark.parametrize(
    "template",
    [
        "{{ range(10**30) }}",
        "{{ 'x' * 10**10 }}",
        "{{ 10 ** (10**10) }}",
        "{{ 10**100**100 }}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% set n = namespace(a=[1]) %}{% for i in range(99) %}{% set n.a = n.a + n.a %}{% endfor %}",
        "{% set n = namespace(a=9) %}{% for i in range(99) %}{% set n.a = n.a * n.a %}{% endfor %}",
        "{% set a = 'x' * 10**6 %}{% for i in range(10**5) %}{{ a }}{% endfor %}",
        "{{ 'x' | center(10**10) }}",
        "{{ 'x'.ljust(10**10) }}",
        "{{ 'x' | indent(10**10) }}",
        "{{ '%9999999999d' | format(1) }}",
        "{{ '%.9999999999f' % 1 }}",
        "{{ '{:{}}'.format(1, 10**10) }}",
        "{{ ('x' * 10**6) | replace('x', 'y' * 10**6) }}",
        "{{ range(10**5) | join('x' * 10**6) }}",
        "{{ [1] | batch(10**10, 0) }}",
        "{{ [1] | slice(10**10) }}",
        "{{ 1 | round(10**10, 'ceil') }}",
        "{{ [1] | tojson(10**10) }}",
        "{{ ('x' * 10**6) | chunks(10**5, 10**5 - 1) }}",
    ],
)
def test_a_runaway_template_is_refused(template):
    with pytest.raises(TemplateError, match="limit"):
        render(template, {})


def test_a_hundred_thousand_rows_of_a_kilobyte_are_within_the_limits():
    text = "x" * 1000
    scope = {"rows": [{"id": number, "text": text} for number in range(100_000)]}
    assert len(render("{{ {'all': rows | unique(attribute='id') | join_on(rows, 'id')} }}", scope)["all"]) == 100_000
    assert len(render("{% for row in rows %}{{ row.text }}{% endfor %}", scope)) == 100_000_000
