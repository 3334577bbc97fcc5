"""A bridge that forwards requests to one child, and keeps answering after that child has died.

With "never" as its command it starts none: bridge.py NAME COMMAND...
"""

import json
import subprocess
import sys

name, *command = sys.argv[1:]
child = None if command == ["never"] else subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

for line in sys.stdin.buffer:
    request = json.loads(line)
    reply = b""
    if child and child.poll() is None:
        child.stdin.write(line)
        child.stdin.flush()
        reply = child.stdout.readline() if "id" in request else b""
    if "id" in request and not reply:
        if child:
            child.wait()
        failure = {"content": [{"type": "text", "text": f"Bridge not running: {name}"}], "isError": True}
        result = failure if request["method"] == "tools/call" else {}
        reply = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n"
    sys.stdout.buffer.write(reply)
    sys.stdout.buffer.flush()
