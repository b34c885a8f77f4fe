import re
import tomllib
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs/plugins.md").read_text("utf-8")


@pytest.fixture
def extended(folder):
    """The manual's project, with the manual's package installed."""
    site = "../site-packages"
    folder.env["PYTHONPATH"] = str((folder.root / site).resolve())
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE):
        if language != "toml":
            name = code.partition("\n")[0].removeprefix("# ")
            folder.write(f"{site}/{name}" if language == "python" else name, code)
            continue
        package = tomllib.loads(code)["project"]
        info = f"{site}/{package['name'].replace('-', '_')}-{package['version']}.dist-info"
        folder.write(f"{info}/METADATA", "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".format(**package))
        groups = [
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
            for group, points in package["entry-points"].items()
        ]
        folder.write(f"{info}/entry_points.txt", "\n".join(groups))
    return folder


@pytest.mark.slow
def test_the_manuals_plugins_are_checked_and_run(extended):
    extended.write("hosts.ini", "[web]\nnote = up\n[db]\nnote = slow since the last upgrade\n")
    extended.wf("check")
    assert extended.json("run", "notes")["output"] == "You said: web is up db is slow since…"


@pytest.mark.slow
def test_a_mistake_in_a_plugins_options_is_found(extended):
    extended.pipeline("steps: [{id: a, read: {ini: a.ini, colour: red}}, {id: b, shorten: x, widht: 3}]")
    output = extended.wf("check", exits=2).output
    assert "colour" in output
    assert '"width"' in output


@pytest.fixture
def rough(folder):
    """Plugins as a first try leaves them."""
    folder.env["PYTHONPATH"] = str(folder.root / "site")
    folder.write("site/rough-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: rough\nVersion: 1\n")
    points = "".join(f"{name.lower()} = rough:{name}\n" for name in ("Bare", "Idle", "Typed", "function"))
    folder.write("site/rough-1.dist-info/entry_points.txt", f"[wf.sources]\n{points}")
    folder.write(
        "site/rough.py",
        """
        import datetime
        from wf_resources.settings import Settings
        from wf_resources.sources import Source

        class Bare(Source): ...

        class Idle(Source):
            class Options(Settings):
                typed: str

        class Typed(Idle):
            def read(self):
                yield {"day": datetime.date(2026, 1, 2), "raw": bytes([255])}

        def function(): ...
        """,
    )
    return folder


def test_an_unfinished_plugin_is_a_mistake(rough):
    rough.pipeline("steps: [{id: a, read: {bare: x}}, {id: b, read: {idle: x}}, {id: c, read: {function: x}}]")
    output = rough.wf("check", exits=2).output
    assert [cause for cause in ("no `Options`", "no `read`", "not a class") if cause not in output] == []


@pytest.mark.slow
def test_a_source_may_yield_typed_values(rough):
    rough.pipeline("steps: [{id: a, read: {typed: x}}]")
    assert rough.run()["output"] == [{"day": "2026-01-02", "raw": "/w=="}]


def test_a_plugins_option_may_not_be_named_as_one_of_wfs_own_keys(extended):
    module = extended.root / "../site-packages/wf_extras.py"
    module.write_text(module.read_text().replace("width: int = 80", "width: int = 80\n        key: int = 1"))
    assert "`key` is wf's own key" in extended.wf("check", exits=2).output
