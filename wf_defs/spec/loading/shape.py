"""Turns `fields`, an inline schema or a schema's file into the JSON Schema itself."""

import re

from wf_defs.spec.loading.document import Where, YamlFile
from wf_defs.spec.shapes import schema_problem
from wf_defs.spec.shapes.fields import FieldsError, schema_of_fields
from wf_defs.spec.shapes.from_data import needs_data
from wf_defs.spec.shapes.quotes import has_quotes
from wf_resources.values import Json

_CUT_FIELD = re.compile(r"""explode_chunks\(\s*(?:field\s*=\s*)?[\\'"]+([^\\'"]+)""")


def load_shape(fields: Json, schema: Json, document: YamlFile, where: Where, subject: str) -> Json:
    """`where` is the step or store that has these keys. None if there is no shape, or it has a mistake."""
    if fields is None:
        return load_schema(schema, document, (*where, "schema"), subject)
    if schema is not None:
        document.report((*where, "schema"), f"{subject} has both `fields` and `schema`. Keep one.")
        return None
    try:
        schema = schema_of_fields(fields, sorted(set(_CUT_FIELD.findall(document.text))))
        if where[0] == "stores" and needs_data(schema):
            raise FieldsError((), "a store's `fields` cannot hold a template. List the allowed values.")
        if where[0] == "stores" and has_quotes(schema):
            raise FieldsError((), "a store has no text to quote. Keep the quote's `text` and `page` as fields.")
        return schema
    except FieldsError as error:
        document.report((*where, "fields", *error.path), f"{subject}: {error.message}")
        return None


def load_schema(schema: Json, document: YamlFile, where: Where, subject: str) -> Json:
    if schema is None:
        return None
    if isinstance(schema, str):
        file = YamlFile(document.root, document.root / schema)
        for mistake in file.mistakes:
            if file.text:
                document.mistakes.append(mistake)
            else:
                document.report(where, f"{subject} takes its schema from {schema}. {mistake.message}")
        if not file.is_readable:
            return None
        schema, subject = file.data, f"{subject} ({file.name})"
    if problem := schema_problem(schema):
        document.report(where, f"{subject} has a bad schema. {problem}")
        return None
    return schema
