"""The guard inside the tool loop of Pydantic AI, with a model that follows a script."""

from assize import Refused
from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset


class TellsRefusals(WrapperToolset):
    async def call_tool(self, *args, **kwargs):
        try:
            return await super().call_tool(*args, **kwargs)
        except Refused as refusal:
            raise ModelRetry(str(refusal)) from refusal


def list_issues(repo: str = "shop") -> list[dict[str, int]]:
    """Lists the open issues."""
    return [{"number": 7}]


async def comment(ctx: RunContext[list], repo: str, number: int, text: str) -> str:
    """Comments on an issue."""
    ctx.deps.append((number, text))
    return "posted"


def delete_repository(repo: str) -> None:
    raise AssertionError("an unmapped tool ran")


def without_ctx(arguments):
    return {name: value for name, value in arguments.items() if name != "ctx"}


def test_an_agent_comments_only_on_the_issue_that_it_found(guard):
    mapping = {
        "list_issues": {"service": "github", "action": "issue.list"},
        "comment": {"service": "github", "action": "issue.comment", "context": without_ctx},
    }
    tools = guard.tools([list_issues, comment, delete_repository], mapping)
    script = [
        ToolCallPart("list_issues", {}),
        ToolCallPart("comment", {"repo": "shop", "number": 8, "text": "Wrong one."}),
        ToolCallPart("comment", {"repo": "shop", "number": 7, "text": "Seen."}),
        TextPart("Done."),
    ]
    heard, offered, comments = [], {}, []

    def model(messages, info):
        heard.append(messages[-1].parts[-1].content)
        offered.update({tool.name: tool for tool in info.function_tools})
        return ModelResponse(parts=[script.pop(0)])

    toolset = TellsRefusals(FunctionToolset(list(tools.values())))
    agent = Agent(FunctionModel(model), deps_type=list, toolsets=[toolset])
    assert agent.run_sync("Triage.", deps=comments).output == "Done."

    assert comments == [(7, "Seen.")]
    assert heard[2].startswith("authority_delta_required")
    assert list(offered) == ["list_issues", "comment"]
    assert offered["comment"].description == "Comments on an issue."
    assert list(offered["comment"].parameters_json_schema["properties"]) == [
        "repo",
        "number",
        "text",
    ]
