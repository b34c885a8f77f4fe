import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

from tests.support.documents import pdf
from wf_defs.cli import wf as commands
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.fields import schema_of_fields
from wf_defs.spec.templates import evaluate
from wf_defs.steps.quoting import Quoting
from wf_resources.errors import BadReply, TemplateError
from wf_resources.secrets import Secrets

CHECKOUT = Path(__file__).parents[2]


def placed(root, said, row, cut=()):
    return Quoting(root, Secrets(root)).placed({"q": said}, schema_of_fields({"q": "quote"}, cut), row, "text")["q"]


def test_a_model_is_asked_for_strings():
    asked = Shape(schema_of_fields({"a": "quote?", "b": [{"c": "quote[]"}]})).asked
    assert asked.conform({"a": None, "b": [{"c": ["x"]}]}) and "wf:" not in json.dumps(asked.schema)


def test_start_is_a_place_only_in_a_piece(tmp_path):
    row = {"text": "Ohio law", "start": 2020, "page": "4"}
    assert placed(tmp_path, "LAW", row) == {"text": "law", "start": 5, "end": 8, "page": 4}
    quote = placed(tmp_path, "LAW", row, ["text"])
    assert quote["start"] == 2025 and placed(tmp_path, quote, row, ["text"]) == quote


def test_a_quote_that_is_not_there_is_named(tmp_path):
    with pytest.raises(BadReply, match='q: "Iowa law"'):
        placed(tmp_path, "Iowa law", {"text": "Ohio law"})


def test_a_repeated_passage_has_the_page_of_its_own_piece(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("Ohio law", "", "Ohio law", "Fees"))
    start = len("Ohio law\n\n[Page 2 has no text that can be read.]\n\n")
    piece = {"path": "a.pdf", "text": "Ohio law\n\nFees", "start": start}
    assert [placed(tmp_path, said, piece, ["text"])["page"] for said in ("Ohio", "Fees")] == [3, 4]
    changed = {"path": "a.pdf", "text": "In short: Ohio law. Fees"}
    assert [placed(tmp_path, said, changed)["page"] for said in ("Ohio", "Fees")] == [None, 4]


def test_pieces_know_their_places_and_no_row_goes_missing():
    text, failed = "One two. " * 20, {"n": 2, "_error": "damaged"}
    *pieces, lost, empty = evaluate(
        "rows | explode_chunks('text', 10, 3)", {"rows": [{"n": 1, "text": text}, failed, {"n": 3, "text": ""}]}
    )
    assert len(pieces) > 4 and all(text.startswith(piece["text"], piece["start"]) for piece in pieces)
    assert pieces[-1]["start"] + len(pieces[-1]["text"]) == len(text)
    assert (lost, empty) == (failed, {"n": 3, "text": "", "start": 0})
    with pytest.raises(TemplateError, match='own field "start"'):
        evaluate("rows | explode_chunks('text', 10)", {"rows": [{"text": "a", "start": 1}]})


def test_the_example_repairs_a_quote_and_lists_a_damaged_contract(wf, server):
    shutil.copytree(CHECKOUT / "examples/data/contracts", wf.root / "in")
    wf.write("in/torn.pdf", pdf("Total")[:200])
    wf.configure(agents={"clerk": {"provider": "main"}})

    def clerk(call):
        if "Ireland" in call.text:
            return {"law": "laws of ireland", "ending": None}
        is_told = "laws of Iowa" in call.body["messages"][-1]["content"]
        return {"law": "laws of Ohio" if is_told else "laws of Iowa", "ending": "may end this lease early"}

    server.respond = clerk
    example = (CHECKOUT / "examples/contracts.yaml").read_text().replace("examples/data/contracts", "in")
    assert "in/torn.pdf: it is damaged" in str(wf.run(example, ends="failed")["errors"]) and not server.calls
    wf.run(example.replace("5%", "34%", 1))
    names, *cells = openpyxl.load_workbook(wf.root / "out/clauses.xlsx").active.values
    hosting, lease, torn = (dict(zip(names, row, strict=True)) for row in cells)
    assert (hosting["law"], hosting["law_page"], hosting["ending"]) == ("laws of Ireland", None, None)
    assert (lease["law"], lease["law_page"], lease["ending_page"]) == ("laws of Ohio", 2, 2)
    assert torn["file"] == "in/torn.pdf" and "damaged" in torn["problem"]


def test_an_exported_quote_is_edited_as_text_and_placed_again(wf, server, monkeypatch):
    monkeypatch.chdir(wf.root)
    wf.write("r.jsonl", "".join(json.dumps({"page": n, "body": "So Ohio law holds"}) + "\n" for n in (7, 8)))
    server.respond = lambda call: {"q": "ohio LAW"}
    ask = "{id: a, for_each: steps.r.output, prompt: Hi, quoting: body, fields: {q: quote}}"
    wf.run(f"steps: [{{id: r, read: r.jsonl}}, {ask}]")
    CliRunner().invoke(commands, ["show", "latest", "a", "--rows", "--export", "e.csv"], catch_exceptions=False)
    wf.edit(",Ohio law,8,", ",LAW holds,8,", "e.csv")
    CliRunner().invoke(commands, ["correct", "latest", "a", "--import", "e.csv"], catch_exceptions=False)
    assert [tuple(row["q"].values()) for row in wf.run()["output"]] == [("Ohio law", 3, 11, 7), ("law holds", 8, 17, 8)]
