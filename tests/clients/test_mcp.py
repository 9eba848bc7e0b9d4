"""The eight tools, through the official Python SDK. It holds each result to its output schema."""

import json

import anyio
import httpx2
import pytest
from mcp.client.streamable_http import streamable_http_client

from mcp import Client, StdioServerParameters, stdio_client


def transport(site, kind):
    if kind == "stdio":
        site.stop()
        program, *args = site.command("mcp")
        return stdio_client(StdioServerParameters(command=program, args=args))
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {site.token}"}, trust_env=False)
    return streamable_http_client(f"{site.url}/mcp", http_client=http)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("kind", ["stdio", "http"])
def test_an_agent_carries_assessments_through(site, kind, mode):
    async def session():
        with anyio.fail_after(120):
            async with Client(transport(site, kind), mode=mode) as client:
                await work(site, client)

    anyio.run(session)


async def work(site, client):
    async def call(tool, **arguments):
        result = await client.call_tool(f"security_{tool}", arguments)
        text = result.content[0].text
        assert str(site.folder) not in text
        return json.loads(text)["error"]["code"] if result.is_error else result.structured_content

    async def reaches(view, state):
        while (view := await call("assessment_status", id=view["id"]))["state"] != state:
            await anyio.sleep(0.05)
        return view

    tools = (await client.list_tools()).tools
    assert len(tools) == 10 and all(tool.output_schema for tool in tools)
    assert [it["name"] for it in (await call("repositories"))["repositories"]] == ["app", "slow"]
    assert len((await call("catalog"))["policies"]) == 8

    assert await call("assessment_start", repository="app") == "INVALID_REQUEST"
    view = await reaches(
        await call("assessment_start", repository="app", idempotency_key="a"), "SEALED"
    )
    assert view["verdict"] == "FAILED"
    [finding] = (await call("assessment_findings", id=view["id"], blocking=True))["findings"]
    assert finding["rule"] == "action-not-pinned" and "source" not in finding
    sarif = await call("assessment_export", id=view["id"], format="sarif")
    assert len(json.loads(sarif["content"])["runs"][0]["results"]) == 1
    assert await call("assessment_export", id=view["id"], format="bundle") == "INVALID_REQUEST"

    site.write("fail")
    for tool, end in [("cancel", "CANCELED"), ("resume", "SEALED")]:
        view = await reaches(
            await call("assessment_start", repository="slow", idempotency_key=tool), "BLOCKED"
        )
        if tool == "resume":
            site.write("go")
        guarded = {"id": view["id"], "idempotency_key": "k"}
        assert await call(f"assessment_{tool}", **guarded) == "INVALID_REQUEST"
        assert await call(f"assessment_{tool}", **guarded, expect_revision=1) == "CONFLICT"
        await reaches(
            await call(f"assessment_{tool}", **guarded, expect_revision=view["revision"]), end
        )
