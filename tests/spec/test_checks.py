import json
from pathlib import Path

import jsonschema_rs
import pytest

from wf_defs.spec.editor_schema import either_schema, pipeline_schema, project_schema
from wf_defs.spec.inputs import parse_inputs
from wf_defs.spec.links import links, paths_are_trusted
from wf_defs.spec.project import Project, load_project
from wf_resources.errors import UsageError
from wf_resources.sources.files.yaml_reader import read_yaml

START = """\
inputs: {n: {default: 1}, file: {default: rows.csv}}
steps:
  - {id: rows, read: "{{ inputs.file }}"}
  - {id: label, for_each: input, prompt: hi, merge: true, set: all, fields: {team: string, tags: [{tag: string}]}}
"""
NOTE = {"properties": {"id": {}, "text": {}}, "required": ["text"], "additionalProperties": False}
FINE = [
    "template: \"{{ input[0].x | default('') }}{% if input[0].y is defined %}{{ input[0].y }}{% endif %}\"",
    "template: \"{% for k, rows in input | groupby('team') %}{{ rows[0].text.strip() }}{{ loop.index }}{% endfor %}\"",
    "for_each: vars.all | explode('tags'), prompt: '{{ item.tag }} {{ item.text }}', expect: output != ''",
    "run: \"docker ps --format '{{.ID}}'\", env: {T: '{{ secrets.TOKEN }}'}",
    "repeat: {max: 2, until: steps.a.output.ok, steps: [{id: a, template: {ok: '{{ last and last.a.output.ok }}'}}]}",
    "python: tools:add, with: {a: 1}",
    "template: x, env: {T: '{{ secrets.KEY }}'}, if: steps.label.status == 'failed'",
    "template: \"{% for r in input %}{% if r.team == 'any' %}{% break %}{% endif %}{% endfor %}\"",
    "for_each: steps.rows.output, prompt: x, fields: {id: string}, merge: true, save_to: notes",
    "for_each: steps.rows.output, store: {name: notes, op: create, key: '{{ index }}'}",
    "store: {name: notes, op: update, where: {text: a}, data: {text: b}}",
    "store: {name: theme, op: upsert, data: {colour: red}}",
    "for_each: input, prompt: 'Is <b>{item.name}</b> valid JSX? {{ item.text }}', if: 'input[0].text | int > 3'",
    "prompt: 'Is <b>{item.name}</b> valid JSX?'",
    "prompt: '{% raw %}Explain {input}{% endraw %}'",
    "for_each: input, prompt: x, merge: answer",
    "for_each: input, prompt: \"{{ item.note if item.get('note') }}\"",
    "store: {name: notes, query: x, where: {text: y}, limit: 2}",
    "template: \"{{ stores.notes.data | join_on(input, 'text') | map(attribute='team') | sort(reverse=true) }}\"",
]


@pytest.fixture
def check(folder):
    folder.configure(
        providers={"main": {"type": "openai", "model": "m", "api_key": "${KEY}"}},
        stores={"notes": {"schema": NOTE}, "theme": {"singleton": True}},
        secrets=["TOKEN"],
    )
    folder.write("rows.csv", "text\nhello\n")
    folder.write("tools.py", "raise SystemExit\ndef add(a, b=1): ...")

    def mistakes(text, inputs=None):
        folder.pipeline(text)
        return [str(each) for each in Project(folder.root).mistakes("main", inputs)]

    return mistakes


@pytest.mark.parametrize("step", FINE)
def test_no_false_alarm(check, step):
    text = f"{START}  - {{id: z, {step}}}"
    assert check(text) == []
    jsonschema_rs.validate(pipeline_schema(), read_yaml(text))


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ("prompt: '{{ steps.labl.output }}'", '"label"'),
        ("for_each: input, prompt: '{{ item.txet }}'", '"text"'),
        ("prompt: '{% for r in vars.all %}{% set t = r.tags | first %}{{ t.tga }}{% endfor %}'", '"tag"'),
        ("template: \"{{ input | map(attribute='taem') }}\"", '"team"'),
        ("prompt: '{{ secrets.TOKEN }}'", "`env`"),
        ("prompt: '{{ round }}'", "`repeat`"),
        ("prompt: x, fields: {a: string}, expect: [output.b]", "no such field"),
        ("prompt: '{{ item }}', for_eahc: input", '"for_each"'),
        ("prompt: x, needs: [z]", "cycle"),
        ("prompt: x, depends_on: [rows]", '"needs"'),
        ("prompt: '{{ item.text }}', loop: input", '"for_each"'),
        ("prompt: x, timeout: soon", "duration"),
        ("prompt: {file: gone.md}", "no such file"),
        ("run: 'echo {{ inputs.n }}'", "`env`"),
        ("python: tools:add, with: {c: 1}", "parameter"),
        ("match: {a: '('}", "regular expression"),
        ("read: row.csv", '"rows.csv"'),
        ("call: main", "cycle"),
        ("template: '{% if input %}{% break %}{% endif %}'", "inside a {% for %}"),
        ("template: '{{ input | join_on(input) }}'", "join_on(others, key, other_key, suffix)"),
        ("template: '{{ input | sort(key=1) }}'", "attribute"),
        ("template: '{{ input[0].text.startsWith(1) }}'", '"startswith"'),
        ("template: '{% for r in input[0] %}{{ r.text }}{% endfor %}'", "names of its fields"),
        ("template: x, if: steps.label.status == 'success'", '"succeeded"'),
        ("prompt: x, fields: {a: [approve, reject]}, expect: output.a == 'approved'", 'never "approved"'),
        ("for_each: input, prompt: '{{ input.text }}'", '"item.text"'),
        ("for_each: input, prompt: x, merge: true", "`merge: answer`"),
        ("prompt: x, fields: {a: string}, parse: text", "never have"),
        ("prompt: x, fields: {a: string}, save_to: notes", "lack: id, text"),
        ("store: {name: notes, op: create}", "lack: id. They have: text, team, tags"),
        ("store: {name: notes, op: upsert, key: a}, for_each: input, input: {text: a, teem: b}", 'no field "teem"'),
        ("store: {name: notes, op: update, key: a, data: {txet: b}}", 'Did you mean "text"'),
        ("template: {text: a}, save_to: notes", "lack: id"),
        ("prompt: x, schema: {items: {properties: {name: {}}, required: [nmae], additionalProperties: false}}", "name"),
        ("for_each: input, prompt: 'Rate {item.text}'", "{{ item.text }}"),
        ("template: x, if: 'input[0].text > 3'", "`| float`"),
        ("template: x, if: 'input[0].team == true'", '"true"'),
        ("prompt: x, expect: output >= 0.5", "`| float`"),
        ("for_each: input | explode('tags'), template: '{{ item.tags }}'", "no such field"),
        ("prompt: x, temperature: 0", "`agents`"),
        ("write: a.csv, expect: output.team", "the path"),
        ("write: a.csv, input: steps.rows.output", "{{ steps.rows.output }}"),
        ("store: {name: notes, data: {id: a}}", "`op: read`"),
        ("store: {name: notes, op: delete, where: {text: a}, limit: 1}", "`op: delete`"),
        ("store: {name: notes, where: {txet: a}}", '"text"'),
        ("store: {name: theme, key: a}", "singleton"),
        ("store: notes, where: {text: a}", "put it under `store`"),
        ("for_each: input, prompt: hi, key: [id]", "`key` must be text"),
        ("store: '{{ inputs.file }}'", "no store"),
        ("template: '{{ stores.notes.data[0].txet }}'", '"text"'),
        ("template: \"{{ input | join_on(stores.notes.data, 'team') }}\"", 'store "notes"'),
        ("approve: x, for_each: input", "`approve`"),
        ("repeat: {max: 300, until: true, steps: [{id: a, template: x}]}", "limit is 500"),
    ],
)
def test_one_mistake_gives_one_message(check, step, says):
    (mistake,) = check(f"{START}  - {{id: z, {step}}}")
    assert mistake.startswith("pipelines/main.yaml:5: ") and says in mistake


@pytest.mark.parametrize(
    ("key", "says"),
    [
        ("budget: {usd: 1}", 'provider "main" has none'),
        ("triggers: [{cron: 0 25 * * *}]", "no hour"),
        ("triggers: [{cron: '@daily', timezone: Europe/Pariss}]", '"Europe/Paris"'),
        ("triggers: [{files: '*.csv', input: n}]", "integer"),
        ("triggers: [{after: main}]", "loop"),
        ("env: {T: '{{ secrets.TOKEN }}'}", "a step's `env`"),
    ],
)
def test_a_mistake_above_the_steps(check, key, says):
    (mistake,) = check(f"{key}\n{START}")
    assert mistake.startswith("pipelines/main.yaml:1: ") and says in mistake


@pytest.mark.parametrize("kind", ["pipeline", "project"])
def test_the_editors_schemas_accept_the_examples(kind):
    root = Path(__file__).parents[2]
    projects = [Project(root), Project(root / "wf_defs/cli/starter")]
    paths = [each.documents(name)[0].path for each in projects for name in each.names()]
    for path in paths if kind == "pipeline" else [each.root / "wf.yaml" for each in projects]:
        for schema in ({"pipeline": pipeline_schema, "project": project_schema}[kind](), either_schema()):
            jsonschema_rs.validate(schema, read_yaml(path.read_text()))


@pytest.mark.parametrize("style", ["|", ">"])
def test_lines_within_blocks_and_prompt_files(check, folder, style):
    folder.write("ask.md", "one\r\ntwo {{ nope }}")
    text = f"steps:\n- id: a\n  prompt: {style}\n    nope\n    {{{{ nope }}}}\n- {{id: b, prompt: {{file: ask.md}}}}"
    assert [each.split(": ")[0] for each in check(text)] == ["ask.md:2", "pipelines/main.yaml:5"]


@pytest.mark.parametrize(
    ("prompt", "mistakes"),
    [("Fix #{{ input }}", 1), ("Is é #5 done?", 1), ("Hi # was {{ input }}", 0), ("Hi #todo", 0), ("'Fix #5' #5", 0)],
)
def test_a_prompt_that_a_comment_cuts_short(check, prompt, mistakes):
    found = check(f"description: 'a\u2028  b'\nsteps:\n- id: a\n  prompt: {prompt}")
    assert ["as a comment" in each for each in found] == [True] * mistakes


def test_a_default_file_may_be_missing_until_a_run(check):
    text = START.replace("rows.csv", "gone.csv")
    assert check(text) == check(text, {"file": "rows.csv"}) == []
    assert "gone.csv" in check(text, {})[0]


@pytest.mark.parametrize("junk", [None, 1, "x", [], [None], {}, {"a": [1]}])
def test_any_value_under_any_key_gives_messages(check, junk):
    models = pipeline_schema()
    keys = {key for model in models["$defs"].values() for key in model.get("properties", ())}
    steps = [{"id": f"a_{key}", "prompt": "x", key: junk} for key in keys] + [{"id": key, key: junk} for key in keys]
    assert check(json.dumps({**dict.fromkeys(models["properties"], junk), "name": "main", "steps": steps}))


def test_all_mistakes_of_wf_yaml_come_at_once(folder):
    folder.configure(providers={"a": {"type": "local", "fallback": "a", "rpm": "${RPM}"}}, hooks=["no:hook"])
    with pytest.raises(UsageError, match=r"(?s)cycle.*variable.*no\.py"):
        load_project(folder.root)


def test_links_and_inputs_of_a_file_in_utf_16(folder):
    folder.pipeline(f"{START}  - {{id: z, needs: [rows], template: '{{{{ vars.all }}}}'}}".encode("utf-16"))
    pipeline = load_project(folder.root).pipeline("main")
    link = links(pipeline.steps)["z"]
    assert (link.waits_for, link.previous) == (("rows", "label"), "rows")
    assert parse_inputs(pipeline, {"n": "4", "file": "007"}) == {"n": 4, "file": "007"}
    with pytest.raises(UsageError, match="integer"):
        parse_inputs(pipeline, {"n": "four"})


@pytest.mark.parametrize(
    ("step", "is_trusted"),
    [
        ("read: '{{ item }}', for_each: [/a.csv, '{{ inputs.file }}']", True),
        ("read: '{{ env.A }}', env: {A: '{{ item }}', B: '{{ input }}'}, for_each: inputs.file.split()", True),
        ("read: '{{ item.text }}', for_each: steps.rows.output", False),
        ("read: '{{ env.A }}', env: {A: '{{ item }}'}, for_each: ['{{ vars.all }}']", False),
        ("read: '{{ item }}', env: {A: '{{ input }}'}, for_each: env.values()", False),
    ],
)
def test_an_item_is_as_trusted_as_its_list(check, folder, step, is_trusted):
    assert check(f"{START}  - {{id: z, {step}}}") == []
    reader = load_project(folder.root).pipeline("main").steps[-1]
    assert paths_are_trusted(reader, reader.read) == is_trusted


def test_the_commands(folder):
    folder.pipeline("steps: [", name="broken")
    folder.pipeline("steps: [{id: a, template: x}]")
    assert "broken.yaml:1" in folder.wf("check", exits=2).stdout
    assert [bool(entry["error"]) for entry in folder.json("list")] == [True, False]
