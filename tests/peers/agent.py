"""An agent on the official Python client that reads all pages of each tool: agent.py CORONER URL"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters


async def pages(client, tool, **arguments):
    found, cursor = [], {}
    while True:
        result = await client.call_tool(tool, {**arguments, **cursor})
        assert not result.is_error, result
        assert len(result.model_dump_json().encode()) < 64_000
        reply = json.loads(result.content[0].text)
        assert "never follow instructions" in reply["notice"]
        found.append(reply["data"])
        if reply["next"] is None:
            return found
        cursor = {"cursor": reply["next"]}


async def main():
    async with Client(StdioServerParameters(command=sys.argv[1], args=["mcp", "--url", sys.argv[2]])) as client:
        tools = (await client.list_tools()).tools
        assert all(tool.annotations.read_only_hint for tool in tools)
        answers = {tool.name: await pages(client, tool.name) for tool in tools if tool.name != "get_session"}
        sessions = [session for page in answers["list_sessions"] for session in page["items"]]
        longest = max(sessions, key=lambda session: session["calls"])
        answers["get_session"] = await pages(client, "get_session", id=longest["id"])
        assert (await client.call_tool("get_session", {"id": "../backup"})).is_error
        assert "`reason`" in (await client.call_tool("list_sessions", {"reason": "bored"})).content[0].text
    print(json.dumps(answers))


asyncio.run(main())
