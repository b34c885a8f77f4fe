import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.errors import StepError
from wf_resources.secrets import Secrets

SECRET = 'pa/ss"word+1'


@pytest.fixture
def secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("SHORT", "ollama")
    monkeypatch.setenv("PIN", "4815162342")
    (tmp_path / ".env").write_text("FROM_FILE=from the file\nTOKEN=overruled\n")
    return Secrets(tmp_path, ["TOKEN", "SHORT", "PIN"])


@pytest.mark.parametrize(
    "form", [SECRET, quote(SECRET, safe=""), json.dumps(SECRET)[1:-1], base64.b64encode(SECRET.encode()).decode()]
)
def test_a_secret_is_masked_in_its_usual_encodings(secrets, form):
    assert secrets.mask({form: [f"a {form} b"]}) == {"***": ["a *** b"]}


@given(before=st.text(), after=st.text())
def test_no_text_around_a_secret_hides_it(secrets, before, after):
    assert SECRET not in secrets.mask_text(before + SECRET + after)


def test_a_secret_that_was_read_as_a_number_is_masked(secrets):
    assert secrets.mask([4815162342, 4815162343, True]) == ["***", 4815162343, True]


def test_a_placeholder_is_left_alone(secrets):
    assert secrets.mask("ask ollama") == "ask ollama"


def test_the_environment_wins_over_the_file(secrets):
    assert secrets.expand("${TOKEN}, ${FROM_FILE}, ${NOT_SET:-default}") == f"{SECRET}, from the file, default"


def test_an_unset_variable_is_named(secrets):
    with pytest.raises(StepError, match="NOT_SET is not set"):
        secrets.expand("${NOT_SET}")


def test_a_password_in_a_url_becomes_a_secret(secrets):
    secrets.expand("postgresql://me:long%20password@host/db")
    assert secrets.mask("wrong: long password") == "wrong: ***"


def test_the_public_environment_holds_nothing_private(secrets, monkeypatch):
    monkeypatch.setenv("COPY", f"Bearer {SECRET}")
    monkeypatch.setenv("FROM_FILE", "exported too")
    public = secrets.public_environment()
    assert "PATH" in public
    assert not {"TOKEN", "SHORT", "COPY", "FROM_FILE"} & set(public)
