import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.shapes import Shape, schema_problem
from wf_defs.spec.shapes.fields import FieldsError, schema_of_fields
from wf_resources.errors import BadReply

NAMES = st.text("abc", min_size=1, max_size=2)
FIELD = st.recursive(
    st.sampled_from(["string", "integer?", "number[]", "boolean[]?", "string?[][]"])
    | st.lists(NAMES | st.integers(-5, 5) | st.none(), min_size=1),
    lambda field: (nested := st.dictionaries(NAMES, field, min_size=1)) | nested.map(lambda fields: [fields]),
    max_leaves=6,
)
TREE = {"type": "object", "required": ["below"], "properties": {"below": {"type": "array", "items": {"$ref": "#"}}}}


def test_fields_make_a_closed_schema():
    assert schema_of_fields({"team": ["a", "b"], "tags": "string[]?"}) == {
        "type": "object",
        "properties": {
            "team": {"type": "string", "enum": ["a", "b"]},
            "tags": {"type": ["array", "null"], "items": {"type": "string"}},
        },
        "required": ["team", "tags"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("fields", "path", "message"),
    [
        ({"a": [{"b": "int"}]}, ("a", 0, "b"), 'Did you mean "integer"'),
        ({"a": ["string"]}, ("a",), r'write "string\[\]"'),
        ({"a": []}, ("a",), "A field is"),
        ({"a": None}, ("a",), "A field is"),
        (["a", "b"], (), "maps names to types"),
    ],
)
def test_a_mistake_in_fields_is_located(fields, path, message):
    with pytest.raises(FieldsError, match=message) as caught:
        schema_of_fields(fields)
    assert caught.value.path == path


@given(st.dictionaries(NAMES, FIELD, min_size=1))
def test_the_example_of_any_fields_fits_them(fields):
    shape = Shape(schema_of_fields(fields))
    assert schema_problem(shape.schema) is None
    assert shape.conform(shape.example()) == shape.example()


@pytest.mark.parametrize(
    "schema",
    [
        TREE,
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"type": "string", "minLength": 9}},
        {"anyOf": [{"type": "null"}, {"type": "string", "format": "date"}]},
        {"allOf": [{"$ref": "#/$defs/a"}, {"required": ["b"]}], "$defs": {"a": {"properties": {"b": {"const": 3}}}}},
    ],
)
def test_the_example_of_a_schema_fits_it(schema):
    shape = Shape(schema)
    assert shape.conform(shape.example()) == shape.example()


def test_letter_case_and_strict_modes_nulls_are_repaired_in_a_copy():
    row = {"properties": {"team": {"enum": ["Bug"]}, "age": {"type": "integer"}, "note": {"type": ["string", "null"]}}}
    shape = Shape({"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/row"}]}, "$defs": {"row": row}})
    value = [{"team": "BUG", "age": None, "note": None}]
    assert shape.conform(value) == [{"team": "Bug", "note": None}]
    assert value[0]["team"] == "BUG"


def test_a_bad_value_is_described_for_a_model():
    shape = Shape(schema_of_fields({"team": list("abcde"), "rows": [{"n": "integer"}]}))
    with pytest.raises(BadReply) as caught:
        shape.conform({"team": "x", "rows": [{"n": None}]})
    assert 'team: "x" is not one of ["a","b","c","d","e"]' in str(caught.value)
    assert 'rows[0].n: null is not of type "integer"' in str(caught.value)


def test_a_shape_is_named_by_its_title_and_version():
    shape = Shape({"title": "person", "version": 2})
    assert (shape.name, shape.version, Shape({}).version) == ("person", "2", None)


@pytest.mark.parametrize(
    ("schema", "message"),
    [({"type": "strng"}, "is not a type"), ({"pattern": "("}, "regex"), ({"$ref": "#/a"}, "$ref"), ([], "mapping")],
)
def test_a_bad_schema_is_explained(schema, message):
    assert message in schema_problem(schema)


def test_a_reference_outside_the_schema_is_not_followed(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    assert "only those within" in schema_problem({"$ref": (tmp_path / "other.json").as_uri()})
