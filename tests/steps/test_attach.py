import base64
import io

import pytest
from PIL import Image

from tests.support.wires import nodes, wire_settings
from wf_resources.providers.attachments import name_of


def picture(colour="red", kind="PNG", size=(8, 8)):
    Image.new("RGB", size, colour).save(made := io.BytesIO(), kind)
    return made.getvalue()


def sent(call):
    urls = [node.get("url") or node["file_data"] for node in nodes(call.body) if node.keys() & {"url", "file_data"}]
    return [(url[5:].partition(";")[0], base64.b64decode(url.partition(",")[2])) for url in urls]


def test_a_file_is_known_by_its_bytes_and_kept_once(wf, server):
    for name in ("a.png", "renamed.jpg"):
        (wf.root / name).write_bytes(picture())
        wf.run(f"steps: [{{id: a, prompt: What is it, attach: {name}}}]")
    assert [sent(call) for call in server.calls] == [[("image/png", picture())]]
    assert [path.name for path in wf.root.glob(".wf/**/attachments/*")] == [name_of(picture())]


def test_rows_pages_lists_and_nothing_are_attached(wf, server):
    pages = [Image.new("RGB", (40, 40), colour) for colour in ("red", "blue")]
    pages[0].save(wf.root / "two.pdf", save_all=True, append_images=pages[1:])
    (wf.root / "scan.tiff").write_bytes(picture(kind="TIFF"))
    items = "[null, '', two.pdf, {path: two.pdf, page: '2'}, [scan.tiff, {path: two.pdf}]]"
    wf.run(f"steps: [{{id: a, for_each: {items}, prompt: 'See {{{{ index }}}}', attach: '{{{{ item }}}}'}}]")
    server.calls.sort(key=lambda call: call.text)
    files = [sent(call) for call in server.calls]
    kinds = [[kind.partition("/")[0] for kind, _ in each] for each in files]
    assert kinds == [[], [], ["application"], ["image"], ["image", "application"]]
    red, _, blue = Image.open(io.BytesIO(files[3][0][1])).convert("RGB").getpixel((5, 5))
    assert blue > 200 > red and server.calls[0].body["messages"][0]["content"] == "See 0"


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("gone.png", "No such file"),
        ("wf.yaml", "images and PDFs"),
        ("pipelines", "not a file"),
        ("../a.png", "refused"),
    ],
)
def test_a_bad_file_is_found_before_any_item_is_paid_for(wf, server, name, said):
    for folder in (wf.root, wf.root.parent):
        (folder / "a.png").write_bytes(picture())
    text = "steps: [{id: r, template: [a.png, %s]}, {id: a, for_each: steps.r.output, prompt: x, attach: '{{ item }}'}]"
    assert said in wf.run(text % name, ends="failed")["steps"]["a"]["error"] and not server.calls


def test_on_anthropic_the_part_that_prompts_share_is_marked_for_the_cache(wf, server):
    wf.configure(wire_settings("messages", server))
    rules = "Keep to the rules. " * 20
    wf.run(f"""
        steps:
          - {{id: long, for_each: [one, two], prompt: '{rules}Row {{{{ item }}}}.'}}
          - {{id: short, for_each: [one, two], system: Be brief., prompt: 'Row {{{{ item }}}}.'}}
          - {{id: alone, system: Be brief., prompt: '{rules}'}}
    """)
    marked = [[node["text"] for node in nodes(call.body) if "cache_control" in node] for call in server.calls]
    assert marked == [[f"{rules}Row "]] * 2 + [["Be brief."]] * 2 + [[]]
    assert {call.text for call in server.calls[:2]} == {f"{rules}Row one.", f"{rules}Row two."}


def test_a_clear_picture_gets_a_ground_and_a_fax_keeps_its_pages(wf, server):
    for name, ink in (("dark.png", "black"), ("light.png", "white")):
        (clear := Image.new("RGBA", (8, 8))).paste(ink, (0, 0, 4, 4))
        clear.save(wf.root / name)
    first, *rest = (Image.new("L", (8, 8), shade) for shade in (10, 20))
    first.save(wf.root / "fax.tif", save_all=True, append_images=rest)
    wf.run("steps: [{id: a, prompt: See, attach: [dark.png, light.png, fax.tif]}]")
    seen = [Image.open(io.BytesIO(data)).convert("L").getextrema() for _, data in sent(server.calls[0])]
    assert seen == [(0, 255), (0, 255), (10, 10), (20, 20)]
