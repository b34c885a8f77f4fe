"""Real database servers on loopback. Each starts once for a test process; each test gets an empty database."""

import contextlib
import itertools
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import pytest

from tests.support.needs import missing
from tests.support.project import wait_for

PASSWORD = "test-only-password"
_INSTALLED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wf-tests"


# Below the ports that the system hands out by itself, and in a stretch of each test process's own.
_PORTS = itertools.count(20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")))


def free_port():
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def _program(name, *folders):
    search = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    return shutil.which(name, path=search) or missing(name, ".ci/services")


class _Server:
    """A temporary folder, and a server that keeps its data there."""

    def __init__(self, stack, *, refuses_root):
        self._stack = stack
        # Not under pytest's own folder, which no other user may enter.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wf-server-")))
        self.port = free_port()
        self._log = self.folder / "log"
        self._process = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        self._process["stdout"] = stack.enter_context(self._log.open("wb"))
        if refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._process |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def prepare(self, *argv):
        assert subprocess.run(argv, check=False, **self._process).returncode == 0, self._log.read_text()

    def start(self, *argv, connect, stop):
        """Returns the first connection that succeeds."""
        process = subprocess.Popen(argv, **self._process)
        self._stack.callback(process.wait)
        self._stack.callback(process.send_signal, stop)

        def connected():
            assert process.poll() is None, self._log.read_text()
            with contextlib.suppress(Exception):
                return [connect()]

        return self._stack.enter_context(contextlib.closing(wait_for(connected)[0]))


def _fresh_name():
    return f"test_{uuid.uuid4().hex[:12]}"


@contextlib.contextmanager
def postgres():
    """Gives a function that makes a database and returns its URL."""
    import psycopg2

    initdb = Path(_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
    with contextlib.ExitStack() as stack:
        server = _Server(stack, refuses_root=True)
        (server.folder / "password").write_text(PASSWORD)
        (server.folder / "password").chmod(0o644)
        server.prepare(
            initdb, "-Ddata", "-Uwf", "--pwfile=password", "-Apassword", "-EUTF8", "--no-locale", "--no-sync"
        )
        address = f"postgresql://wf:{PASSWORD}@127.0.0.1:{server.port}"
        admin = server.start(
            *(initdb.with_name("postgres"), "-Ddata", "-F", "-h127.0.0.1", f"-p{server.port}", "-k", ""),
            connect=lambda: psycopg2.connect(f"{address}/postgres"),
            stop=signal.SIGQUIT,
        )
        admin.autocommit = True

        def make():
            name = _fresh_name()
            admin.cursor().execute(f"create database {name}")
            return f"{address}/{name}"

        yield make


@pytest.fixture(scope="session")
def mysql_server():
    """Gives a function that makes a MariaDB database and returns its URL."""
    import pymysql

    daemon, install = _program("mariadbd", "/usr/sbin"), _program("mariadb-install-db")
    with contextlib.ExitStack() as stack:
        server = _Server(stack, refuses_root=True)
        common = ["--no-defaults", f"--datadir={server.folder}/data", "--innodb-log-file-size=4M"]
        server.prepare(install, *common, "--auth-root-authentication-method=normal", "--skip-name-resolve")
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem")
        server.prepare(_program("openssl"), "req", "-x509", *key, "-subj", "/CN=test", "-out", "cert.pem")

        def connect():
            # PyMySQL would leave its socket open if the server is not there yet.
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(f"{server.folder}/socket")
            return pymysql.connect(unix_socket=f"{server.folder}/socket", user="root", autocommit=True)

        admin = server.start(
            *(daemon, *common, "--bind-address=127.0.0.1", f"--port={server.port}", "--skip-name-resolve"),
            *(f"--socket={server.folder}/socket", "--character-set-server=utf8mb4"),
            *(f"--ssl-key={server.folder}/key.pem", f"--ssl-cert={server.folder}/cert.pem"),
            connect=connect,
            stop=signal.SIGKILL,
        )
        admin.cursor().execute(f"grant all on *.* to 'wf'@'127.0.0.1' identified by '{PASSWORD}'")

        def make():
            name = _fresh_name()
            admin.cursor().execute(f"create database {name}")
            return f"mysql://wf:{PASSWORD}@127.0.0.1:{server.port}/{name}"

        yield make


@pytest.fixture(scope="session")
def mongodb_server():
    """Gives a function that returns the URL of an unused database."""
    daemon = _program("mongod", _INSTALLED / "mongodb/bin")
    with contextlib.ExitStack() as stack:
        server = _Server(stack, refuses_root=False)
        server.start(
            *(daemon, "--dbpath=.", "--bind_ip=127.0.0.1", f"--port={server.port}", "--nounixsocket"),
            "--wiredTigerCacheSizeGB=0.25",
            connect=lambda: socket.create_connection(("127.0.0.1", server.port)),
            stop=signal.SIGKILL,
        )
        yield lambda: f"mongodb://127.0.0.1:{server.port}/{_fresh_name()}"


@contextlib.contextmanager
def redis_server():
    """Gives its URL."""
    import redis

    with contextlib.ExitStack() as stack:
        server = _Server(stack, refuses_root=False)
        url = f"redis://:{PASSWORD}@127.0.0.1:{server.port}/0"
        server.start(
            *(_program("redis-server"), "--bind", "127.0.0.1", "--port", str(server.port)),
            *("--save", "", "--requirepass", PASSWORD),
            connect=lambda: (client := redis.Redis.from_url(url)).ping() and client,
            stop=signal.SIGKILL,
        )
        yield url


@contextlib.contextmanager
def s3_server(bucket):
    """SeaweedFS, with an empty bucket. Gives the variables that lead boto to it, and nowhere else."""
    import s3fs

    # A client that was made for an earlier server would be used again.
    s3fs.S3FileSystem.clear_instance_cache()
    with contextlib.ExitStack() as stack:
        server = _Server(stack, refuses_root=False)
        key, endpoint = "test-only-key", f"http://127.0.0.1:{server.port}"
        user = {"name": "wf", "credentials": [{"accessKey": key, "secretKey": PASSWORD}], "actions": ["Admin"]}
        (server.folder / "users.json").write_text(json.dumps({"identities": [user]}))
        ports = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]

        def make_bucket():
            socket.create_connection(("127.0.0.1", server.port)).close()
            files = s3fs.S3FileSystem(key=key, secret=PASSWORD, endpoint_url=endpoint, skip_instance_cache=True)
            files.makedirs(bucket, exist_ok=True)
            return socket.create_connection(("127.0.0.1", server.port))

        variables = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        with mock.patch.dict(os.environ, variables):
            server.start(
                *(_program("weed", _INSTALLED / "seaweedfs/bin"), "server", "-dir=.", "-ip=127.0.0.1"),
                *("-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=100"),
                *("-s3", "-s3.config=users.json", f"-s3.port={server.port}", "-s3.port.iceberg=0"),
                *(f"-{name}={free_port()}" for name in (*ports, "s3.port.grpc")),
                *(f"-{part}.localSocket={server.folder}/{part}.sock" for part in ("filer", "s3")),
                connect=make_bucket,
                stop=signal.SIGKILL,
            )
        yield variables


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as make:
        yield make


@pytest.fixture
def redis_url():
    with redis_server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    return postgres_server()


@pytest.fixture
def mysql_url(mysql_server):
    return mysql_server()


@pytest.fixture
def mongodb_url(mongodb_server):
    return mongodb_server()
