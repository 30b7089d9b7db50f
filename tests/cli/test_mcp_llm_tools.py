"""The MCP tools that use a language model."""

from tests.support.scripted_model import write_conversation
from tests.support.servers import start_mcp_server


async def test_summarize_queue_tool_fills_topics(model, claude, shop):
    session = write_conversation(claude(str(shop)), 2)
    async with start_mcp_server() as call_tool:
        assert (await call_tool("topics"))["gist"] is None
        assert (await call_tool("summarize_queue"))["summarised"] == [session.id]
        assert (await call_tool("topics"))["items"][0]["title"] == "From turn 1"


async def test_insights_tool_extracts_and_filters(model, claude, shop):
    write_conversation(claude(str(shop)), 2)
    async with start_mcp_server() as call_tool:
        assert (await call_tool("insights"))["items"] == []
        assert (await call_tool("insights", extract="latest"))["items"][0]["type"] == "decision"
        assert (await call_tool("insights", type="blocker"))["items"] == []
