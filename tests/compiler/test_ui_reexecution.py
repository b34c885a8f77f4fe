"""Re-execution, selections and approvals, asked for as the UI asks."""

import dagster as dg

from tests.support.jobs import plain

CHAIN = """
    steps:
      - {id: a, python: "tools:check", input: a}
      - {id: ask, prompt: "Say {{ input }}"}
      - {id: b, python: "tools:check", for_each: [b1, b2], input: "{{ item }}"}
      - {id: c, python: "tools:note", input: "c {{ steps.ask.output }}"}
"""
GATED = """
    inputs: {task: {type: string}, tone: {default: dry}}
    steps:
      - {id: draft, python: "tools:note", input: "{{ inputs.tone }}"}
      - {id: gate, approve: "Ship it?"}
      - {id: ship, python: "tools:check", input: ship}
"""


def link(jobs, run, which):
    ((_, links),) = jobs.questions(run)
    return links[which]


def test_from_failure_goes_on_with_the_same_run(wf, jobs, server):
    wf.pipeline(CHAIN)
    wf.spoil("b2")
    failed = jobs.launch(ends="FAILURE")
    wf.mend("b2")
    run = jobs.from_failure(failed)
    assert jobs.started(run) == ["b", "c"]
    assert (run.tags["wf/run"], run.tags["wf/partial"]) == (failed.run_id, "false")
    assert wf.notes == ["a", "b1", "b2", "b2", "c echo: Say a"] and len(server.calls) == 1


def test_all_steps_is_a_new_run_that_sends_nothing_again(wf, jobs, server):
    wf.pipeline("{inputs: {map: {type: object}}, steps: [{id: a, prompt: 'See {{ inputs.map }}'}]}")
    first = wf.run(inputs={"map": {"z": 1, "a": 2}})
    run = jobs.again(jobs.instance.get_run_by_id(first["run_id"]))
    assert run.tags["wf/run"] == run.run_id and len(server.calls) == 1


def test_selected_steps_take_their_input_from_the_run_that_they_repeat(wf, jobs, server):
    wf.pipeline(CHAIN)
    run = jobs.again(jobs.launch(), ["c"])
    assert (jobs.started(run), run.tags["wf/partial"]) == (["c"], "true")
    assert wf.notes[4:] == ["c echo: Say a"] and len(server.calls) == 1


def test_a_launched_selection_passes_over_a_run_that_lacks_its_input(wf, jobs):
    wf.pipeline(CHAIN)
    jobs.launch()
    jobs.launch(ops=["a"])
    run = jobs.launch(ops=["c"])
    assert wf.notes[4:] == ["a", "c echo: Say a"]
    assert [name for name, _ in jobs.materialized(run)] == ["c"]


def test_a_selection_with_no_earlier_run_does_only_what_it_needs(wf, jobs):
    wf.pipeline(CHAIN)
    assert jobs.materialized(jobs.launch(ops=["ask"]))[0][1]["preview"] == "echo: Say a"
    assert wf.notes == ["a"]


def test_a_selection_shows_why_a_step_that_it_needed_failed(wf, jobs):
    wf.pipeline(CHAIN)
    wf.spoil("a")
    (failure,) = jobs.details(jobs.launch(ops=["ask"], ends="FAILURE"), "PIPELINE_FAILURE")
    assert failure.error.message.startswith('Step "a" failed:') and "a is broken" in failure.error.message


def test_a_failed_selection_goes_on_as_a_selection(wf, jobs):
    wf.pipeline(CHAIN)
    jobs.launch()
    wf.spoil("b2")
    failed = jobs.launch(ops=["b"], ends="FAILURE")
    wf.mend("b2")
    assert jobs.from_failure(failed).tags["wf/partial"] == "true"
    assert wf.notes[4:] == ["b1", "b2", "b2"]


def test_a_repeat_or_a_step_of_one_round_can_be_selected(wf, jobs):
    wf.pipeline("""
        steps:
          - {id: a, python: "tools:note", input: a}
          - id: loop
            repeat: {max: 3, until: round == 2, steps: [{id: b, python: "tools:note", input: "{{ round }}"}]}
          - {id: c, python: "tools:note"}
    """)
    first = jobs.launch()
    jobs.launch(ops=["loop"])
    jobs.again(first, ["loop.round_2_b"])
    jobs.launch(ops=["c"])
    assert wf.notes[4:] == [1, 2, 2, 2]


def test_a_waiting_run_asks_its_question_and_is_no_failure(wf, jobs):
    wf.pipeline(GATED)
    run = jobs.launch(inputs={"task": "x"}, ends="CANCELED")
    assert run.tags["wf/status"] == "waiting" and not jobs.events(run, "STEP_FAILURE")
    assert 'Step "gate" asks: Ship it?' in [event.message for event in jobs.events(run, "ENGINE_EVENT")]
    (ending,) = jobs.details(run, "PIPELINE_CANCELED")
    assert ending.error.message.startswith("Waiting for approval") and not ending.error.stack


def test_the_link_approves_once(wf, jobs):
    wf.pipeline(GATED)
    waiting = jobs.launch(inputs={"task": "long " * 10**4, "tone": "warm"}, ends="CANCELED")
    approved = jobs.follow(link(jobs, waiting, "approve"))
    assert approved.job_name == "main__answer"
    assert approved.tags["wf/run"] == waiting.run_id and wf.notes == ["warm", "ship"]
    assert [name for name, _ in jobs.materialized(approved)] == ["gate", "ship"]
    assert jobs.instance.get_run_by_id(waiting.run_id).tags["wf/status"] == "continued"
    assert jobs.follow(link(jobs, waiting, "approve"), ends="FAILURE").tags["wf/status"] == "refused"
    jobs.again(approved, ends="CANCELED")
    assert wf.notes == ["warm", "ship", "warm"]


def test_the_other_link_rejects(wf, jobs):
    wf.pipeline(GATED)
    reject = link(jobs, jobs.launch(inputs={"task": "x"}, ends="CANCELED"), "reject")
    (failure,) = jobs.details(jobs.follow(reject, note="Too long.", ends="FAILURE"), "STEP_FAILURE")
    assert failure.error.message == "Rejected: Too long." and wf.notes == ["dry"]


def test_a_failure_after_an_approval_goes_on_without_asking_again(wf, jobs):
    wf.pipeline(GATED)
    wf.spoil("ship")
    waiting = jobs.launch(inputs={"task": "x"}, ends="CANCELED")
    failed = jobs.follow(link(jobs, waiting, "approve"), ends="FAILURE")
    wf.mend("ship")
    jobs.from_failure(failed)
    assert wf.notes == ["dry", "ship", "ship"]


def test_a_selection_does_not_borrow_the_approval_of_another_draft(wf, jobs):
    wf.pipeline(GATED)
    jobs.follow(link(jobs, jobs.launch(inputs={"task": "x"}, ends="CANCELED"), "approve"))
    jobs.launch(ops=["draft", "ship"], inputs={"task": "x"}, ends="CANCELED")
    assert wf.notes == ["dry", "ship", "dry"]


def test_going_on_from_a_try_that_never_began_resumes_the_first_run(wf, jobs, monkeypatch):
    wf.pipeline(CHAIN)
    wf.spoil("b2")
    first = jobs.launch(ends="FAILURE")
    wf.mend("b2")
    with monkeypatch.context() as without_key:
        without_key.delenv("TEST_API_KEY")
        refused = jobs.from_failure(first, ends="FAILURE")
    last = jobs.from_failure(refused)
    assert (last.tags["wf/run"], last.tags["wf/partial"]) == (first.run_id, "false")
    assert wf.folder.json("show", first.run_id)["status"] == "succeeded"


def test_a_file_that_was_fixed_is_materialized_again(wf, jobs):
    wf.write("rows.txt", "bad")
    wf.pipeline("steps: [{id: fixed_rows, read: rows.txt}, {id: b, python: 'tools:check'}]")
    wf.spoil("bad")
    first = jobs.launch(ends="FAILURE")
    wf.write("rows.txt", "good")
    jobs.from_failure(first)
    latest = jobs.instance.get_latest_materialization_event(dg.AssetKey(["main", "fixed_rows"]))
    assert plain(latest.asset_materialization.metadata)["preview"] == "good"


def test_the_cost_of_a_run_counts_what_a_failed_step_paid(wf, jobs, server):
    wf.configure(main={"price": {"input": 100, "output": 100}})
    wf.pipeline("steps: [{id: a, for_each: [x, y], concurrency: 1, prompt: '{{ item }}', expect: output == 'ok'}]")
    server.respond = lambda call: "ok" if call.text == "x" else "no"
    first = jobs.launch(ends="FAILURE")
    (observed,) = jobs.details(first, "ASSET_OBSERVATION")
    assert plain(observed.asset_observation.metadata)["calls"] == len(server.calls) > 1
    server.respond = lambda call: "ok"
    last = jobs.from_failure(first)
    ((_, metadata),), cost = jobs.materialized(last), wf.folder.json("show")["usage"]["cost_usd"]
    assert metadata["calls"] == len(server.calls)
    assert float(first.tags["wf/cost_usd"]) < float(last.tags["wf/cost_usd"]) == metadata["cost_usd"] == cost


def test_a_new_run_that_paid_nothing_does_not_show_its_parents_cost(wf, jobs):
    wf.configure(main={"price": {"input": 100, "output": 100}})
    wf.pipeline("steps: [{id: a, prompt: x}]")
    first = jobs.launch()
    again = jobs.again(first)
    assert float(first.tags["wf/cost_usd"]) > 0 and (again.tags["wf/cost_usd"], again.tags["wf/tokens"]) == ("0", "0")


def test_a_link_answers_only_what_was_shown(wf, jobs, monkeypatch):
    steps = "[{id: gate, approve: 'Send {{ item }}?'}, {id: send, python: 'tools:note', input: '{{ item }}'}]"
    wf.pipeline(f"steps: [{{id: each, for_each: [a, b, c, d], steps: {steps}}}]")
    monkeypatch.setattr("wf_defs.execution.approval._ITEMS_SHOWN", 3)
    asked = jobs.questions(jobs.launch(ends="CANCELED"))
    assert [question[-7:] for question, _ in asked] == ["Send a?", "Send b?", "Send c?"]
    jobs.follow(asked[1][1]["approve"], ends="CANCELED")
    jobs.follow(asked[1][1]["approve"], ends="FAILURE")
    *rest, (offer, for_all) = jobs.questions(jobs.follow(asked[0][1]["approve"], ends="CANCELED"))
    assert wf.notes == ["b", "a"] and len(rest) == 2 and "all 2" in offer
    jobs.follow(for_all["approve"])
    assert sorted(wf.notes) == [*"abcd"]


def test_a_resume_that_was_left_in_the_launchpad_is_pointed_out(wf, jobs):
    wf.pipeline("steps: [{id: a, template: x}]")
    stale = jobs.launch(resume={"run": jobs.launch().run_id}, ends="FAILURE")
    assert "delete `resume`" in jobs.details(stale, "PIPELINE_FAILURE")[0].error.message


def test_overrides_from_the_launchpad_hold_through_a_re_execution(wf, jobs):
    wf.pipeline(CHAIN)
    wf.spoil("b2")
    first = jobs.launch(set={"c.input": "changed"}, ends="FAILURE")
    wf.mend("b2")
    jobs.from_failure(first)
    assert wf.notes[-1] == "changed"
