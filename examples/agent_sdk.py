"""A harness on the Claude Agent SDK, whose agent hears from lspfleet what it breaks.

Run `lspfleet setup claude-code` once. The SDK loads the hooks and the MCP tools from those settings.

usage: python agent_sdk.py [--continue] TASK
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query


async def work_on(task: str, *, is_continued: bool) -> None:
    options = ClaudeAgentOptions(
        setting_sources=["user", "project"],
        permission_mode="acceptEdits",
        allowed_tools=["Bash"],
        continue_conversation=is_continued,
    )
    async for message in query(prompt=task, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(work_on(sys.argv[-1], is_continued="--continue" in sys.argv))
