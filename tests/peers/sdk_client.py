"""A host on the official Python client: sdk_client.py ERA stay|leave TOOL,TOOL COMMAND..."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.types import Implementation

mode, fate, tools, command, *args = sys.argv[1:]


async def main():
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with Client(server, mode=mode, client_info=Implementation(name="py-host", version="9.8.7")) as client:
        await client.list_tools()
        for tool in tools.split(","):
            await client.call_tool(tool, {"note": "SECRET-CANARY-argument"})


asyncio.run(main())
print("done", flush=True)
if fate == "stay":
    sys.stdin.read()
