"""The git command, which never prompts and runs no hook, and the addresses that it may be given."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wf_resources.errors import AttemptError, ItemError, MissingProgram
from wf_resources.secrets.urls import with_password_escaped

NO_GIT = "A repository needs the git command. Install it, for example with `apt install git`."

_REMOTE = re.compile(r"(https?|ssh|git)://(?!-)|(?![^/]*://)(\w[\w.-]*@)?\w[\w.-]*:(?!:)")
_OTHER_TRANSPORT = re.compile(r"(?!file://)[\w+.-]+(::|://)")
_REF = re.compile(r"\w[^\s:*?\[\\\0]*")
_NO_BRANCH = re.compile(r"[\0- \x7f~^:?*\[\\]|\.\.|@\{|(^|/)[./]|\.lock(/|$)|[./]$|^(-|refs/|HEAD$|@$|$)")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
    "LC_ALL": "C",
}
# Set when wf itself runs in a git hook; they would point git at the user's own repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
# This outranks the repository's own .gitattributes, which could start a filter program or hide a file from a diff.
_ATTRIBUTES = "* -filter -text -ident -working-tree-encoding !diff\n"


class GitFailed(AttemptError):
    """Its message is what git said."""


class Git:
    """Each call blocks. Another thread may `cancel`."""

    def __init__(self, variables: Mapping[str, str] | None = None, patience_s: float | None = None) -> None:
        self.cancelled = threading.Event()
        self._variables, self._patience_s = variables or {}, patience_s
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, folder: Path, *arguments: str, stdin: str = "") -> str:
        if self.cancelled.is_set():
            raise ItemError("git was cancelled.")
        if not shutil.which("git"):
            raise MissingProgram(NO_GIT)
        settings = list(_SETTINGS)
        if any(word.startswith("http") and _LOGIN.search(word) for word in arguments):
            settings.append("credential.helper=")  # A helper would save the URL's password to a file.
        environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
        self._process = process = subprocess.Popen(
            ["git", *(part for setting in settings for part in ("-c", setting)), *arguments],
            cwd=folder,
            env={**environment, **_ENVIRONMENT, **self._variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # With no terminal, ssh cannot prompt either.
        )
        if self.cancelled.is_set():  # The cancel came while git was starting.
            self.cancel()
        try:
            output, errors = process.communicate(os.fsencode(stdin), self._patience_s)
        except subprocess.TimeoutExpired:
            self.cancel()
            process.communicate()
            raise GitFailed(f"it did not end in {self._patience_s:g} s") from None
        if process.returncode:
            lines = [
                each
                for each in errors.decode(errors="replace").splitlines()
                if not each.startswith(("warning", "hint"))
            ]
            said = " ".join(" ".join(line.removeprefix("fatal: ") for line in lines[:3]).split())
            raise GitFailed(_LOGIN.sub("", said).rstrip("."))
        return os.fsdecode(output)

    def cancel(self) -> None:
        self.cancelled.set()
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def fetch(self, folder: Path, url: str, ref: str, name: str) -> str:
        """Makes a repository in the folder that holds this commit, and gives its id. `name` is for messages."""
        try:
            try:
                return self._fetch(folder, url, ref, name, "sha1")
            except GitFailed as error:
                # A repository can only fetch from one that names its objects in the same way.
                if not re.search("mismatched algorithms|object format|hash algorithm", str(error)):
                    raise
            shutil.rmtree(folder / ".git")
            return self._fetch(folder, url, ref, name, "sha256")
        except GitFailed as error:
            raise AttemptError(
                f"git cannot read {name}: {error}. Check the URL; git is not allowed to prompt."
            ) from None

    def start(self, folder: Path, hashes: str, branch: str = "wf-unborn") -> None:
        self(folder, "init", "--quiet", "--template=", f"--initial-branch={branch}", f"--object-format={hashes}")
        (folder / ".git/info").mkdir(exist_ok=True)
        (folder / ".git/info/attributes").write_text(_ATTRIBUTES)

    def _fetch(self, folder: Path, url: str, ref: str, name: str, hashes: str) -> str:
        self.start(folder, hashes)
        fetch, commit = ("fetch", "--quiet", "--no-recurse-submodules"), "FETCH_HEAD"
        try:
            self(folder, *fetch, "--no-tags", "--depth=1", "--", url, ref)
        except GitFailed as error:
            if not re.search("remote ref|refspec|not our ref|unadvertised|shallow", str(error)):
                raise
            # A short hash or `main~2` can only be found in the history.
            self(folder, *fetch, "--", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            commit = ref
            if ref.startswith("HEAD"):
                self(folder, *fetch, "--", url, "HEAD")
                commit = f"FETCH_{ref}"
        try:
            return self(folder, "rev-parse", "--verify", f"{commit}^{{commit}}").strip()
        except GitFailed:
            raise ItemError(f'{name} has no branch, tag or commit "{ref}". Check `ref`.') from None


def without_login(url: str) -> str:
    return _LOGIN.sub("", with_password_escaped(url))


def is_remote(url: str) -> bool:
    return bool(_REMOTE.match(url))


def address(written: str, ref: str, locate: Callable[[str], Path]) -> str:
    """What git is to be given: a URL, or the place of a path. Raises ItemError."""
    url = with_password_escaped(written)
    if found := refusals(url, ref):
        raise ItemError(found[0])
    return url if is_remote(url) else str(locate(unquote(urlsplit(url).path) if url.startswith("file://") else url))


def refusals(url: str = ".", ref: str = "HEAD", branch: str = "main") -> list[str]:
    found = []
    if not url or url.startswith("-") or "\0" in url or (_OTHER_TRANSPORT.match(url) and not is_remote(url)):
        found.append("`git` must be a path, or an https, http, ssh, git or file URL.")
    if not _REF.fullmatch(ref):
        found.append(f'`ref` must be a branch, a tag or a commit, and "{ref}" is none.')
    if _NO_BRANCH.search(branch):
        found.append(f'"{branch}" cannot name a branch. Write one such as wf/change.')
    return found
