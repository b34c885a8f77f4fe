import asyncio
import os

import pytest

from tests.support.bench import DONE, shell_agent
from tests.support.git_server import git, git_server, repository
from tests.support.project import wait_for
from wf_defs.steps.base import Rejection
from wf_resources.errors import AccessDenied, AttemptTimeout, BadReply, CommandFailed, ItemError, TemplateError
from wf_resources.git import refusals
from wf_resources.workspace.checkouts import Checkouts, ignored

TOKEN = "token-5e1f0c77ab-0123"
FILES = {"app.txt": "old\n", "src/a.py": "a\n", ".gitignore": "*.log\nbuild/\n", "kept.log": "tracked\n"}


@pytest.fixture
async def origin(bench, tmp_path):
    folder = repository(tmp_path / "origin", FILES)
    assert await bench.run(id="code", checkout=str(folder)) == {"commit": git(folder, "rev-parse", "main").strip()}
    return folder


def checkouts(bench):
    return Checkouts(bench.root, "r1", bench.services.secrets)


async def agent(bench, script, **step):
    bench.configure({"bot": shell_agent(f"{script}\n{DONE}")})
    return await bench.run(prompt="go", agent="bot", **step)


async def pushed(bench, origin):
    output = await bench.run(id="ship", push={"branch": "wf/new", "message": "Renew"})
    assert output == {"commit": git(origin, "rev-parse", "wf/new").strip(), "branch": "wf/new"}
    return git(origin, "diff", "--name-status", "--no-renames", "main", "wf/new").split()


def files(bench):
    found = (path.relative_to(bench.workspace) for path in bench.workspace.rglob("*") if not path.is_dir())
    return {str(path): (bench.workspace / path).read_text() for path in found if path.parts[0] != ".git"}


async def test_each_step_has_the_diff_as_it_left_the_workspace(bench, origin):
    await agent(bench, "test -z \"$(git status --short)\" && echo new > app.txt; echo '* -diff' > .gitattributes")
    await bench.run(id="b", run="rm src/a.py; echo x > out.log; echo more >> kept.log")
    first, second = (checkouts(bench).diff_of(key, None) for key in "ab")
    assert "-old\n+new\n" in first and "a.py" not in first and "a.py" in second and "out.log" not in second
    assert await pushed(bench, origin) == ["A", ".gitattributes", "M", "app.txt", "M", "kept.log", "D", "src/a.py"]
    assert git(origin, "log", "--format=%s", "wf/new") == "Renew\nStart\n"
    with pytest.raises(TemplateError, match="no `diff`"):
        checkouts(bench).diff_of("other", None)


async def test_files_folders_links_and_nested_repositories_may_change_places(bench, origin, home):
    bench.write(home / "a.py", "private")
    await agent(
        bench, f"rm -r src app.txt kept.log; ln -s {home} src; mkfifo kept.log; git init -q app.txt; touch app.txt/b"
    )
    assert await pushed(bench, origin) == [
        "D",
        "app.txt",
        "A",
        "app.txt/b",
        "D",
        "kept.log",
        "A",
        "src",
        "D",
        "src/a.py",
    ]


async def test_a_file_that_is_ignored_later_is_not_pushed(bench, origin):
    await agent(bench, "touch cache.pyc")
    await agent(bench, "echo '*.pyc' >> .gitignore", id="b")
    assert await pushed(bench, origin) == ["M", ".gitignore"]


async def test_no_hook_filter_or_setting_of_an_agents_is_run(bench, origin):
    plant = f"""git init -q; mkdir -p .git/hooks; echo 'touch "{bench.root}/escaped"' > .git/hooks/pre-push
        chmod +x .git/hooks/pre-push; echo '* filter=x' > .gitattributes; git add .gitattributes
        git -c user.name=a -c user.email=a@example.org commit -qm x
        for key in core.fsmonitor filter.x.clean; do git config $key "'$PWD/.git/hooks/pre-push'"; done
        touch .gitattributes"""
    await agent(bench, f"(mkdir inner; cd inner; {plant}); {plant}")
    assert await pushed(bench, origin) == ["A", ".gitattributes", "A", "inner/.gitattributes"]
    assert not (bench.root / "escaped").exists()


MESS = "echo x > app.txt; rm -r src .git; mkdir -p build d/e; touch build/o new.log d/e/f; chmod 500 d/e; touch begun"


@pytest.mark.parametrize(("ending", "error"), [("exit 1", CommandFailed), ("sleep 60", AttemptTimeout)])
async def test_what_a_failed_attempt_did_is_undone(bench, origin, ending, error):
    await bench.run(id="before", run="echo 1 > mine; echo 2 > mine.log")
    with pytest.raises(error):
        await agent(bench, f"{MESS}; {ending}", timeout=2)
    assert files(bench) == {**FILES, "mine": "1\n", "mine.log": "2\n"}
    await agent(bench, "git status", rejected=Rejection(None, "It failed."))
    assert "was undone" in bench.attempt.prompt


@pytest.mark.parametrize(
    "mess",
    [
        "echo x > mine.log; echo x >> build/deep/a; touch build/b; chmod 644 build/key",
        "rm -r build mine.log src; mkdir mine.log; ln -s src build",
        "mv src moved; ln -s moved src",
    ],
)
async def test_so_is_what_it_did_to_ignored_files_and_through_links(bench, origin, mess):
    made = "mkdir -p build/deep; echo 1 | tee build/deep/a build/key mine.log src/my.log; chmod 600 build/key"
    await bench.run(id="before", run=made)
    before = files(bench)
    with pytest.raises(CommandFailed):
        await bench.run(run=f"{mess}; exit 1")
    assert files(bench) == before and (bench.workspace / "build/key").stat().st_mode & 0o777 == 0o600
    assert not checkouts(bench).diff_of("a", None) and not list(bench.root.glob(".wf/**/*.tar"))


async def test_an_ignored_folder_that_is_too_large_to_copy_stays_as_it_was_left(bench, origin, monkeypatch):
    monkeypatch.setattr(ignored, "_MOST_FILES", 3)
    await bench.run(id="before", run="mkdir build; touch build/a build/b build/c mine.log")
    with pytest.raises(CommandFailed):
        await bench.run(run="echo x | tee build/a mine.log; exit 1")
    assert files(bench) == {**FILES, "build/a": "x\n", "build/b": "", "build/c": "", "mine.log": ""}


async def test_so_is_what_a_stopped_one_did(bench, origin):
    running = asyncio.create_task(agent(bench, f"{MESS}; sleep 60"))
    await asyncio.to_thread(wait_for, (bench.workspace / "begun").exists)
    running.cancel()
    await asyncio.wait([running])
    await agent(bench, "true")
    assert files(bench) == FILES


async def test_a_bad_reply_keeps_its_work_but_a_step_that_is_done_anew_starts_clean(bench, origin):
    with pytest.raises(BadReply):
        await agent(bench, "touch first; exit 0")
    await agent(bench, "touch second", rejected=Rejection(None, "No envelope."))
    assert "still there" in bench.attempt.prompt and {"first", "second"} <= set(files(bench))
    await agent(bench, "touch third")
    assert files(bench) == {**FILES, "third": ""}


async def test_a_step_that_is_done_anew_takes_back_the_work_of_its_followers_alone(bench, origin):
    await bench.run(id="x", run="touch x1")
    await bench.run(id="y", run="touch y1", follows=["x"])
    await bench.run(id="x", run="touch x2")
    await bench.run(id="y", run="touch y2")
    with pytest.raises(ItemError, match="--from code"):
        await bench.run(id="x", run="touch x3")
    assert files(bench) == {**FILES, "x2": "", "y2": ""}


async def test_a_failure_undoes_nothing_of_a_step_beside_it(bench, origin):
    steps = bench.run(id="x", run="sleep .3; exit 1"), bench.run(id="y", run="touch good")
    await asyncio.gather(*steps, return_exceptions=True)
    assert "good" in files(bench)


async def test_a_reader_cannot_change_its_workspace(bench, origin):
    await agent(bench, "grep -q old app.txt || exit 1; touch new; rm src/a.py; chmod +x app.txt", access="read")
    with pytest.raises(CommandFailed):
        await bench.run(run="touch new", access="read")
    assert files(bench) == FILES and not os.access(bench.workspace / "app.txt", os.X_OK)


async def test_only_what_was_approved_is_pushed(bench, origin):
    await agent(bench, r"printf 'new\033[2K\n' > app.txt")
    shown = checkouts(bench).show("sign", None, is_answered=False)
    assert r"+new\x1b[2K" in shown.text
    with pytest.raises(ItemError, match="was not given"):
        await pushed(bench, origin)
    checkouts(bench).approve("sign", None)
    await bench.run(id="late", run="touch sneaked")
    assert checkouts(bench).show("sign", None, is_answered=True) == shown
    checkouts(bench).approve("sign", None)
    with pytest.raises(ItemError, match="sneaked changed after the approval"):
        await pushed(bench, origin)
    assert not git(origin, "branch", "--list", "wf/new")
    again = checkouts(bench).show("sign", None, is_answered=True)
    assert again.trees != shown.trees and "sneaked" in again.text
    checkouts(bench).approve("sign", None)
    assert await pushed(bench, origin) == ["M", "app.txt", "A", "sneaked"]


async def test_a_push_can_be_repeated_but_forces_nothing(bench, origin):
    await agent(bench, "touch new")
    assert await pushed(bench, origin) == await pushed(bench, origin)
    git(origin, "switch", "-c", "theirs")
    git(origin, "commit", "--allow-empty", "-m", "Theirs")
    git(origin, "switch", "main")
    with pytest.raises(ItemError, match="never pushes by force"):
        await bench.run(push={"branch": "theirs"})
    assert git(origin, "log", "--format=%s", "theirs") == "Theirs\nStart\n"


async def test_a_secret_is_not_pushed_and_does_not_stay_in_the_history(bench, origin):
    bench.write(".env", f"CRM_TOKEN={TOKEN}")
    bench.configure()
    await bench.run(run="echo $CRM_TOKEN > settings")
    assert "+***" in checkouts(bench).diff_of("a", None)
    with pytest.raises(ItemError, match="CRM_TOKEN"):
        await pushed(bench, origin)
    bench.services.guard.clean_up("r1", bench.services.secrets)
    assert not list(bench.root.glob(".wf/runs/r1/checkouts/*/*/.git"))


async def test_a_login_serves_checkout_and_push_and_is_stored_nowhere(bench, tmp_path):
    origin = repository(tmp_path / "served/origin", FILES)
    with git_server(origin.parent, f"me:{TOKEN}") as server:
        url = f"http://me:${{GIT_TOKEN}}@{server.host}/origin"
        bench.write(".env", f"GIT_TOKEN={TOKEN}")
        bench.write("wf.yaml", "{}")
        bench.write("pipelines/main.yaml", f"steps: [{{id: code, checkout: '{url}'}}]")
        bench.configure()
        await bench.run(id="code", checkout=url)
        await agent(bench, "touch new")
        assert await pushed(bench, origin) == ["A", "new"]
    assert not [path for path in bench.root.glob(".wf/**/*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


async def test_a_repository_that_agents_can_write_is_not_pushed_to(bench):
    repository(bench.root / "drop/origin", FILES)
    bench.configure(workspaces={"drop": {"path": "drop", "access": "write"}})
    await bench.run(checkout="drop/origin")
    with pytest.raises(AccessDenied, match="hooks"):
        await bench.run(push={"branch": "x"})


async def test_a_checkout_replaces_only_its_own_files(bench, origin):
    await agent(bench, "touch new")
    with pytest.raises(ItemError, match='checkout of step "code"'):
        await bench.run(id="other", checkout=str(origin))
    await bench.run(id="code", checkout=str(origin))
    assert files(bench) == FILES
    bench.configure(workspaces={"mine": {"path": str(bench.write("mine/notes", "").parent), "access": "write"}})
    with pytest.raises(ItemError, match=r"empty workspace.*notes"):
        await bench.run(checkout=str(origin), workspace="mine")


@pytest.mark.parametrize("branch", ["", "-f", "+a:b", "a b", "a..b", "a/", "a.lock", "HEAD", "refs/tags/v1", "a/.b"])
def test_what_is_no_branch_is_refused(branch):
    assert refusals(branch=branch) and not refusals(branch="wf/é-1.2")
