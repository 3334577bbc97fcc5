"""Gives chDB the HTTP interface that Rotel's exporter writes to: clickhouse_http.py FOLDER

It prints Rotel's path and its own URL. The table has no skip indexes, which favours the peer.
"""

import re
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

from chdb import session

NAME = "LowCardinality(String)"
MAP = f"Map({NAME}, String)"
# In the order in which Rotel sends them.
COLUMNS = [
    *[f"{name} String" for name in ("TraceId", "SpanId", "ParentSpanId", "TraceState")],
    *[f"{name} {NAME}" for name in ("SpanName", "SpanKind", "ServiceName")],
    f"ResourceAttributes {MAP}",
    "ScopeName String",
    "ScopeVersion String",
    f"SpanAttributes {MAP}",
    "Duration UInt64",
    f"StatusCode {NAME}",
    "StatusMessage String",
    f"Events Nested(Timestamp DateTime64(9), Name {NAME}, Attributes {MAP})",
    f"Links Nested(TraceId String, SpanId String, TraceState String, Attributes {MAP})",
]

database, one_at_a_time = session.Session(sys.argv[1]), threading.Lock()
database.query("CREATE DATABASE otel")
database.query("USE otel")
database.query(
    "CREATE TABLE otel_traces (Timestamp DateTime64(9) CODEC(Delta, ZSTD(1)), "
    + ", ".join(f"{column} CODEC(ZSTD(1))" for column in COLUMNS)
    + ") ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.answer(self.query())

    def do_POST(self) -> None:
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as rows:
            rows.writelines(self.chunks())
            rows.flush()
            self.answer(re.sub(r"FORMAT\s+RowBinary", f"FROM INFILE '{rows.name}' FORMAT RowBinary", self.query()))

    def query(self) -> str:
        return parse_qs(urlparse(self.path).query)["query"][0]

    def chunks(self) -> Iterator[bytes]:
        if "Content-Length" in self.headers:
            yield self.rfile.read(int(self.headers["Content-Length"]))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def answer(self, query: str) -> None:
        with one_at_a_time:
            body = database.query(query, "TSV").bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"{sysconfig.get_path('platlib')}/rotel/rotel-agent\nhttp://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
