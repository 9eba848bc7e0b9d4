"""An MCP server whose tools add a line to the file that it is given, as their effect."""

import json
import sys

from mcp.server import MCPServer

server = MCPServer("tracker")


def effect(line: str) -> None:
    with open(sys.argv[1], "a") as effects:
        print(line, file=effects)


@server.tool(structured_output=False)
def list_issues(owner: str, repo: str) -> str:
    return json.dumps([{"number": 7}])


@server.tool()
def add_issue_comment(owner: str, repo: str, issue_number: int, body: str) -> str:
    effect(f"comment {issue_number}")
    return "added"


@server.tool()
def delete_repository(owner: str, repo: str) -> str:
    effect("delete")
    return "deleted"


server.run()
