"""The kernel's side of a closed network: see namespaces(7). The launcher loads this file, so it imports little."""

import _socket
import ctypes
import fcntl
import os
import sys

PROXY_PORT = 61028
"""Above the ports that the kernel hands out by itself."""
FORBIDDEN = (
    "this system lets wf make no network namespace, which a closed network needs. Allow them with "
    "`sysctl kernel.apparmor_restrict_unprivileged_userns=0` on Ubuntu, `sysctl user.max_user_namespaces=10000` "
    "elsewhere, or `--security-opt seccomp=unconfined` in Docker. To do without, say `network: open`"
)

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1
_BIND, _BELOW_TOO, _FOLLOWER = 0x1000, 0x4000, 0x80000
_MOUNT_SETATTR, _FROM_HERE, _RECURSIVE, _READ_ONLY = 442, -100, 0x8000, 1

_libc = ctypes.CDLL(None, use_errno=True)


def close_network() -> None:
    """Leaves this process, and all that it starts, a loopback of their own and nothing else."""
    user, group = os.geteuid(), os.getegid()
    # In a user namespace root would lose its power over others' files, so only those who must enter one.
    if _libc.unshare(_NEW_NETWORK):
        if _libc.unshare(_NEW_USER | _NEW_NETWORK):
            raise OSError(ctypes.get_errno(), "unshare")
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:  # noqa: PTH123
                file.write(text.encode())
    any_socket = _socket.socket()
    fcntl.ioctl(any_socket, _SET_FLAGS, b"lo".ljust(16, b"\0") + _UP.to_bytes(2, sys.byteorder) + bytes(22))
    any_socket.close()


def freeze(folder: str) -> None:
    """Where mounts are allowed, keeps a folder's permissions and times as they are. Landlock guards only the rest."""
    path, number = os.fsencode(folder), ctypes.c_long
    if _libc.unshare(_NEW_MOUNTS) or _libc.mount(None, b"/", None, number(_BELOW_TOO | _FOLLOWER), None):
        return
    if not _libc.mount(path, path, None, number(_BIND | _BELOW_TOO), None):
        change = (ctypes.c_uint64 * 4)(_READ_ONLY)
        _libc.syscall(number(_MOUNT_SETATTR), number(_FROM_HERE), path, number(_RECURSIVE), change, number(32))


def listen(door: _socket.socket, address: str, port: int) -> None:
    """Hands wf a socket that listens in here. The message holds none if the address cannot be had."""
    try:
        listener = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET)
        listener.bind((address, port))
        listener.listen(128)
    except OSError:
        door.send(b"-")
    else:
        _send(door, listener)


def lend_socket(door: _socket.socket) -> bool:
    """Answers wf's request for a socket with which to reach a server in here. False: wf has hung up."""
    try:
        if not (family := door.recv(1)):
            return False
        try:
            _send(door, _socket.socket(family[0]))
        except OSError:  # The kernel has no IPv6.
            door.send(b"-")
    except OSError:
        return False
    return True


def _send(door: _socket.socket, made: _socket.socket) -> None:
    door.sendmsg([b"+"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, made.fileno().to_bytes(4, sys.byteorder))])
    made.close()


if __name__ == "__main__":
    close_network()
