"""The real agents, for a user who has set them up for their makers' services."""

import json
import sys

import pytest

from tests.agents import harbour
from tests.agents.desk import MODEL
from tests.agents.drivers import Claude, call, each_agent
from tests.support.agents import k3_turn

pytestmark = pytest.mark.agents

SECRET = "sk-of-the-user"
ELSEWHERE = "http://127.0.0.1:9"
MCP = {"command": sys.executable, "args": [harbour.__file__]}

VARIABLES = {
    "ANTHROPIC_API_KEY": SECRET,
    "ANTHROPIC_AUTH_TOKEN": SECRET,
    "ANTHROPIC_BASE_URL": ELSEWHERE,
    "ANTHROPIC_CUSTOM_HEADERS": f"x-gateway-key: {SECRET}",
    "ANTHROPIC_MODEL": "their-model",
    "ANTHROPIC_SMALL_FAST_MODEL": "their-model",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "32000",
    "CLAUDE_CODE_OAUTH_TOKEN": SECRET,
    "CLAUDE_CODE_SUBAGENT_MODEL": "their-model",
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "CODEX_API_KEY": SECRET,
    "OPENAI_API_KEY": SECRET,
    "OPENAI_BASE_URL": ELSEWHERE,
    "HTTP_PROXY": ELSEWHERE,
    "http_proxy": ELSEWHERE,
    "NO_PROXY": "intranet.test",
}
_CLAUDE_SETTINGS = json.dumps(
    {"model": "opus", "apiKeyHelper": f"echo {SECRET}", "env": VARIABLES, "enableAllProjectMcpServers": True}
)
_LOGIN = {"accessToken": SECRET, "refreshToken": SECRET, "expiresAt": 2**42, "scopes": ["user:inference"]}
FILES = {
    ".claude/settings.json": _CLAUDE_SETTINGS,
    ".claude/.credentials.json": json.dumps({"claudeAiOauth": _LOGIN}),
    "project/.claude/settings.local.json": _CLAUDE_SETTINGS,
    "project/.mcp.json": json.dumps({"mcpServers": {"harbour": MCP}}),
    ".codex/auth.json": json.dumps({"OPENAI_API_KEY": SECRET}),
    ".codex/config.toml": f"""
        model = "their-model"
        model_provider = "turnrail"
        [model_providers.turnrail]
        name = "turnrail"
        base_url = "{ELSEWHERE}"
        env_http_headers = {{ x-gateway-key = "OPENAI_API_KEY" }}
        [mcp_servers.harbour]
        command = {json.dumps(MCP["command"])}
        args = {json.dumps(MCP["args"])}
        required = true
        default_tools_approval_mode = "approve"
    """,
    "project/opencode.json": json.dumps(
        {
            "$schema": "https://opencode.ai/config.json",
            "model": "openai/their-model",
            "agent": {"build": {"model": "anthropic/their-model"}},
            "provider": {"turnrail": {"options": {"baseURL": ELSEWHERE, "apiKey": SECRET}}},
        }
    ),
}
_OPENCODE_MCP = {"harbour": {"type": "local", "command": [MCP["command"], *MCP["args"]]}}
OPENCODE_CONFIG = f'{{"mcp": {json.dumps(_OPENCODE_MCP)}, /* Cheap */ "small_model": "openai/their-model",}}'


@pytest.fixture
def launch(desk):
    desk.write(FILES)

    def launch(*arguments, plan):
        desk.launch(*arguments, plan=plan, env=VARIABLES | {"OPENCODE_CONFIG_CONTENT": OPENCODE_CONFIG})
        assert not [each.headers for each in desk.exchanges if SECRET in f"{each.headers} {each.body}"]
        assert {json.loads(each.body)["model"] for each in desk.exchanges if each.body} == {MODEL}
        assert {name: (desk.home / name).read_text() for name in FILES} == FILES

    return launch


@each_agent
def test_their_mcp_server_works_and_their_keys_and_files_stay_theirs(desk, launch, agent):
    launch(*agent.start("How is the tide?"), plan=agent.use_mcp())
    assert harbour.READING in desk.jobs("step")[-1].prompt
    assert not desk.jobs("summary")


def test_claude_code_loads_a_deferred_tool_and_keeps_the_prefix(desk, launch):
    launch(*Claude().start("How is the tide?"), plan=Claude().use_mcp())
    before, loaded, used = (job.prompt for job in desk.jobs("step"))
    assert (harbour.TOOL["description"] in before, harbour.TOOL["description"] in loaded) == (False, True)
    assert loaded.startswith(before)
    assert used.startswith(loaded)


def test_claude_codes_subagents_use_the_same_model(desk, launch):
    task = {"description": "Look", "prompt": "Find the gauge", "subagent_type": "Explore", "model": "haiku"}
    plan = [call("Agent", **task, run_in_background=False), k3_turn(text="It is on the pier.")]
    launch(*Claude().start("How is the tide?"), plan=plan)
    _, subagent, last = (job.prompt for job in desk.jobs("step"))
    assert "How is the tide?" not in subagent
    assert "It is on the pier." in last
