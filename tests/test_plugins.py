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
