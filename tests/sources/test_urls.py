import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.sources.urls import with_password_escaped, with_password_hidden


@pytest.mark.parametrize(
    "url, hidden",
    [
        ("mysql://me:p@s s/x@host/db", "mysql://me:***@host/db"),
        ("mysql://me:a/b c@d@host:1/db?x=a@b", "mysql://me:***@host:1/db?x=a@b"),
        ("postgresql://host:5432/db?user=a@b&password=x", "postgresql://host:5432/db?user=a@b&password=***"),
        ("https://t0ken@host/a.git", "https://***@host/a.git"),
        ("ssh://git@host:22/a.git", "ssh://git@host:22/a.git"),
        ("sqlite:///a:b@c.db", "sqlite:///a:b@c.db"),
    ],
)
def test_a_password_is_hidden(url, hidden):
    assert with_password_hidden(url) == hidden


@given(st.text("z:/?#@ é%", min_size=1))
def test_an_unescaped_password_reaches_the_driver_whole(password):
    url = sa.make_url(with_password_escaped(f"mysql://me:{password}@host/db"))
    assert (url.password, url.host) == (password, "host")


def test_an_escaped_password_is_left_alone():
    assert with_password_escaped("mysql://me:a%40b@host/db") == "mysql://me:a%40b@host/db"
