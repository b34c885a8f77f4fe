"""The kernel's side of the sandbox: see landlock(7). The launcher loads this file, so it imports next to nothing."""

import ctypes
import os
import stat
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_RIGHTS_SINCE = {1: (1 << 13) - 1, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEV, 9: _RESOLVE_UNIX}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_SCOPES_SINCE, _ABSTRACT_SOCKETS_AND_SIGNALS = 6, 0b11

_CAPABILITY_VERSION = 0x20080522
_FILE_CAPABILITIES = 0b11011  # CHOWN, DAC_OVERRIDE, FOWNER and FSETID

ABSENT = (
    "this system has no sandbox: that takes Linux 5.13 or later, with Landlock on. "
    "To run the step unconfined, give it `sandbox: false`"
)
GUARDS_TRUNCATION = 3
LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = sum(_RIGHTS_SINCE.values()) & ~_MAKE_DEVICES

libc = ctypes.CDLL(None, use_errno=True)


class _PathBeneath(ctypes.Structure):
    _layout_ = "ms"
    _pack_ = 1
    _fields_ = (("rights", ctypes.c_uint64), ("descriptor", ctypes.c_int32))


def version() -> int:
    """The kernel's Landlock ABI, or 0 if it has none."""
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def prctl(option: int, value: int) -> None:
    _checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def confine(rules: list[tuple[str, int]]) -> None:
    """Leaves this process, and all that it starts, only these rights below these real paths."""
    abi = version()
    handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if abi >= since)
    attributes = (ctypes.c_uint64 * 3)(handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS if abi >= _SCOPES_SINCE else 0)
    ruleset = _call(_CREATE_RULESET, attributes, ctypes.sizeof(attributes), 0)
    for path, rights in [*rules, (f"/proc/{os.getpid()}", READ)]:
        _allow(ruleset, path, rights & handled)
    prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _drop_capabilities()
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    # If the path leads elsewhere by now, a link was put in after the guard had checked it.
    if rights and os.readlink(f"/proc/self/fd/{descriptor}") == path:  # noqa: PTH115
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(_PathBeneath(rights, descriptor)), 0)
    os.close(descriptor)


def _drop_capabilities() -> None:
    """Root keeps its power over the files that it is granted, and loses that over the kernel and other processes."""
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _checked(libc.capget(header, sets))
    kept = sets[0] & _FILE_CAPABILITIES
    _checked(libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)))


def _call(*arguments: object) -> int:
    return _checked(libc.syscall(*(ctypes.c_long(part) if isinstance(part, int) else part for part in arguments)))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
