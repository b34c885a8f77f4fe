import os

import pytest

from wf_resources.errors import ItemError

FILES = ["d/B.MD", "d/a.md", "d/c.log", "d/sub/deep/f.md", "d/sub/e.md"]


@pytest.fixture
def paths(read):
    for name in [*FILES, "d/.env", "d/.env.local", "d/.git/config", "d/sub/.wf/x.md"]:
        read.put(name, name)
    return lambda **options: [row["path"] for row in read(**options)]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"path": "d"}, FILES),
        ({"path": "."}, FILES),
        ({"path": "./d/"}, FILES),
        ({"path": "d/**"}, FILES),
        ({"path": "d/*"}, FILES[:3]),
        ({"path": "d/*.md"}, FILES[:2]),
        ({"path": "*/s?b/[e-f].md"}, ["d/sub/e.md"]),
        ({"path": "**/*.md"}, [*FILES[:2], *FILES[3:]]),
        ({"path": "d/.e*"}, []),
        ({"path": "d/*.{md,log}"}, FILES[:3]),
        ({"path": "d/{a,b}.md"}, FILES[:2]),
        ({"path": "d", "exclude": "*.{md, txt}"}, ["d/c.log"]),
        ({"path": "d", "include": "*.log"}, ["d/c.log"]),
        ({"path": "d", "include": ["**/*.log", "sub/*.md"]}, ["d/c.log", "d/sub/e.md"]),
        ({"path": "d", "include": [".env", ".git/**"]}, []),
        ({"path": "d", "exclude": ["sub/", "*.log"]}, FILES[:2]),
        ({"path": "d", "exclude": ["d/sub/**"]}, FILES[:3]),
    ],
)
def test_which_files_are_read(paths, options, expected):
    assert paths(**options) == expected


def test_max_files_says_what_it_left_out(read, paths):
    assert paths(path="d", max_files=2) == FILES[:2]
    assert "first 2 of 5" in read.said


def test_no_match_is_a_warning(read, paths):
    assert paths(path="d/*.pdf") == []
    assert read.said == "d/*.pdf: no file matches."


def test_a_name_with_wildcards_is_that_file(read):
    read.put("report 1.txt", "other")
    assert read.file("report [1].txt", "this") == "this"
    with pytest.raises(ItemError, match="no such file"):
        read(path="report [2].txt")


def test_a_folder_with_wildcards_in_its_name_can_be_globbed(read):
    read.put("May [final]/a.txt", "this")
    assert read(path="May [final]/*.txt") == [{"path": "May [final]/a.txt", "text": "this"}]


def test_binary_files_and_pipes_are_skipped(read):
    read.put("d/a.txt", "café".encode("utf-16"))
    read.put("d/b.txt", bytes(range(256)))
    os.mkfifo(read.root / "d/c.txt")
    assert read(path="d") == [{"path": "d/a.txt", "text": "café"}]
    assert read.said == "Skipped as binary: d/b.txt."


def test_links_do_not_lead_out_or_to_secrets(read, paths):
    read.put("outside/x.md", "x")
    links = {"file": "../outside/x.md", "folder": "../outside", "secret": ".env", "loop": ".", "self": "self"}
    for name, target in {**links, "z": "a.md"}.items():
        (read.root / "d" / name).symlink_to(target)
    assert paths(path="d") == [*FILES, "d/z"]
    assert "Skipped d/folder" in read.said
    assert paths(path="d/*/x.md") == []


def test_the_file_that_dotenv_links_to_is_not_picked_up(read):
    read.put("config/keys", "KEY=1")
    (read.root / ".env").symlink_to("config/keys")
    assert read(path="config") == []


def test_a_folder_that_cannot_be_listed_is_a_failed_item(read, monkeypatch):
    read.put("d/closed/a.txt", "x")
    scandir = os.scandir

    def refusing(path):  # Root may list any folder.
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert read(path="d") == [
        {"path": "d/closed", "_error": "d/closed: its files cannot be listed: Permission denied."}
    ]


def test_a_name_that_is_not_utf8_is_shown_as_text(read):
    read.put(os.fsdecode(b"d/caf\xe9.txt"), "x")
    assert read(path="d") == [{"path": "d/caf\ufffd.txt", "text": "x"}]


def test_an_option_for_one_file_is_not_ignored_in_silence(read, paths):
    assert paths(path="d/*.log", format="csv") == ["d/c.log"]
    assert "`format` is for one file" in read.said


@pytest.mark.parametrize(
    "include, expected",
    [
        ([], ["a.md"]),
        (["*"], ["a.md"]),
        (["*.json"], []),
        (["*.env", ".ssh"], [".ssh/config", "prod.env"]),
        (["robot.json"], ["robot.json"]),
    ],
)
def test_credentials_are_read_only_if_they_are_named(read, include, expected):
    for name in (".ssh/config", "sub/.aws/credentials", ".npmrc", "prod.env"):
        read.put(f"d/{name}", "made up")
    read.put("d/robot.json", '{"key": "-----BEGIN PRIVATE KEY-----\\n' + "madeUp" * 9 + '"}')
    read.put("d/a.md", "A key starts with -----BEGIN PRIVATE KEY----- and goes on.")
    (read.root / "d/link.txt").symlink_to(".npmrc")
    assert [row["path"].removeprefix("d/") for row in read(path="d", include=include)] == expected
