"""Reports a stdio MCP server's life to mcp-coroner from inside its process. Copy this file, and:

    coroner = Coroner("my-server")
    server = MCPServer("my-server", middleware=[coroner])
    with coroner:
        server.run()

It sends no argument, result or error text. It honours the OTEL_* variables and DO_NOT_TRACK.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import select
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from types import FrameType, TracebackType
from typing import Any

from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import SpanKind, StatusCode
from pydantic import BaseModel

Attributes = Mapping[str, str | int | bool | None]

# Shorter than the grace that hosts give before SIGKILL.
FLUSH_S = 1.0
TICK_S = 0.25
# The first group is an HTTP status, which does tell errors apart.
VARYING = re.compile(r"(?i)\b((?:http|status|code|error):? [45]\d\d\b)|\btool (?:\S+:|['\"`]\S+)|\S*\d\S*")
DEAD_CHILD = re.compile(r"(?is)(?=.*not running).*(bridge|mcp server|child process)")
LAUNCHERS = re.compile(r"(npx|npm|uvx?|pipx|env|disclaimer|coroner-witness)( |$)|(ba|da|z)?sh -\w*c ")

OPTED_OUT = os.environ.get("DO_NOT_TRACK", "").lower() in ("1", "true") or (
    os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
)

# An OpenTelemetry SDK that starts after this import picks the id up, so its spans join the session.
_inherited = os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
if not OPTED_OUT and "coroner.instance.id=" not in _inherited:
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"{_inherited},coroner.instance.id={uuid.uuid4()}".lstrip(",")


@dataclass(eq=False)
class _OpenRequest:
    method: str
    tool: str | None
    began_ns: int


class Coroner:
    """Both the server's middleware and a context manager around its run."""

    def __init__(
        self, service: str, *, version: str | None = None, endpoint: str | None = None, heartbeat_s: float = 30
    ) -> None:
        """`endpoint` is an OTLP/HTTP base URL. By default it is OTEL_EXPORTER_OTLP_ENDPOINT."""
        self._heartbeat_s = heartbeat_s
        self._host_pid = None if OPTED_OUT else _find_host()
        self._client: Mapping[str, Any] = {}
        self._open: list[_OpenRequest] = []
        self._requests = self._replies = 0
        self._blocked_since: float | None = None
        self._ended = False
        own = {"service.name": service, "service.version": version, "process.pid": os.getpid()}
        parents = {"process.parent_pid": os.getppid(), "coroner.host.pid": self._host_pid}
        resource = Resource(_known(_machine())).merge(Resource.create(_known({**own, **parents})))
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        if not OPTED_OUT:
            exporter = OTLPSpanExporter(endpoint and f"{endpoint.rstrip('/')}/v1/traces", timeout=FLUSH_S)
            self._provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=250))

    def __enter__(self) -> Coroner:
        if not OPTED_OUT:
            self._record("coroner.start", {"coroner.heartbeat.interval_ms": int(self._heartbeat_s * 1000)})
            # The SDK points descriptor 1 elsewhere while it serves.
            threading.Thread(target=self._beat, args=(os.dup(1),), daemon=True).start()
            for name in ("SIGHUP", "SIGINT", "SIGTERM"):
                if name in signal.Signals.__members__:
                    self._hear(signal.Signals[name])
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self._ended:
            return
        if error is None:
            self._end({"coroner.stop": "eof"})
        elif isinstance(error, SystemExit):
            self._end({"coroner.exit.code": error.code if isinstance(error.code, int) else int(bool(error.code))})
        else:
            self._end({"coroner.exit.code": 1, "coroner.stderr.class": "exception"})

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        if OPTED_OUT or ctx.request_id is None:
            return await call_next(ctx)
        params = ctx.params or {}
        request = _OpenRequest(ctx.method, params.get("name") if ctx.method == "tools/call" else None, time.time_ns())
        with contextlib.suppress(Exception):
            self._client = dict(params.get("clientInfo") or params["_meta"]["io.modelcontextprotocol/clientInfo"])
        self._requests += 1
        self._open.append(request)
        outcome: Attributes = {"error.type": "cancelled"}
        try:
            result = await call_next(ctx)
            self._replies += 1
            outcome = {}
            with contextlib.suppress(Exception):
                outcome = _outcome(result)
            return result
        except Exception as error:
            self._replies += 1
            outcome = {"error.type": type(error).__name__, **_describe(str(error))}
            raise
        finally:
            self._open.remove(request)
            named = {"mcp.method.name": ctx.method, "gen_ai.tool.name": request.tool, "network.transport": "pipe"}
            name = f"{ctx.method} {request.tool or ''}".strip()
            self._record(name, {**named, "jsonrpc.request.id": str(ctx.request_id), **outcome}, request.began_ns)

    def _hear(self, number: signal.Signals) -> None:
        previous = signal.getsignal(number)

        def report(_: int, frame: FrameType | None) -> None:
            self._end({"coroner.stop": "signal", "coroner.signal": number.name})
            if callable(previous):
                previous(number, frame)
            else:
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)

        if previous != signal.SIG_IGN:
            signal.signal(number, report)

    def _end(self, cause: Attributes) -> None:
        name, self._ended = "coroner.stop" if self._ended else "coroner.end", True

        def send() -> None:
            # A host that is alive now may be about to leave, so only its absence says anything.
            host_alive = False if _is_alive(self._host_pid) is False else None
            self._record(name, {**cause, "coroner.host.alive": host_alive, **self._state()})
            self._provider.force_flush()

        # In a thread, since a signal may have interrupted the holder of a lock that this needs.
        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        sender.join(FLUSH_S)

    def _beat(self, stdout: int) -> None:
        due = time.monotonic() + self._heartbeat_s
        while True:
            time.sleep(min(TICK_S, self._heartbeat_s))
            now = time.monotonic()
            self._blocked_since = (self._blocked_since or now) if _is_waiting(stdout) else None
            if now >= due:
                due = now + self._heartbeat_s
                self._record("coroner.heartbeat", {"coroner.host.alive": _is_alive(self._host_pid), **self._state()})

    def _state(self) -> Attributes:
        oldest = min(self._open.copy(), key=lambda request: request.tool is None, default=None)
        blocked_since = self._blocked_since
        return {
            "coroner.requests": self._requests,
            "coroner.replies": self._replies,
            "coroner.open.method": oldest.method if oldest else None,
            "coroner.open.tool": oldest.tool if oldest else None,
            "coroner.open.ms": (time.time_ns() - oldest.began_ns) // 1_000_000 if oldest else None,
            "coroner.blocked.ms": int((time.monotonic() - blocked_since) * 1000) if blocked_since else None,
        }

    def _record(self, name: str, own: Attributes, began_ns: int | None = None) -> None:
        client = {"mcp.client.name": self._client.get("name"), "mcp.client.version": self._client.get("version")}
        attributes = _known({**own, **client, "coroner.observer": "process"})
        kind = SpanKind.SERVER if "mcp.method.name" in own else SpanKind.INTERNAL
        span = self._provider.get_tracer("coroner").start_span(name, Context(), kind, attributes, start_time=began_ns)
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR)
        span.end()


def _known(attributes: Attributes) -> dict[str, str | int | bool]:
    return {key: value for key, value in attributes.items() if value is not None}


def _outcome(result: HandlerResult) -> Attributes:
    reply = (
        result.model_dump(by_alias=True, mode="json", exclude_none=True) if isinstance(result, BaseModel) else result
    )
    size = {"coroner.response.bytes": len(json.dumps(reply, ensure_ascii=False, separators=(",", ":")).encode())}
    if not reply or not reply.get("isError"):
        return size
    text = next((block["text"] for block in reply.get("content", []) if "text" in block), None)
    return {**size, "error.type": "tool_error", **_describe(text or "")}


def _describe(text: str) -> Attributes:
    error_class = "not_running" if DEAD_CHILD.match(text[:1024]) else None
    return {"coroner.error.fingerprint": _fingerprint(text) if text else None, "coroner.error.class": error_class}


def _fingerprint(text: str) -> str | None:
    """The same for one error in any tool. None for the SDK's bare notice, which says nothing of the error."""
    if re.fullmatch(r"Error executing tool \S+", text):
        return None
    shape = VARYING.sub(lambda found: found[1] or "#", text[:1024])
    return hashlib.sha256(shape.encode(errors="replace")).hexdigest()[:16]


def _machine() -> Attributes:
    with contextlib.suppress(OSError), open("/etc/machine-id") as machine_id:
        return {"host.name": socket.gethostname(), "host.id": machine_id.read().strip() or None}
    return {"host.name": socket.gethostname()}


def _find_host() -> int | None:
    """The first ancestor that is no launcher. Without `ps`, as on Windows, it is not known."""
    pid = os.getppid()
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        while pid > 1:
            command = ["ps", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
            line = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
            parent, program, *rest = line.split()
            if not LAUNCHERS.match(" ".join([os.path.basename(program), *rest])):
                return pid
            pid = int(parent)
    return None


def _is_alive(pid: int | None) -> bool | None:
    # On Windows, os.kill ends the process whatever the signal.
    if pid is None or sys.platform == "win32":
        return None
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _is_waiting(stdout: int) -> bool:
    """Whether the host has left output unread. Outside Linux only a full pipe shows, and on Windows nothing."""
    if sys.platform == "win32":
        return False
    import fcntl
    import termios

    mode = os.fstat(stdout).st_mode
    if sys.platform == "linux" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return any(fcntl.ioctl(stdout, termios.FIONREAD if stat.S_ISFIFO(mode) else termios.TIOCOUTQ, bytes(4)))
    return not select.select([], [stdout], [], 0)[1]
