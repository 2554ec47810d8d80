"""A ClickHouse server of the tests' own, on loopback, with its files in a scratch folder.

OPSCOPE_CLICKHOUSE may name another program to run in place of clickhouse-server.
"""
import base64
import http.client
import os
import pathlib
import shutil
import socket
import subprocess
import tempfile
import time
import unittest

PROGRAM = os.environ.get("OPSCOPE_CLICKHOUSE") or shutil.which(
    "clickhouse-server", path=os.environ["PATH"] + ":/usr/sbin")
needs_clickhouse = unittest.skipUnless(PROGRAM, "needs clickhouse-server")

# Besides these two there is "default", without a password.
USER, PASSWORD = "pusher", "s3cret:'@ é"
READER = "reader"  # has the same password, and may change nothing

CONFIG = """<yandex>
<logger><level>warning</level><log>{dir}/log</log><errorlog>{dir}/errors</errorlog></logger>
<listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
<path>{dir}/data/</path><tmp_path>{dir}/tmp/</tmp_path><users_config>users.xml</users_config>
<mark_cache_size>268435456</mark_cache_size><timezone>UTC</timezone>
</yandex>"""
ACCOUNT = """<{0}><password>{1}</password><profile>{2}</profile><quota>default</quota>
<networks><ip>127.0.0.1</ip></networks></{0}>"""
USERS = f"""<yandex>
<profiles><default/><reading><readonly>1</readonly></reading></profiles><quotas><default/></quotas>
<users>{ACCOUNT.format("default", "", "default")}{ACCOUNT.format(USER, PASSWORD, "default")}
{ACCOUNT.format(READER, PASSWORD, "reading")}</users>
</yandex>"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Running once it is made. After kill(), start() brings it back with its data and port.

    It dies with the thread that started it.
    """

    def __init__(self):
        self.dir = pathlib.Path(tempfile.mkdtemp(prefix="opscope-clickhouse-"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        (self.dir / "config.xml").write_text(CONFIG.format(dir=self.dir, port=self.port))
        (self.dir / "users.xml").write_text(USERS, encoding="utf-8")
        self.start()

    def start(self):
        with open(self.dir / "output", "w") as output:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", PROGRAM, f"--config-file={self.dir}/config.xml"],
                cwd=self.dir, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                env={**os.environ, "CLICKHOUSE_WATCHDOG_ENABLE": "0"})
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.query("SELECT 1", database="default")
                return
            except OSError:
                time.sleep(0.02)
        self.kill()
        raise RuntimeError(f"ClickHouse did not start: {(self.dir / 'output').read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        shutil.rmtree(self.dir, ignore_errors=True)

    def query(self, sql, database="opscope"):
        """The answer to a statement, which is text or bytes, as bytes."""
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request("POST", f"/?wait_end_of_query=1&database={database}",
                               sql.encode() if isinstance(sql, str) else sql,
                               {"Authorization": f"Basic {login}"})
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status != 200:
            raise RuntimeError(answer.decode(errors="replace"))
        return answer

    def rows(self, sql, database="opscope"):
        """The rows of a SELECT, as lists of texts. Select names as hex() to have them unescaped."""
        return [line.split("\t") for line in self.query(sql, database).decode().splitlines()]
