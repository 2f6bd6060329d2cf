"""ClickHouse on loopback, with all that it writes in one folder: Debian's server, or a current one that is embedded."""

import base64
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from harness import wait_until

SERVER = shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin")
CHDB = Path(os.environ.get("CPUPROF_PYTHON_CACHE", "/var/tmp/cpuprof-python")) / "chdb"
CLUSTER = "shards"
USER, PASSWORD = "writer", "open sesame"

CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port>
<path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path><mark_cache_size>5368709120</mark_cache_size>
<users_config>{folder}/config.xml</users_config>
<profiles><default/><reading><readonly>1</readonly></reading></profiles><quotas><default/></quotas>
<users>{users}</users>
<remote_servers><{cluster}>{shards}</{cluster}></remote_servers>
</yandex>"""
ACCOUNT = ("<{0}><password>{1}</password><profile>{2}</profile><quota>default</quota>"
           "<networks><ip>127.0.0.1</ip></networks></{0}>")
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"


def reserve_port():
    """A socket that keeps others from being given its port, and lets a server with SO_REUSEADDR listen there."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def post(url, body):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


class Store:
    url: str

    def sql(self, text):
        status, answer = post(self.url, text.encode())
        assert status == 200, answer
        return [line.split("\t") for line in answer.decode().splitlines()]


class ClickHouse(Store):
    """It can be started again after it has ended."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = reserve_port(), reserve_port()
        self.http_port, self.tcp_port = (holder.getsockname()[1] for holder in self.ports)
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.shards = [self]
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        for holder in self.ports:
            holder.close()

    def start(self):
        accounts = ("default", "", "default"), (USER, PASSWORD, "default"), ("reader", "", "reading")
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "config.xml").write_text(CONFIG.format(
            **vars(self) | {"shards": "".join(SHARD.format(shard.tcp_port) for shard in self.shards)},
            cluster=CLUSTER, users="".join(ACCOUNT.format(*account) for account in accounts)))
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen([SERVER, f"--config-file={self.folder}/config.xml"], cwd=self.folder,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(self._answers, "ClickHouse to start")

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as one, socket.socket() as other:
            return not (one.connect_ex(("127.0.0.1", self.http_port)) or other.connect_ex(("127.0.0.1", self.tcp_port)))

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


def cluster(folder, n):
    """Servers that are the shards of CLUSTER. They are not yet started."""
    servers = [ClickHouse(folder / f"shard{i}") for i in range(n)]
    for server in servers:
        server.shards = servers
    return servers


class Front(Store):
    """An HTTP server that answers with self.answer(path, headers, body), or hangs up if that gives None."""

    def __init__(self, tls=None):
        front = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if (answer := front.answer(self.path, self.headers, body)) is None:
                    self.close_connection = True
                    return
                self.send_response(answer[0])
                self.send_header("Content-Length", str(len(answer[1])))
                self.end_headers()
                self.wfile.write(answer[1])

            def log_message(self, *arguments):
                pass

        self.server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()


class Proxy(Front):
    """Passes requests on to a store, through meddle(what, send). `what` is the table of an insert, or None."""

    def __init__(self, store, meddle=lambda what, send: send(), tls=None):
        super().__init__(tls)
        self.store, self.meddle = store, meddle
        self.edit = lambda rows: rows
        self.sent, self.n_received = b"", 0

    def answer(self, path, headers, body):
        table = re.search(r"INSERT INTO cpuprof\.(\w+)", urllib.parse.unquote(path))
        request = urllib.request.Request(self.store.url + path, headers={"Content-Type": headers["Content-Type"]})
        answer = self.meddle(table and table[1], lambda: post(request, self.edit(body) if table else body))
        self.sent += body
        self.n_received += len(answer[1]) if answer else 0
        return answer


class Embedded(Front):
    """A current ClickHouse, from npm's chdb, behind as much of its HTTP interface as cpuprof uses."""

    SCRIPT = """
        const session = new (require("chdb").Session)(process.argv[1] + "/data");
        (async () => {
            for await (const line of require("readline").createInterface({input: process.stdin})) {
                const [status, answer] = await session.queryAsync(JSON.parse(line), {format: "TabSeparated"})
                    .then(result => [200, result.bytes()], error => [500, error.message]);
                console.log(status, Buffer.from(answer).toString("base64"));
            }
        })();"""

    def __init__(self, folder):
        super().__init__()
        self.file = folder / "rows"
        self.node = subprocess.Popen(["node", "-e", self.SCRIPT, folder], cwd=CHDB, text=True, stdin=subprocess.PIPE,
                                     stdout=subprocess.PIPE)

    def __exit__(self, *exception):
        super().__exit__()
        self.node.kill()
        self.node.communicate()

    def run(self, sql):
        print(json.dumps(sql), file=self.node.stdin, flush=True)
        status, _, answer = self.node.stdout.readline().partition(" ")
        return int(status), base64.b64decode(answer)

    def insert(self, sql, rows):
        self.file.write_bytes(rows)
        return self.run(sql.replace("FORMAT", f"FROM INFILE '{self.file}' FORMAT"))

    def answer(self, path, headers, body):
        if sql := urllib.parse.parse_qs(urllib.parse.urlsplit(path).query).get("query"):
            return self.insert(sql[0], body)
        if boundary := headers.get_param("boundary"):
            ids, body = (part.split(b"\r\n\r\n", 1)[1][:-2] for part in body.split(f"--{boundary}".encode())[1:3])
            self.run("DROP TEMPORARY TABLE IF EXISTS ids")
            self.run("CREATE TEMPORARY TABLE ids (id UInt64)")
            assert not ids or self.insert("INSERT INTO ids FORMAT RowBinary", ids)[0] == 200
        return self.run(body.decode())
