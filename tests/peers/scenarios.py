"""What a host does to a server: scenarios.py SCENARIO stay|chat|leave [ARGUMENT...]

It prints "done" at the end. A host that stays then lives until its own stdin closes.
"""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Thread
from time import sleep

from host import RAW_SERVER, Server, witnessed


def wait_until_gone(pid):
    for _ in range(100):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        if state.strip()[:1] in ("", "Z"):
            return
        sleep(0.1)
    raise RuntimeError("the server was left running")


def stop(ladder, *quirks):
    Server(*quirks).ready().call("ok", "fail", "ok").stop(ladder)


def stop_behind_shells(ladder):
    inner = ["sh", "-c", shlex.join([*RAW_SERVER, "stubborn"]) + "; true"]
    server = Server(command=witnessed(inner)).ready().call("ok", "fail")
    pid = server.pid()
    server.stop(ladder)
    wait_until_gone(pid)


def launched_through_a_shell():
    Server(command=["sh", "-c", shlex.join(witnessed(RAW_SERVER)) + "; true"]).ready().call("ok", "ok").stop()
    print(os.getpid())


def stop_reading(size, channel="pipe", ladder="kill", *command):
    server = Server(command=list(command), sockets=channel == "socket").ready().call("ok")
    server.begin("big" if command else f"bytes_{size}")
    sleep(7)
    server.stop(ladder)


def read_slowly():
    server = Server().ready().begin("bytes_600000")
    for _ in range(28):
        server.output.read1(8192)
        sleep(0.25)
    server.stop("kill")


def read_late():
    server = Server().ready().begin("bytes_600000")
    sleep(6)
    server.reply()
    sleep(0.5)
    server.stop()


def ignore_stderr(tool):
    server = Server("banner", stderr=subprocess.PIPE).ready().begin(tool)
    if tool == "ok":
        server.reply()
    sleep(7)
    server.stop("typescript_1_23")


def call_and_wait(tool, *quirks):
    Server(*quirks).ready().call("ok", tool).process.wait()


def signal_the_server(name, launcher=None):
    command = ["sh", "-c", shlex.join(RAW_SERVER) + "; exit $?"] if launcher else RAW_SERVER
    server = Server(command=witnessed(command)).ready()
    os.kill(server.pid(), signal.Signals[name])
    server.process.wait()


def greet_and_wait(*quirks):
    Server(*quirks).greet().process.wait()


def missing_command():
    Server(command=witnessed(["a-command-that-is-not-installed"])).greet().process.wait()


def ask_for_help():
    Server("help").process.wait()


def give_up_on_start(quirk="mute"):
    server = Server(quirk, "announce", stderr=subprocess.PIPE).greet()
    # A launcher takes as long as the machine's load makes it.
    assert b"starting\n" in server.process.stderr
    sleep(7 if quirk == "never_ready" else 4)
    server.stop("typescript_1_23")


def shake_hands():
    Server().ready().stop()


def probe_then_connect():
    probe = Server()
    probe.send("server/discover", {})
    probe.process.wait()
    stop("typescript")


def abandon_call(wait, cancel=None):
    server = Server().ready().call("ok").begin("hang")
    sleep(float(wait))
    if cancel:
        server.cancel(reason="Request timed out" if cancel == "timeout" else "The user pressed Esc")
    server.stop()


def stuck_call():
    server = Server().ready().call("ok", "ok", "ok")
    os.kill(server.pid(), signal.SIGSTOP)
    server.begin("ok")
    sleep(12)
    server.stop("kill")


def slow_call_with_progress():
    server = Server().ready().call("ok", "ok", "ok")
    server.begin("ok", like="steady").reply()
    server.stop()


def refuse_banner():
    server = Server("banner").greet()
    server.output.readline()
    server.stop()


def refuse_extra_frame(quirk):
    server = Server(quirk).ready().call("pid", "ok")
    server.output.readline()
    server.stop()


def watch_memory(tool):
    server = Server().ready().call(tool)
    sleep(6)
    server.stop()


def vanish(quirk, keep_stdin=None):
    server = Server(quirk).ready().call("ok")
    if keep_stdin:
        subprocess.Popen(["sleep", "9"], stdout=server.process.stdin, stderr=subprocess.DEVNULL)
    print("done", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def respawn():
    old = Server(env={"TOOL": "first"}).ready().call("ok")
    new = Server(env={"TOOL": "second"}).ready().call("ok")
    sleep(32)
    return old, new


def leave_a_copy_idle():
    for server in respawn():
        server.stop()


def alternate_between_copies():
    for server in respawn():
        server.call("ok").stop()


def stop_three_times(calls, ladder, idle=0):
    for _ in range(3):
        server = Server().ready().call(*["ok"] * int(calls))
        sleep(float(idle))
        server.stop(ladder)


def open_two_folders():
    servers = [Server(folder).ready().call("ok") for folder in ("a", "b")]
    sleep(32)
    for server in servers:
        server.stop()


def start_copies(count, apart, quirk="plain"):
    servers = []
    for _ in range(int(count)):
        server = Server(quirk)
        servers.append(server.greet() if quirk == "mute" else server.ready())
        sleep(float(apart))
    if quirk != "mute":
        servers[-1].call("ok", "ok")
    sleep(3)
    for server in servers:
        server.stop()


def signal_from_a_third_process():
    server = Server().ready().call("ok")
    subprocess.run(["sh", "-c", f"kill {server.process.pid} {server.pid()}"], check=False)
    server.process.wait()


def hang_up_on_the_handshake(quirk):
    server = Server(quirk).greet()
    server.reply()
    server.stop()


def stall_and_call_again(size):
    server = Server().ready().call("ok", "ok", "ok").begin(f"bytes_{size}")
    sleep(0.5)
    server.begin("ok")
    sleep(11)
    server.stop("kill")


def stall_on_stderr():
    server = Server(stderr=subprocess.PIPE).ready().call("ok", "ok", "ok").begin("ok", like="chatter")
    sleep(12)
    server.stop("typescript_1_23")


def time_out(calls, then=None):
    server = Server().ready().call("ok")
    for _ in range(int(calls)):
        server.begin("hang")
        sleep(0.3)
        server.cancel(reason="McpError: MCP error -32001: Request timed out")
    if then:
        server.call(then)
    sleep(9)
    server.stop()


def time_out_like_the_c_sharp_client():
    server = Server().ready().call("ok").begin("hang")
    sleep(2.5)
    server.cancel()
    sleep(5)
    server.stop("kill")


def ping(quirk):
    server = Server(quirk).ready().call("ok")
    server.send("ping", {})
    sleep(11)
    server.stop()


def wait_on_a_question(tool, wait):
    server = Server().ready().call("ok", "ok", "ok").begin("ok", like=tool)
    for _ in range(2 if tool == "ask_and_give_up" else 1):
        server.output.readline()
    sleep(float(wait))
    server.stop()


def start_a_child(tool):
    server = Server().ready().call(tool)
    print(server.last_reply["result"]["content"][0]["text"])
    server.stop()


def fail_with(kind):
    server = Server().ready().call("read", "write")
    for index, tool in enumerate(["read", "write", "read", "write", "read"]):
        error = {
            "prefixed": f"{tool} failed: Lock poisoned",
            "einval": "[Errno 22] Invalid argument",
            "emfile": f"EMFILE: too many open files, open '/notes/{'abcde'[index]}.md'",
            "dotnet": f"An error occurred invoking '{tool}'.",
            "json": f'{{"code":{[404, 429, 500, 403, 409][index]}}}',
            "missing": f"ENOENT: no such file or directory, open '/notes/{index}.md'",
        }[kind]
        server.begin(tool, error=error).reply()
    server.stop()


def fight_over_a_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        env = {"PORT": str(probe.getsockname()[1])}
    first = Server(env=env).ready().call("listen")
    Server(env=env).ready().call("listen").process.wait()
    first.stop()


def call_first(tool, *quirks):
    Server(*quirks).begin(tool).process.wait()


def stop_idle_servers(ladder, *quirks):
    def use(machine):
        server = Server(command=witnessed([*RAW_SERVER, *quirks], machine=f"machine-{machine}")).ready().call("ok")
        sleep(machine)
        server.call("ok")
        sleep(4)
        server.stop(ladder)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, range(8)))


def crash_cascade():
    call_and_wait("exit_in_mid_reply")
    call_and_wait("status")


def wedge(*command):
    server = Server(command=witnessed(command)).ready().call("read", "write", "search", "compact")
    server.call("read", "write", "status", "search", "read", "write", "status")
    return server


def dead_bridge(child):
    inner = witnessed(RAW_SERVER, service="files") if child == "crashed" else ["never"]
    bridge = [sys.executable, str(Path(__file__).with_name("bridge.py")), "files", *inner]
    return Server(command=witnessed(bridge)).ready().call("ok", "segfault", "ok", "pid", "ok", "pid", "ok")


def use(ladder, *command):
    Server(command=list(command)).ready().call("ok", "fail", "big").stop(ladder)
    print(os.getpid())


def reload():
    server = Server("reload").ready()
    os.kill(server.pid(), signal.SIGHUP)
    sleep(2)
    server.call("ok").stop()


def read_all_and_stop(tool):
    server = Server(stderr=subprocess.PIPE).ready().call("ok").begin("ok", like=tool)
    for stream in (server.output, server.process.stderr):
        Thread(target=stream.read, daemon=True).start()
    sleep(7)
    server.stop("typescript_1_23")


def tell(ladder, *tools):
    """Prints all that a host can see of a session."""
    server = Server(stderr=subprocess.PIPE).ready()
    replies = [server.call(tool).last_reply for tool in tools]
    status = server.stop(ladder)
    stdout, stderr = server.output.read().decode(), server.process.stderr.read().decode()
    print(json.dumps({"pid": os.getpid(), "replies": replies, "status": status, "stdout": stdout, "stderr": stderr}))


def signal_the_companion(name):
    server = Server().ready().call("ok")
    endpoint = json.loads(os.environ["CALL"])["endpoint"]
    # It is this scenario's own, since no other has this collector.
    (companion,) = [pid for pid, environment in companions() if f'"{endpoint}"'.encode() in environment]
    os.kill(companion, signal.Signals[name])
    try:
        server.call(*["bytes_40000"] * 150, "ok")
        print(
            json.dumps([server.last_reply["result"]["isError"], server.stop("eof_alone"), server.output.read() == b""])
        )
    finally:
        with suppress(ProcessLookupError):
            os.kill(companion, signal.SIGCONT)


def companions():
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (folder / "cmdline").read_bytes().endswith(b"--companion\0"):
                yield int(folder.name), (folder / "environ").read_bytes()


def print_the_pid():
    server = Server().ready().call("ok")
    print(server.process.pid)
    server.stop()


def call_often(times):
    Server().ready().call(*["ok"] * int(times)).stop()


scenario, fate, *arguments = sys.argv[1:]
still_running = globals()[scenario](*arguments)
print("done", flush=True)
if fate != "leave":
    sys.stdin.read()
