"""Checkouts, examples, choices and the project's budget, with workers."""

import json
from copy import copy

import pytest

from tests.support.bench import DONE, shell_agent
from tests.support.git_server import git, repository
from wf_defs import resume_run

MIGRATION = """
    steps:
      - id: each
        for_each: [a, b, c, d]
        concurrency: 4
        steps:
          - {id: code, checkout: "ORIGINS/{{ item }}"}
          - {id: build, agent: bot, prompt: "for-{{ item }}"}
          - {id: test, run: 'cat for-*'}
          - {id: review, prompt: "{{ steps.build.diff }}"}
          - {id: sign, approve: Push?}
          - {id: ship, push: {branch: wf/new}}
"""


def configure_migration(cluster, origins):
    for name in "abcd":
        repository(origins / name, {"app.txt": "old\n"})
    main = {"type": "openai", "base_url": cluster.server.url, "api_key": "${TEST_API_KEY}", "model": "test"}
    cluster.configure({"providers": {"main": main, "bot": shell_agent(f'read name; echo new > "$name"; {DONE}')}})
    cluster.pipeline(MIGRATION.replace("ORIGINS", str(origins)))


@pytest.fixture
def sharing(cluster):
    """Both workers have the very folder in which runs are started."""
    for folder in list(cluster.workers):
        cluster.kill(folder)
    own, cluster.folders = cluster.folders, [cluster.home, copy(cluster.home), copy(cluster.home)]
    cluster.start_workers()
    yield cluster
    for folder in list(cluster.workers):
        cluster.kill(folder)
    cluster.folders = own


def test_workers_with_folders_of_their_own_refuse_what_needs_a_shared_one(cluster, tmp_path):
    configure_migration(cluster, tmp_path)
    assert 'must see the checkout of step "code"' in cluster.run()["errors"][0]["message"] and not cluster.server.calls
    cluster.pipeline("steps: [{id: a, agent: bot, prompt: go}, {id: b, agent: bot, workspace: agent, run: ls}]")
    assert 'an agent was in the workspace of step "b"' in cluster.run()["errors"][0]["message"]


def test_each_item_gets_its_nearest_rows(cluster):
    count = 48
    cluster.home.write("gold.json", json.dumps([{"name": f"part x{n}x{n}", "kind": f"k{n}"} for n in range(count)]))
    cluster.home.write("orders.json", json.dumps([{"name": f"a x{n}x{n}"} for n in range(count)]))
    cluster.pipeline("""
        steps:
          - {id: gold, read: gold.json}
          - {id: orders, read: orders.json}
          - id: label
            for_each: steps.orders.output
            prompt: "Label {{ item.name }}"
            fields: {kind: string}
            examples: {from: "{{ steps.gold.output }}", by: name, limit: 2, embedding: main}
          - id: match
            for_each: steps.orders.output
            prompt: "Match {{ item.name }}"
            choose: {from: "{{ steps.gold.output }}", by: name, embedding: main}
    """)

    def respond(call):
        if call.route == "embeddings":
            return None
        return {"choice": 1} if call.text.startswith("Match") else call.turns[-2]["content"]

    cluster.server.respond = respond
    result = cluster.run()
    assert result["status"] == "succeeded", result["errors"]
    for step in ("label", "match"):
        assert [row["kind"] for row in result["steps"][step]["output"]] == [f"k{n}" for n in range(count)]
        cluster.worker_that_logged(f"items of step {step}")
    embedded = [text for call in cluster.server.calls if call.route == "embeddings" for text in call.body["input"]]
    assert len(embedded) == len(set(embedded)) == 2 * count


def test_the_projects_budget_holds_over_all_workers_and_runs(cluster):
    spent = sum(each["calls"] for each in json.loads(cluster.home.wf("spend", "--json").stdout))
    cluster.configure({"budget": {"calls": spent + 50, "per": "month"}})
    cluster.server.latency = 0.1
    cluster.ask_many(80)
    for _ in range(2):
        result = cluster.run()
        assert result["status"] == "failed" and "budget" in str(result["errors"]) and len(cluster.server.calls) == 50


def test_each_repository_is_pushed_as_it_was_shown(sharing, tmp_path):
    def pushed():
        branched = [name for name in "abcd" if git(tmp_path / name, "branch", "--list", "wf/new")]
        return [git(tmp_path / name, "diff", "--name-only", "main", "wf/new").strip() for name in branched]

    configure_migration(sharing, tmp_path)
    first = sharing.run()
    assert first["status"] == "waiting" and "+++ b/for-a" in first["steps"]["sign"]["question"], first["errors"]
    sharing.worker_that_logged("items of step each")
    [tampered] = sharing.home.root.glob(".wf/runs/*/items/*/for-b")
    tampered.with_name("sneaked").write_text("")
    assert "sneaked" in resume_run(project=sharing.home.root, approve=True)["steps"]["sign"]["question"]
    assert pushed() == ["for-a", "for-c", "for-d"]
    assert resume_run(project=sharing.home.root, approve=True)["status"] == "succeeded"
    assert pushed()[1] == "for-b\nsneaked" and len(sharing.server.calls) == 4
