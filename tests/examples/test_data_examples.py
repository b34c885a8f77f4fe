"""The audit and the knowledge base, on the real model."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def examples(folder):
    shutil.copytree(CHECKOUT / "examples", folder.root / "examples")
    shutil.copy(CHECKOUT / "wf.yaml", folder.root)
    return folder


def test_the_audit_asks_the_model_about_findings_only(examples):
    result = examples.json("run", "audit")
    report = (examples.root / result["output"]).read_text()
    assert result["usage"]["calls"] == 3
    assert "| card | customer | table orders, row 2, column note |" in report
    assert "| email | customer | path examples/data/company/files/handover.txt, line 3 |" in report
    assert "| email | company | path examples/data/company/files/backend.md, line 4 |" in report


def test_the_knowledge_base_is_filled_changed_pruned_and_asked(examples):
    for pipeline in ("kb_create", "kb_update", "kb_delete"):
        examples.wf("run", pipeline)
    assert [article["id"] for article in examples.json("store", "articles")] == ["holiday.txt", "travel.txt"]
    output = examples.json("run", "kb_ask")["output"]
    assert "28 days" in output["answer"]
    assert output["sources"][0] == "holiday.txt"
