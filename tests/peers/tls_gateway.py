"""A TLS front for the collector that wants a client certificate and a key: tls_gateway.py FOLDER_WITH_A_CERTIFICATE"""

import os
import ssl
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

certificate, key = (os.path.join(sys.argv[1], name) for name in ("certificate.pem", "key.pem"))

WANTED = {"Authorization": "Bearer key", "Content-Encoding": "gzip", "Content-Type": "application/json"}


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), 401
        if all(self.headers[name] == value for name, value in WANTED.items()):
            collector = HTTPConnection(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"].removeprefix("http://"))
            collector.request("POST", self.path, body, WANTED)
            status = collector.getresponse().status
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
context.load_cert_chain(certificate, key)
context.verify_mode = ssl.CERT_REQUIRED
server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"https://127.0.0.1:{server.server_port}\ndone", flush=True)
sys.stdin.read()
