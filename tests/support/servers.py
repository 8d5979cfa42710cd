"""Real servers for S3, Azure and HDFS on loopback, as context managers for tests and benchmarks."""

import base64
import getpass
import json
import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import LIGHT_JVM, free_ports, installed, running

_SEAWEED_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@dataclass(frozen=True)
class Place:
    """A folder that does not exist yet, and the storage_options that reach it."""

    uri: str
    options: dict | None = None


@dataclass(frozen=True)
class S3:
    port: int
    key: str
    secret: str
    bucket = "sparkdata"

    def options(self, port=None):
        """Give the port of a proxy to go through it."""
        return {
            "endpoint_url": f"http://127.0.0.1:{port or self.port}",
            "key": self.key,
            "secret": self.secret,
            "client_kwargs": {"region_name": "us-east-1"},
        }

    def place(self, scheme="s3", port=None):
        return Place(f"{scheme}://{self.bucket}/{secrets.token_hex(4)}", self.options(port))


@dataclass(frozen=True)
class Azure:
    port: int
    key: str
    account = "tests"
    container = "sparkdata"

    def options(self, port=None):
        """The endpoint in it overrides the host of a URI, so no request leaves this machine."""
        endpoint = f"http://127.0.0.1:{port or self.port}/{self.account}"
        login = f"AccountName={self.account};AccountKey={self.key}"
        return {"connection_string": f"{login};BlobEndpoint={endpoint}"}

    def place(self, scheme="abfss", port=None):
        host = f"@{self.account}.dfs.core.windows.net" * (scheme != "az")
        uri = f"{scheme}://{self.container}{host}/{secrets.token_hex(4)}"
        return Place(uri, self.options(port))

    def client(self):
        from azure.storage.blob import ContainerClient

        return ContainerClient.from_connection_string(*self.options().values(), self.container)


@dataclass(frozen=True)
class Hdfs:
    port: int
    http_port: int

    def place(self, scheme="hdfs", port=None):
        """The scheme may also be "webhdfs"."""
        port = port or (self.port if scheme == "hdfs" else self.http_port)
        options = None if scheme == "hdfs" else {"user": getpass.getuser()}
        return Place(f"{scheme}://127.0.0.1:{port}/{secrets.token_hex(4)}", options)


@contextmanager
def s3_server():
    """SeaweedFS, with one empty bucket."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    key, secret = f"key{secrets.token_hex(6)}", f"{secrets.token_hex(8)}/secret+"
    # Not an administrator, for whom SeaweedFS would make any bucket that is written to.
    user = {"name": "tests", "actions": ["Read", "Write", "List", f"Admin:{S3.bucket}"]}
    user["credentials"] = [{"accessKey": key, "secretKey": secret}]
    with tempfile.TemporaryDirectory(prefix="s3-") as name:
        Path(name, "users.json").write_text(json.dumps({"identities": [user]}))
        with seaweed(Path(name), ["server", "-s3", "-s3.config=users.json"]) as (process, port):
            server = S3(port, key, secret)
            process.wait_until(lambda: _make_bucket(server))
            yield server


@contextmanager
def seaweed(folder, words, environment=None):
    """The process and its S3 port. Later flags win, so `words` cannot take it off loopback."""
    ports = dict(zip(_SEAWEED_PORTS, free_ports(len(_SEAWEED_PORTS)), strict=True))
    command = [installed("seaweedfs/bin/weed"), *words, "-dir=.", "-ip=127.0.0.1"]
    command += ["-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-volume.minFreeSpace=0"]
    command += [f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")]
    command += [f"-{flag}={port}" for flag, port in (ports | {"s3.port.iceberg": 0}).items()]
    with running(command, folder / "log", {"HOME": str(folder), **(environment or {})}) as process:
        yield process, ports["s3.port"]


@contextmanager
def azure_server():
    """Azurite, with one empty container."""
    server = Azure(*free_ports(1), base64.b64encode(secrets.token_bytes(32)).decode())
    command = [installed("azurite/node_modules/.bin/azurite-blob"), "--blobHost", "127.0.0.1"]
    command += ["--blobPort", server.port, "--inMemoryPersistence", "--silent"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"{server.account}:{server.key}"}
    with (
        tempfile.TemporaryDirectory(prefix="azurite-") as name,
        running(command, Path(name, "log"), environment) as azurite,
    ):
        azurite.wait_for_line("successfully listens")
        with server.client() as container:
            container.create_container()
        yield server


@contextmanager
def hdfs_server():
    """A NameNode and a DataNode. Blocks are 1 MB, so that small files have several."""
    port, http_port, *data_ports = free_ports(5)
    with tempfile.TemporaryDirectory(prefix="hdfs-") as name:
        folder = Path(name)
        _configure_hdfs(folder, port, http_port, data_ports)
        java = ["java", "-Xmx400m", *LIGHT_JVM.split()]
        java += ["--add-opens", "java.base/java.lang=ALL-UNNAMED", f"-Djava.io.tmpdir={folder}"]
        java += ["-cp", f"{folder}/conf:{installed('hdfs')}/*"]
        namenode = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
        datanode = [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
        subprocess.run([*namenode, "-format", "-force"], check=True, capture_output=True)
        with (
            running(namenode, folder / "namenode.log") as names,
            running(datanode, folder / "datanode.log") as data,
        ):
            names.wait_for_line("NameNode RPC up")
            data.wait_for_line("Successfully sent block report")
            yield Hdfs(port, http_port)


def _make_bucket(server):
    import botocore.session

    socket.create_connection(("127.0.0.1", server.port)).close()
    client = botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=server.options()["endpoint_url"],
        aws_access_key_id=server.key,
        aws_secret_access_key=server.secret,
    )
    with closing(client):
        return client.create_bucket(Bucket=server.bucket)


def _configure_hdfs(folder, port, http_port, data_ports):
    for webapp in ("hdfs", "datanode", "static"):
        (folder / "conf/webapps" / webapp).mkdir(parents=True)
    (folder / "conf/log4j.properties").write_text(
        "log4j.rootLogger=INFO,console\n"
        "log4j.appender.console=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.console.layout=org.apache.log4j.SimpleLayout\n"
    )
    core = {"fs.defaultFS": f"hdfs://127.0.0.1:{port}", "hadoop.tmp.dir": folder / "data"}
    hdfs = {
        "dfs.replication": 1,
        "dfs.blocksize": 1 << 20,
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.namenode.safemode.extension": 0,
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.http-address": f"127.0.0.1:{http_port}",
        "dfs.datanode.address": f"127.0.0.1:{data_ports[0]}",
        "dfs.datanode.http.address": f"127.0.0.1:{data_ports[1]}",
        "dfs.datanode.ipc.address": f"127.0.0.1:{data_ports[2]}",
    }
    for name, settings in (("core", core), ("hdfs", hdfs)):
        properties = "".join(
            f"<property><name>{key}</name><value>{value}</value></property>"
            for key, value in settings.items()
        )
        (folder / f"conf/{name}-site.xml").write_text(
            f"<configuration>{properties}</configuration>"
        )
