import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.secrets import Secrets
from wf_resources.workspace.capture import Capture
from wf_resources.workspace.paths import inside, links_on_the_way, open_plain

LINKS = {"up": "..", "out": "../work-2", "here": ".", "down": "sub", "loop": "loop", "leak": "../file", "top": "/"}
paths = st.lists(st.sampled_from([*LINKS, "..", ".", "", "sub", "file", "work", "work-2", "no", "\0"]), max_size=6)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    top = tmp_path_factory.mktemp("tree").resolve()
    for folder, text in {"": "out", "work": "in", "work/sub": "in", "work-2": "out"}.items():
        (top / folder).mkdir(exist_ok=True)
        (top / folder / "file").write_text(text)
    for name, target in LINKS.items():
        (top / "work" / name).symlink_to(target)
    return top / "work"


@given(paths)
def test_a_path_is_inside_exactly_when_the_kernel_finds_it_there(work, parts):
    path = "/".join([*parts, "file"])
    found = inside(work, path)
    if os.path.isfile(work / path):  # noqa: PTH113
        assert (found is not None) == ((work / path).read_text() == "in")
    if found and os.path.isfile(found):  # noqa: PTH113
        assert found.read_text() == "in"


def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(work):
    with pytest.raises(NotADirectoryError):
        open_plain(work / "out/file")


def test_every_link_on_the_way_is_seen(work):
    assert list(links_on_the_way(work / "down/../out/file")) == [work / "down", work / "out"]


@given(st.integers(0, 60), st.integers(0, 60), st.integers(1, 50), st.sampled_from([None, 40, 90]))
def test_no_cut_leaves_part_of_a_secret(tmp_path, before, repeats, block, limit):
    secrets = Secrets(tmp_path)
    secrets.add("ABCDEFGHIJKL")
    data = b"." * before + b"ABCDEFGHIJKL." * repeats
    capture = Capture(200, secrets)
    for start in range(0, len(data), block):
        capture.add(data[start : start + block])
    text = capture.text(limit)
    assert not any(letter.isupper() for letter in text)
    assert ("left out" in text) == (len(data) > (limit or 200))
