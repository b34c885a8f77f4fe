"""The README and the manual are checked like code."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from wf_defs.cli import wf
from wf_defs.spec.project import Project

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MOST_WORDS = 22_000
BLOCK = re.compile(r"^( *)```(yaml|python)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\S+\.(?:yaml|py))\b")


def page_name(page):
    return str(page.relative_to(ROOT))


# The plugins' page needs its plugins installed, and has a test of its own.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "plugins.md"], ids=page_name)
def test_the_yaml_of_a_page_has_no_mistakes(page, folder):
    """A page's blocks make up one project, which is checked before any file in it is replaced, and at the end."""

    def check():
        project = Project(folder.root)
        assert not project.config_mistakes
        for name in project.names():
            project.pipeline(name)

    for _, language, block in BLOCK.findall(page.read_text()):
        code = textwrap.dedent(block)
        named = FILE_NAME.match(code)
        if language == "python":
            compile(code, page.name, "exec")
        else:
            assert named, f"a YAML block starts with a comment that names its file:\n{code}"
        if named:
            if named[1].startswith("pipelines/") and (folder.root / named[1]).exists():
                check()
            folder.write(named[1], code)
    check()


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_links_of_a_page_lead_somewhere(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text()) if not leads_somewhere(link)] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_the_commands_of_a_page_exist(page):
    for name, rest in re.findall(r"(?:`|^|bin/)wf ([a-z]+)([^`\n#]*)(?=`|#|$)", code_of(page), re.MULTILINE):
        _, command, _ = wf.resolve_command(wf.context_class(wf), [name])
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", rest)) <= flags, f"wf {name}{rest}"


def code_of(page):
    text = page.read_text()
    shell = re.findall(r"^```(?:sh|bash)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return "\n".join([*shell, *re.findall(r"(?<!`)`[^`\n]+`", text)])


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [name for name in map(page_name, PAGES[1:]) if f"({name})" not in readme] == []


def test_the_manual_can_be_read_in_an_afternoon():
    assert sum(len(page.read_text().split()) for page in PAGES) <= MOST_WORDS


def test_the_readme_shows_the_steps_of_the_example_that_it_runs():
    steps = (ROOT / "examples/reviews.yaml").read_text().partition("steps:\n")[2]
    assert steps in PAGES[0].read_text()


def test_the_tutorial_goes_on_from_the_starter():
    starter = (ROOT / "wf_defs/cli/starter/pipelines/reviews.yaml").read_text()
    first, _, last = starter.partition("steps:\n")[2].partition("  - id: save\n")
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    assert first in tutorial and last in tutorial


@pytest.mark.slow
def test_the_test_in_the_guide_to_assets_passes(folder):
    for _, _, code in BLOCK.findall((ROOT / "docs/guides/assets.md").read_text()):
        folder.write(FILE_NAME.match(code)[1], code)
    command = [sys.executable, "-m", "pytest", "-q", "test_triage.py"]
    done = subprocess.run(command, cwd=folder.root, env=folder.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
