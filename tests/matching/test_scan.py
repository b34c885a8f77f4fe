import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_defs.spec.shapes import Shape
from wf_resources.errors import ItemError
from wf_resources.matching import FINDINGS_SCHEMA, problems, rules, scan


def found(value, patterns="personal_data"):
    return [(finding["rule"], finding["match"]) for finding in scan(value, patterns)]


@pytest.mark.parametrize(
    ("rule", "before", "match", "after"),
    [
        ("email", "write to '", "first.o'last+tag@mail.example.org", "'."),
        ("email", "mailto:", "büro@example.de", "?subject=a"),
        ("email", "7,https://example.com,", "ann@example.org", ",x"),
        ("email", '{"url":"https://example.com","to":"', "ann@example.org", '"}'),
        ("email", "https://example.com?to=", "ann@example.org", ""),
        ("email", "-", "ann@example.org", ""),
        ("email", "or else ...", "ann@example.org", ""),
        ("phone", "", "(415)\xa0555\u20112671", ""),
        ("phone", "", "+44\u202f20\u202f7946\u202f0958", ""),
        ("card", "", "4111\u20131111\u20131111\u20131111", ""),
        ("phone", "on ", "+44 20 7946 0958", " 24 hours a day"),
        ("phone", "", "+14155552671", ""),
        ("phone", "at ", "(415) 555-2671", "."),
        ("phone", "at ", "020 7946 0958", ""),
        ("phone", "Tel: ", "030 123456", ""),
        ("card", "2024 ", "4111 1111 1111 1111", " 12/29"),
        ("card", "pan=", "378282246310005", "&"),
        ("card", "", "5555-5555-5555-4444", "."),
        ("iban", "to ", "DE89 3704 0044 0532 0130 00", " by May 2030"),
        ("iban", "", "GB82WEST12345698765432", ""),
        ("iban", "", "nl91 abna 0417 1643 00", ""),
        ("ip_address", "from ", "203.0.113.7", ":8080"),
        ("ip_address", "[", "2001:db8::8a2e:370:7334", "]"),
        ("national_id", "", "536-90-4399", ""),
        ("national_id", "SSN ", "536904399", ""),
        ("national_id", "", "12345678Z", ""),
        ("national_id", "", "RSSMRA85T10A562S", ""),
        ("national_id", "", "390.533.447-05", ""),
        ("national_id", "BSN: ", "111222333", ""),
        ("national_id", "aadhaar ", "2341 2341 2346", ""),
        ("national_id", "", "AB 12 34 56 C", ""),
    ],
)
def test_personal_data_is_found(rule, before, match, after):
    assert found(f"{before}{match}{after}") == [(rule, match)]


@pytest.mark.parametrize(
    "text",
    [
        "parcel 4111 1111 1111 1112, order 1234567890123452, ean 4006381333931",
        "DE89 3704 0044 0532 0130 01",
        "2026-01-15 10:30:00 +0100, 15.01.2026, 01/02/2026 10:30, 1767225600, 1767225600000",
        "version 1.2.3.4, lib==10.2.0.1, 1.3.6.1.4.1.311, 127.0.0.1, 0.0.0.0, 255.255.255.0, 999.1.1.1",
        "logo@2x.png git@example.org:team/repo.git left-pad@1.3.0 @media postgresql://app:pw@db.example.org/x",
        "550e8400-e29b-41d4-a716-446655440000 00:1a:2b:3c:4d:5e std::vector a[1::2]",
        "total 1,234,567.89 or 0.4111111111111111, at +48.8583701, ISBN 978-3-16-148410-0",
        "id 111222333, 4155552671, 000-12-3456, 250 300 4000",
    ],
)
def test_look_alikes_raise_no_alarm(text):
    assert found(text) == []


@pytest.mark.parametrize(
    ("value", "places"),
    [
        ("\r\nx\nx", [{"line": 2}, {"line": 3}]),
        ([{"path": "a.md", "text": "\nx"}], [{"path": "a.md", "line": 2}]),
        ([{"path": "x.md", "text": ""}], [{"path": "x.md", "column": "path"}]),
        (
            [{"table": "a", "row": {}}, {"table": "b", "row": {"n": 1}}, {"table": "b", "row": {"n": "x"}}],
            [{"table": "b", "row": 2, "column": "n"}],
        ),
        ([None, {"a": {"b": ["x"]}, "c": "\nx"}], [{"row": 2, "column": "a.b"}, {"row": 2, "column": "c", "line": 2}]),
        ({"files": [{"path": "a", "text": "x"}]}, [{"path": "a", "line": 1}]),
    ],
)
def test_a_finding_says_where(value, places):
    findings = Shape(FINDINGS_SCHEMA).conform(scan(value, {"x": "x"}))
    assert [finding["where"] for finding in findings] == places


def test_the_context_is_the_line_around_the_match():
    assert scan("one\nsee T-12 now\r\nthree", {"ticket": r"T-\d+"})[0]["context"] == "see T-12 now"


def test_a_telling_column_is_reported_once_unless_a_pattern_found_its_values():
    row = {"dateOfBirth": "1990-01-01", "email": "a@example.org", "email_verified": "yes", "name": "mug", "ssn": ""}
    assert found([row, row]) == [("email", "a@example.org")] * 2 + [("column_name", "dateOfBirth")]


def test_a_columns_name_announces_bare_digits():
    assert found([{"home_phone": "4155552671", "order": "4155552671"}]) == [("phone", "4155552671")]


@given(st.text("0149 +-.():@aZ\n", max_size=60))
def test_any_text_can_be_scanned(text):
    assert all(finding["match"] in finding["context"] for finding in scan(text, "personal_data"))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "not a valid"), ("", "empty"), ("\bword", "single quotes"), ("((a{999}){999}){999}", "limit")],
)
def test_a_bad_rule_is_a_problem(pattern, message):
    (problem,) = problems({"good": r"\d{4}", "later": "{{ inputs.pattern }}", "bad": pattern})
    assert '"bad"' in problem and message in problem


def test_a_runaway_rule_is_stopped(monkeypatch):
    monkeypatch.setattr(rules, "_SPARE_S", 0.05)
    with pytest.raises(ItemError, match='Rule "slow" took too long'):
        scan("a" * 80 + "!", {"slow": "(a|aa)+$"})
