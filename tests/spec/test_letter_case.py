import pytest

from wf_defs.spec.project import Project
from wf_defs.spec.templates import render
from wf_resources.errors import TemplateError


def test_a_field_is_found_in_another_letter_case():
    assert render("{{ item.text }}", {"item": {"TEXT": "a"}}) == "a"


def test_the_exact_spelling_wins():
    assert render("{{ item.text }}", {"item": {"Text": "a", "text": "b"}}) == "b"


def test_two_near_spellings_are_not_guessed_between():
    with pytest.raises(TemplateError, match="Text, TEXT"):
        render("{{ item.text }}", {"item": {"Text": "a", "TEXT": "b"}})


@pytest.mark.parametrize(("column", "mistakes"), [("Text", 0), ("Body", 2)])
def test_the_check_accepts_a_header_in_another_letter_case(folder, column, mistakes):
    folder.write("rows.csv", f"id,{column}\n1,hello\n")
    folder.pipeline("""
        steps:
          - {id: rows, read: rows.csv}
          - {id: a, for_each: input, prompt: "{{ item.text }}", fields: {good: boolean}, merge: true}
          - {id: b, for_each: input, template: "{{ item.text }}"}
    """)
    assert len(Project(folder.root).mistakes("main")) == mistakes
