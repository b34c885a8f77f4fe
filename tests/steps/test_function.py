import asyncio
import sys
from types import SimpleNamespace

import pytest

from tests.support.runs import outputs
from wf_defs.spec.functions import function_source
from wf_defs.spec.steps import PythonStep
from wf_defs.steps.base import Attempt
from wf_defs.steps.functions.function import FunctionRunner
from wf_resources.errors import CommandFailed, ItemError, StepError


@pytest.fixture
def call(folder):
    """Writes a module, and does one attempt at its function `f`."""

    async def attempt(source, value=None, module="logic", **keys):
        folder.write(f"{module.replace('.', '/')}.py", source)
        context = SimpleNamespace(services=SimpleNamespace(project=folder.root), preview=False, run_id="r", agent=None)
        context.run_format = 3
        runner, scope = FunctionRunner(PythonStep(id="a", python=f"{module}:f", **keys), context), {"input": value}
        return await runner.run(runner.prepare(scope), Attempt(scope, "key"))

    return attempt


@pytest.fixture(params=["def", "async def"])
def define(request):
    return request.param


async def test_a_function_gets_the_input(call, define):
    assert await call(f"{define} f(n): return n + 1", 1) == 2


async def test_a_table_becomes_rows(call):
    source = "import pyarrow\ndef f(_): return pyarrow.table({'a': [1.5, float('nan')]})"
    assert await call(source) == [{"a": 1.5}, {"a": None}]


async def test_with_gives_named_arguments_instead(call):
    assert await call("def f(a, b=0, c=5): return [a, b, c]", 1, **{"with": {"b": "{{ input }}", "a": 2}}) == [2, 1, 5]


async def test_a_function_changes_only_its_own_copy_of_the_input(call):
    rows = [{"tags": []}]
    assert await call("def f(rows): rows[0]['tags'].append(1); return rows", rows) == [{"tags": [1]}]
    assert rows == [{"tags": []}]


@pytest.mark.parametrize(
    ("returned", "output"),
    [
        ("(1, {2: None})", [1, {"2": None}]),
        ("float('nan')", None),
        ("datetime.date(2026, 1, 2)", "2026-01-02"),
        ("dataclasses.make_dataclass('Point', ['x'])(1)", {"x": 1}),
        ("pathlib.Path('a/b')", "a/b"),
        ("(n for n in range(2))", [0, 1]),
        ("{'a': range(2), 'b': {1: 2}.values()}", {"a": [0, 1], "b": [2]}),
        ("'\\ud800'", "\ufffd"),
    ],
)
async def test_what_has_an_evident_json_form_gets_it(call, returned, output):
    assert await call(f"import dataclasses, datetime, pathlib\ndef f(_): return {returned}") == output


@pytest.mark.parametrize("body", ["return object()", "return b'\\xff'", "a = []; a.append(a); return a"])
async def test_anything_else_is_refused(call, body):
    with pytest.raises(ItemError, match="logic:f returned something that is not JSON"):
        await call(f"def f(_): {body}")


@pytest.mark.parametrize("error", ["KeyError", "TimeoutError", "SystemExit", "KeyboardInterrupt", "CancelledError"])
async def test_whatever_it_raises_fails_the_attempt_and_names_the_line(call, define, error):
    with pytest.raises(CommandFailed, match=rf"logic:f raised {error}: 7 \(logic.py:3\)"):
        await call(f"from asyncio import CancelledError\n{define} f(_):\n    raise {error}(7)")


async def test_a_task_group_fails_the_attempt_with_the_error_inside_it(call):
    source = """
        import asyncio
        async def fail(): raise KeyError(7)
        async def f(_):
            async with asyncio.TaskGroup() as group: group.create_task(fail())
    """
    with pytest.raises(CommandFailed, match=r"logic:f raised KeyError: 7 \(logic.py:2\)"):
        await call(source)


async def test_a_module_that_cannot_be_imported_stops_the_step(call):
    with pytest.raises(StepError, match=r"no_such_package.*\(logic.py:1\)"):
        await call("import no_such_package\ndef f(_): pass")


async def test_a_coroutine_that_blocks_does_not_stall_the_run(call, folder):
    source = f"import os\nasync def f(_):\n    while not os.path.exists({str(folder.root / 'go')!r}): pass"
    blocked = asyncio.ensure_future(call(source))
    await asyncio.sleep(0.05)
    folder.write("go", "")
    assert await blocked is None


@pytest.mark.parametrize("module", ["json", "colorsys", "email.rules"])
async def test_a_module_may_be_named_like_a_standard_one_and_does_not_replace_it(call, folder, module):
    assert await call("def f(_): return 'mine'", module=module) == "mine"
    top = module.partition(".")[0]
    assert str(folder.root) not in (sys.modules.get(top) or __import__(top)).__file__


@pytest.mark.parametrize("module", ["logic", "package.logic"])
async def test_edited_code_is_loaded_anew_with_the_modules_that_it_imports(call, folder, monkeypatch, module):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for number in (1, 2):
        folder.write("numbers_of_mine.py", f"N = {number}")
        assert await call("from numbers_of_mine import N\ndef f(_): return N", module=module) == number


def test_a_resume_calls_a_fixed_function_and_not_one_that_was_only_reworded(wf):
    wf.write("logic.py", "import tools\ndef good(_): return tools.note(1)\ndef bad(n): return n / 0")
    wf.run("steps: [{id: a, python: 'logic:good'}, {id: b, python: 'logic:bad'}]", ends="failed")
    wf.edit("/ 0", "+ 1", "logic.py")
    wf.edit("note(1)", "note( 1 )  # a comment", "logic.py")
    assert wf.resume()["output"] == 2 and wf.notes == [1]


def test_steps_share_their_modules_state(wf):
    wf.write("logic.py", "seen = []\ndef f(value): seen.append(value); return seen")
    result = wf.run("steps: [{id: a, python: 'logic:f', input: 1}, {id: b, python: 'logic:f', input: 2}]")
    assert outputs(result) == {"a": [1], "b": [1, 2]}


@pytest.mark.slow
def test_what_a_function_prints_stays_out_of_the_json(folder):
    folder.write("logic.py", "import os\ndef f(_): print('chatter'); os.system('echo babble'); return 1")
    folder.pipeline("steps: [{id: a, python: 'logic:f'}]")
    done = folder.wf("run", "main", "--json")
    assert done.stdout.startswith("{") and "chatter" in done.stderr and "babble" in done.stderr


@pytest.mark.slow
def test_a_function_that_timed_out_neither_spoils_the_json_nor_holds_up_the_exit(folder):
    source = """
        import concurrent.futures, time
        def chatter():
            for _ in range(60_000): print("chatter", flush=True); time.sleep(0.001)
            open("outlived", "w").close()
        def f(_): concurrent.futures.ThreadPoolExecutor().submit(chatter).result()
    """
    folder.write("logic.py", source)
    folder.pipeline("steps: [{id: a, python: 'logic:f', timeout: 0.3}]")
    assert "Timed out" in folder.run(exits=1)["steps"]["a"]["error"]
    assert not (folder.root / "outlived").exists()


LOGIC = """
import json
from rates import factor
LIMIT = 1
TABLE = {}
TABLE["a"] = 2
def helper(): return LIMIT + TABLE["a"] + factor()
def unused(): return 4
def f(_): return json.dumps(helper())  # A comment.
if __name__ == "__main__": print(f(5))
"""


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *[("LIMIT = 1", "LIMIT = 9", True), ("= 2", "= 9", True), ("LIMIT +", "LIMIT -", True), ("n 3", "n 9", True)],
        *[("return 4", "return 9", False), ("A comment", "Another", False), ("f(5)", "f(9)", False), ("6", "9", False)],
    ],
)
def test_a_functions_source_is_all_that_it_uses(folder, old, new, counts):
    def source(change):
        folder.write("logic.py", change(LOGIC))
        folder.write("rates.py", change("def factor(): return 3\ndef other(): return 6"))
        return function_source(folder.root, "logic:f")

    assert (source(str) != source(lambda text: text.replace(old, new))) == counts


def test_a_resume_redoes_a_step_whose_constant_was_edited_and_no_other(wf):
    wf.write("logic.py", "from tools import note\nRATE = 1\ndef f(_): return note(RATE)")
    wf.spoil("x")
    wf.run("steps: [{id: a, python: 'logic:f'}, {id: b, input: x, python: 'tools:check'}]", ends="failed")
    wf.resume(ends="failed")
    wf.edit("RATE = 1", "RATE = 2", "logic.py")
    assert wf.resume(ends="failed")["steps"]["a"]["output"] == 2 and wf.notes == [1, "x", "x", 2, "x"]
