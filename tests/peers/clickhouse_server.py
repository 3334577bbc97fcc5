"""ClickHouse's HTTP interface in front of chDB: clickhouse_server.py FOLDER PORT [CERTIFICATE KEY]

It prints its URL. With a certificate, it speaks TLS. With PASSWORD set, it asks for that.
"""

import os
import queue
import re
import ssl
import sys
import tempfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlparse

import chdb

folder, port, *pem = sys.argv[1:]
# Each with the settings that it was last given.
connections: queue.LifoQueue = queue.LifoQueue()
for _ in range(8):
    connections.put((chdb.connect(folder), {}))


def run(sql: str, parameters: dict[str, str]) -> bytes:
    connection, applied = connections.get()
    try:
        output = parameters.pop("default_format", "TSV")
        parameters.setdefault("database", "default")
        for name in applied.keys() - parameters.keys():
            connection.query(f"SET {name} = DEFAULT")
            del applied[name]
        for name, value in parameters.items() - applied.items():
            connection.query(f"USE `{value}`" if name == "database" else f"SET {name} = '{value}'")
            applied[name] = value
        return connection.query(sql, output).bytes() or b""
    finally:
        connections.put((connection, applied))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def chunks(self) -> Iterator[bytes]:
        if "Content-Length" in self.headers:
            yield self.rfile.read(int(self.headers["Content-Length"]))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def do_POST(self) -> None:
        parameters = dict(parse_qsl(urlparse(self.path).query, keep_blank_values=True))
        body = b"".join(self.chunks())
        try:
            if self.headers.get("X-ClickHouse-Key") != os.environ.get("PASSWORD"):
                raise RuntimeError("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
            if insert := parameters.pop("query", None):
                with tempfile.NamedTemporaryFile() as rows:
                    rows.write(body)
                    rows.flush()
                    reply = run(re.sub(r"FORMAT \w+$", rf"FROM INFILE '{rows.name}' \g<0>", insert), parameters)
            else:
                reply = run(body.decode(), parameters)
            status = 200
        except RuntimeError as error:
            status, reply = 500, str(error).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        """The tests kill its clients."""


server = Server(("127.0.0.1", int(port)), Handler)
if pem:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pem)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(f"{'https' if pem else 'http'}://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
