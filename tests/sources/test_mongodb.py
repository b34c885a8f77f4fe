import datetime as dt

import bson
import pymongo
import pytest

from tests.support.servers import free_port
from wf_defs.spec.templates import render
from wf_resources.errors import WfError
from wf_resources.sources.databases.mongodb import MongoSource

ID = "0123456789abcdef01234567"


def bound(written, **scope):
    options = {"filter": written}
    return MongoSource.bind(options, render(options, scope))["filter"]


@pytest.fixture
def parts(read, mongodb_url):
    nut = {"_id": bson.ObjectId(ID), "name": "nut", "made": dt.datetime(2026, 1, 2), "price": bson.Decimal128("1.50")}
    with pymongo.MongoClient(mongodb_url) as client:
        client.get_default_database().parts.insert_many([{"name": "bolt"}, nut | {"more": [b"\0\xff", float("nan")]}])
    return lambda **options: read(**{"mongodb": mongodb_url, "collection": "parts", **options})


@pytest.mark.slow
def test_documents_take_their_json_forms(read, parts):
    nut = {"_id": ID, "name": "nut", "made": "2026-01-02T00:00:00+00:00", "price": "1.50", "more": ["AP8=", None]}
    assert parts(max_rows=1) == [nut]
    assert "max_rows" in read.said and read.declared == {"price": {"type": "decimal"}}
    assert parts(filter={"_id": {"$oid": ID}, "made": {"$gt": {"$date": "2026-01-01"}}}) == [nut]


@pytest.mark.slow
def test_data_in_a_filter_is_no_operator(parts):
    assert len(parts(filter=bound({"name": {"$ne": "{{ x }}"}}, x="other"))) == 2
    assert parts(filter=bound({"name": "{{ x }}"}, x={"$ne": "other"})) == []


@pytest.mark.slow
def test_mistakes_are_explained(parts):
    with pytest.raises(WfError, match=r'no collection "prats"\. It has: parts'):
        parts(collection="prats")
    with pytest.raises(WfError, match="unknown operator"):
        parts(filter={"name": {"$nope": 1}})


def test_an_unreachable_server_is_named_without_its_password(read):
    with pytest.raises(WfError, match="cannot be reached") as caught:
        read(mongodb=f"mongodb://me:p@ss@127.0.0.1:{free_port()}/db?serverSelectionTimeoutMS=50", collection="c")
    assert "p@ss" not in str(caught.value)


@pytest.mark.parametrize("written", ["{{ x }}", {"$or": ["{{ x }}"]}, {"a": {"$not": "{{ x }}"}}])
def test_an_operator_from_data_is_refused_where_it_cannot_be_a_value(written):
    with pytest.raises(WfError, match="must be written in the pipeline"):
        bound(written, x={"a": {"$gt": ""}})


def test_a_template_in_code_is_a_mistake(tmp_path):
    written = {"$and": [{"$where": "this.a == '{{ x }}'"}]}
    assert "data would be code" in MongoSource.problems({"filter": written}, tmp_path)[0]
    with pytest.raises(WfError, match="data would be code"):
        bound(written, x="a")
