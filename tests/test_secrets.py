import base64
import json
import logging
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.errors import StepError
from wf_resources.secrets import Secrets
from wf_resources.secrets.masked_output import masked_output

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


@pytest.mark.parametrize("encoding", [quote, quote_plus, lambda text: json.dumps(text, ensure_ascii=False)[1:-1]])
def test_so_it_is_as_other_encoders_write_it(secrets, encoding):
    secrets.add(secret := 'é/t "é" +1')
    assert secrets.mask(encoding(secret)) == "***"


@pytest.mark.parametrize("user", ["a", "me", "you"])
def test_a_secret_is_masked_inside_longer_base64(secrets, user):
    masked = secrets.mask(base64.b64encode(f"{user}:{SECRET}\n".encode()).decode())
    assert "***" in masked and len(masked) <= len("***") + 12


def test_each_line_of_a_key_is_masked_alone(secrets):
    lines = ["-----BEGIN KEY-----", "Ab1+" * 16, "Cd2/" * 16, "-----END KEY-----"]
    secrets.add("\r\n".join(lines))
    assert secrets.mask(" ".join(lines)) == "-----BEGIN KEY----- *** *** -----END KEY-----"


def test_the_password_of_a_secret_url_is_masked_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("URL", "postgresql://me:long-password@host/db")
    assert Secrets(tmp_path, ["URL"]).mask("wrong: long-password") == "wrong: ***"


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


def test_it_holds_no_database_login_but_keeps_what_tools_need(secrets, monkeypatch):
    needed = {"PATH": "/usr/lib/postgresql/bin", "PIP_INDEX_URL": "https://me:word@host", "CACHE": "redis://host:1/0"}
    for name, value in {**needed, "SHOP": "mysql://me:word@host/db"}.items():
        monkeypatch.setenv(name, value)
    secrets.add("postgres")
    public = secrets.public_environment()
    assert "SHOP" not in public and needed.items() <= public.items()


def test_no_log_handler_sees_a_secret(secrets, caplog):
    with masked_output(secrets):
        logging.getLogger("own").error("key %s", SECRET, exc_info=ValueError(SECRET))
        logging.getLogger("own").error("%d%%", 5)
    assert caplog.messages == ["key ***\nValueError: ***", "5%"] and SECRET not in caplog.text


def test_names_in_tells_whose_secret_masking_removes(tmp_path):
    (tmp_path / ".env").write_text(
        "SHORT=password\nLONG='my \"password\" 1'\nPIN=12345678\nURL=mysql://a:p%40ssw0rd!@h/d"
    )
    secrets = Secrets(tmp_path, ["SHORT", "LONG", "PIN"])
    secrets.expand("${URL}")
    assert secrets.names_in([{"text": "I forgot my password"}, 12345678]) == ["PIN", "SHORT"]
    assert secrets.names_in({'my "password" 1': "p@ssw0rd!"}) == ["LONG", "URL"]
    assert secrets.names_in(["pass", "word", 0.12345678]) == []


def test_what_a_shortened_message_leaves_of_a_secret_is_masked(secrets):
    secrets.add_url(f"postgresql://me:{'0123456789' * 3}@host/db")
    assert secrets.mask_text("got 01234567890123… or 0123456789012 … 789" + "0123456789!") == "got ***… or *** … ***!"
    assert secrets.mask_text(f"{SECRET[:6]}…") == f"{SECRET[:6]}…"


@pytest.mark.slow
def test_a_thread_that_prints_while_a_run_ends_does_not_crash_the_process(folder):
    program = """
import pathlib, threading, time
from wf_resources.secrets import Secrets
from wf_resources.secrets.masked_output import masked_output

def chatter():
    while True:
        print("chatter", flush=True)

threading.Thread(target=chatter, daemon=True).start()
secrets = Secrets(pathlib.Path.cwd())
for _ in range(300):
    with masked_output(secrets):
        time.sleep(0.001)
    time.sleep(0.001)
__import__("os")._exit(7)
"""
    assert folder.execute(sys.executable, "-c", program, exits=None).returncode == 7
