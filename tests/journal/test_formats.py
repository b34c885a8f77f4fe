"""What users have stored must open in every later release."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.contexts import step_context
from tests.support.project import Folder
from wf_defs.spec.project import load_project
from wf_defs.spec.shapes import Shape
from wf_defs.steps.base import Services
from wf_defs.steps.prompting.prompt import PromptRunner
from wf_resources.errors import StorageError
from wf_resources.journal import Journal
from wf_resources.providers import PROVIDERS
from wf_resources.storage.artifacts import Artifact, Artifacts
from wf_resources.storage.database import Database
from wf_resources.values import decode, digest, digest_large, encode, encode_in_pieces

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@given(VALUES, st.sampled_from([1, 256, 257, 600]))
def test_a_value_is_the_same_whole_and_in_pieces(value, repeats):
    value = {"rows": [value] * repeats}
    assert b"".join(encode_in_pieces(value)) == encode(value)
    assert digest_large(value) == digest(value)
    assert decode(encode(value)) == value


def test_a_lone_surrogate_is_replaced():
    assert decode(encode({"a": "x\ud83d"})) == {"a": "x\ufffd"}


def test_the_key_of_a_paid_answer_never_changes(tmp_path):
    folder = Folder(tmp_path)
    folder.configure(
        providers={"main": {"type": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "m"}},
        agents={"a": {"provider": "main", "system": "Be brief.", "temperature": 0.5, "params": {"seed": 1}}},
    )
    folder.pipeline("steps: [{id: s, agent: a, prompt: Café?, fields: {good: boolean, kind: [x, y]}}]")
    project = load_project(tmp_path)
    (step,) = project.pipeline("main").steps
    provider = PROVIDERS["openai"]("main", project.config.providers["main"], project.secrets(), tmp_path)
    services = Services(tmp_path, project.config, project.secrets(), {"main": provider}, None, None)
    context = step_context(services, shape=Shape(step.json_schema))
    runner = PromptRunner(step, context)
    assert digest(runner.question(runner.prepare({}))) == "9bbe4e1fed3fa66a2eb7cbcf31a8af4d"


def test_a_newer_journal_is_refused_by_name(tmp_path):
    Journal(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / ".wf/journal.db")) as connection, connection:
        connection.execute("UPDATE wf_formats SET version = 99")
    with pytest.raises(StorageError, match=r"journal\.db has format version 99.*Upgrade wf"):
        Journal(tmp_path)


def test_a_damaged_journal_is_named_and_left_as_it_is(tmp_path):
    path = tmp_path / ".wf/journal.db"
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StorageError, match=r"journal\.db failed.*damaged"):
        Journal(tmp_path)
    assert path.read_bytes() == b"not a database" * 100


def test_migrations_run_once_each_and_all_or_nothing(tmp_path):
    def sql(*statements):
        return lambda connection: [connection.exec_driver_sql(statement) for statement in statements]

    first, second = sql("CREATE TABLE t (n)", "INSERT INTO t VALUES (1)"), sql("UPDATE t SET n = n + 1")
    path = tmp_path / "some.db"
    Database("test", path, [first]).close()
    with pytest.raises(StorageError):
        Database("test", path, [first, second, sql("no SQL")])
    for _ in range(2):
        with closing(Database("test", path, [first, second])) as database, database.reading() as connection:
            assert connection.exec_driver_sql("SELECT n FROM t").all() == [(2,)]


def test_an_artifact_is_plain_json_with_a_version(tmp_path):
    artifacts, artifact = Artifacts(tmp_path), Artifact("a1", "run", "x[1].y", {"name": "n", "version": "2"}, [1, "é"])
    artifacts.save(artifact)
    path = tmp_path / artifacts.uri(artifact.ref)
    stored = json.loads(path.read_text())
    assert stored == {"format": 1, "id": "a1", "schema": {"name": "n", "version": "2"}, "content": [1, "é"]}
    path.write_text(json.dumps({**stored, "format": 4}))
    with pytest.raises(StorageError, match="format version 4"):
        artifacts.load(artifact.ref)
