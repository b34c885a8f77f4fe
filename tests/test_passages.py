import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wf_resources.passages import find_passage


def found(said, text):
    span = find_passage(said, text)
    return span and text[span[0] : span[1]]


@pytest.mark.parametrize(
    "said, passage",
    [
        ("LAWS OF  ohio", "laws\nof Ohio"),
        ('the "Buyer\'s" share', "the “Buyer’s” share"),
        ("2019-2020 -- or so", "2019–2020 — or so"),
        ("final offer", "ﬁnal oﬀer"),
        ("the contract", "the con-\ntract"),
        ("non-refundable", "non-\nrefundable"),
        ("con- \ntract", "contract"),
        ("contract", "con\xadtract"),
        ("STRASSE café", "Straße cafe\u0301"),
        ("12 5", "12\t5"),
    ],
)
def test_how_a_passage_is_typed_is_forgiven(said, passage):
    assert found(said, f"İ ﬃ Before, {passage}. After") == passage


@pytest.mark.parametrize(
    "said, text",
    [
        ("shall pay", "shall not pay"),
        ("lawful use", "unlawful use"),
        ("refundable", "non-refundable"),
        ("You can", "You can't"),
        ("fee of $250", "fee of $2500"),
        ("fee of $250", "fee of $250,000"),
        ("5 days", "2.5 days"),
        ("5 degrees", "at -5 degrees"),
        ("105 cells", "10⁵ cells"),
        ("at most 10", "at most 10⁵"),
        ("125", "12\t5"),
        ("35 days", "3-5 days"),
        ("may resign", "may re-sign"),
        ("tract", "con-\ntract"),
        ("is not due", "is ~~not~~ due"),
        ("a ... c", "a b c"),
        (" ", "a b"),
    ],
)
def test_another_word_or_number_is_not(said, text):
    assert found(said, text) is None


def test_the_whole_and_exact_occurrence_is_taken():
    assert find_passage("Fee", "Fees, fee, Fee") == (11, 14)
    assert found("东京法院", "由东京法院管辖") == "东京法院"
    assert find_passage("a" * 100_000, "a" * 200_000) is None


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("abßéﬁ12,'", min_size=1, max_size=5), min_size=1, max_size=12), st.data())
def test_any_run_of_words_is_found_when_it_is_retyped(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    said = " ".join(words[start : data.draw(st.integers(start + 1, len(words)))]).upper()
    passage = found(said, " \n".join(words))
    assert "".join(passage.upper().split()) == said.replace(" ", "")
