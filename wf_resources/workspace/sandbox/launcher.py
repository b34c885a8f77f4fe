"""A script that starts one command, confined if asked, and ends all its descendants when it or wf is done.

It runs as `python -I -S launcher.py CHANNEL [DOOR]`, in a session of its own, so that it outlives a killed wf. wf sends
the plan down the socket CHANNEL, and hangs up to stop the command. The answer is a line: `STAGE NUMBER`. With a DOOR,
the launcher and the command get a network of their own, and wf's proxy gets its sockets in there through that one.
Every command waits for it to start, so it imports only what is quick.
"""

import _socket
import contextlib
import marshal
import os
import select
import signal
import sys
import time

if __name__ == "__main__":
    sys.path.append(os.path.dirname(__file__))  # noqa: PTH120
    import landlock  # type: ignore[import-not-found]
    import namespaces  # type: ignore[import-not-found]

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_GRACE_S = 0.3
_PATIENCE_S = 5.0
_ON_LINUX = sys.platform == "linux"


def main(channel: int, door_number: int | None = None) -> None:
    os.set_inheritable(channel, False)
    parent = os.getppid()
    with open(channel, "rb", closefd=False) as plan:
        argv, folder, environment, *confinement = marshal.loads(plan.read(int.from_bytes(plan.read(8))))
    rules, scratch, rescue, addresses, is_frozen = confinement
    door = None
    if door_number is not None:
        os.set_inheritable(door_number, False)
        door = _socket.socket(fileno=door_number)
        try:
            namespaces.close_network()
        except OSError as error:
            os.write(channel, b"network %d\n" % (error.errno or 0))
            return
        for address, port in addresses:
            namespaces.listen(door, address, port)
        if is_frozen:
            namespaces.freeze(folder)
    if _ON_LINUX:
        # Orphans become our children, so neither setsid nor a double fork hides one.
        landlock.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    child = os.fork()
    if not child:
        become(argv, folder, environment, rules, channel)
    os.close(0)
    status = watch(child, parent, channel, signals, door)
    end_descendants(child)
    try:
        os.write(channel, b"exit %d\n" % status)
        is_orphan = os.getppid() != parent
    except OSError:
        is_orphan = True
    if scratch and is_orphan:
        import shutil

        if rescue:
            with contextlib.suppress(OSError):
                os.spawnv(os.P_WAIT, rescue[0], rescue)
        shutil.rmtree(scratch, ignore_errors=True)


def become(
    argv: list[str], folder: str, environment: dict[str, str], rules: list[tuple[str, int]] | None, channel: int
) -> None:
    stage = b"folder"
    try:
        os.setpgid(0, 0)
        os.chdir(folder)
        # Python ignores these, and a program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.get_exec_path()  # It imports a module at first use, which the sandbox may not let it read.
        stage = b"sandbox"
        if rules is not None:
            landlock.confine(rules)
        if _ON_LINUX:
            landlock.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        stage = b"program"
        os.execvpe(argv[0], argv, environment)
    except OSError as error:
        os.write(channel, b"%s %d\n" % (stage, error.errno or 0))
    finally:
        os._exit(127)


def watch(child: int, parent: int, channel: int, signals: int, door: _socket.socket | None) -> int:
    """Waits until the command exits or is to be stopped, and gives its exit status."""
    events = select.poll()
    events.register(channel, select.POLLIN)
    events.register(signals, select.POLLIN)
    if door:
        events.register(door, select.POLLIN)
    # A process that wf forked may hold the channel open after wf's death, so the parent is watched too.
    while os.getppid() == parent:
        ready = dict(events.poll(250))
        if door and ready.pop(door.fileno(), None) and not namespaces.lend_socket(door):
            events.unregister(door)
        if channel in ready or (ready and set(os.read(signals, 4096)) != {signal.SIGCHLD}):
            break
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
    return -signal.SIGTERM


def end_descendants(child: int) -> None:
    """Asks first, so that git and the like can remove their lock files. Gives up on what it may not signal."""
    started, asked = time.monotonic(), False
    while True:
        force = time.monotonic() - started > _GRACE_S
        remaining = has_children()
        if force or not asked:
            # Without /proc, the command's process group is all that can be found.
            for target in (descendants() if remaining else []) if _ON_LINUX else [-child]:
                with contextlib.suppress(OSError):
                    os.kill(target, signal.SIGKILL if force or not remaining else signal.SIGTERM)
            asked = True
        if not remaining or time.monotonic() - started > _PATIENCE_S:
            return
        time.sleep(0.005)


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for process in found:
        found.extend(children.pop(process, []))
    return found


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    os._exit(0)
