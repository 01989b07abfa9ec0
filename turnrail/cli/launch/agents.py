"""What each coding agent must be told. `make test-agents` checks it against the real programs."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from turnrail.cli.launch.budget import BYTES_PER_TOKEN, Budget
from turnrail.cli.launch.opencode_config import VARIABLE, config_with
from turnrail.cli.launch.server import Server
from turnrail.cli.terminal import CommandError

KEY_VARIABLE = "TURNRAIL_API_KEY"

# The agents merge providers of one name, and a user's own `turnrail` may hold another key or address.
_PROVIDER = "turnrail-launch"


@dataclass(frozen=True)
class Setup:
    variables: Mapping[str, str]
    arguments: Sequence[str] = ()
    """They go before the user's, which therefore win."""
    removed: Sequence[str] = ()
    """Variables that the agent must not inherit."""
    key_variable: str = KEY_VARIABLE
    """Where the agent gets the server's key. A setup never holds the key itself."""


@dataclass(frozen=True)
class Agent:
    title: str
    package: str
    least_context: int
    """With less, its own instructions and tools leave almost nothing below the threshold."""
    setup: Callable[[Server, Budget], Setup]


_CLAUDE_ROLES = (
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
_CLAUDE_ELSEWHERE = (
    "ANTHROPIC_",
    "CLAUDE_CODE_API_KEY",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_USE_ANTHROPIC_",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
)
"""How the variables begin that hold a credential or lead to another provider."""


def _claude(server: Server, budget: Budget) -> Setup:
    # It has no setting that can raise its threshold, which is this far below the window. Told the true window
    # of a 32k model, it would compact on every turn.
    margin = min(budget.reply, 20_000) + 13_000
    limits = {
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": budget.threshold + margin,
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": budget.reply,
        "CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS": min(budget.tool_output, 25_000),
        "MAX_MCP_OUTPUT_TOKENS": min(budget.tool_output, 25_000),
        "BASH_MAX_OUTPUT_LENGTH": min(budget.tool_output * BYTES_PER_TOKEN, 30_000),
    }
    sizes = {name: str(limit) for name, limit in limits.items()}
    settings: dict[str, object] = {"env": sizes}
    if server.context < 64_000:
        # Its default mode has the model check each action, with a prompt of over 30k tokens.
        settings["disableAutoMode"] = "disable"
    return Setup(
        variables={
            "ANTHROPIC_BASE_URL": server.url,
            # Without a token it would send the user's login.
            **({} if server.has_key else {"ANTHROPIC_AUTH_TOKEN": "none"}),
            **dict.fromkeys(_CLAUDE_ROLES, server.model),
            # Its settings files override its environment, but with this not in address, key or model.
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
            # Or it takes the user for one who pays by the token, and saves their "opus" as "opus[1m]".
            "CLAUDE_CODE_DISABLE_1M_CONTEXT": "1",
            # Sessions in its background service get no address or key, and would ask the user to log in.
            "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            # That header differs between conversations, and comes before all that they could share.
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
            **sizes,
        },
        # The flag overrides those files. The variables are for a user whose own --settings replaces it.
        arguments=["--settings", json.dumps(settings)],
        removed=sorted(name for name in os.environ if name.startswith(_CLAUDE_ELSEWHERE)),
        key_variable="ANTHROPIC_AUTH_TOKEN",
    )


def _codex(server: Server, budget: Budget) -> Setup:
    provider = {"name": "turnrail", "base_url": f"{server.url}/v1", "wire_api": "responses"}
    if server.has_key:
        provider["env_key"] = KEY_VARIABLE
    settings = {
        "model_provider": _PROVIDER,
        **{f"model_providers.{_PROVIDER}.{name}": value for name, value in provider.items()},
        "model": server.model,
        "review_model": server.model,
        "model_context_window": server.context,
        "model_auto_compact_token_limit": budget.threshold,
        "tool_output_token_limit": min(budget.tool_output, 10_000),
    }
    # The values are TOML, which reads JSON's strings but for its pairs of surrogates.
    flags = [f"--config={name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()]
    return Setup(variables={}, arguments=flags)


_OPENCODE_ROLES = ("build", "plan", "general", "explore", "title", "summary", "compaction")


def _opencode(server: Server, budget: Budget) -> Setup:
    if "{env:" in server.model or "{file:" in server.model:
        raise CommandError(f"opencode would expand the name {server.model}; change --served-model-name.")
    model = f"{_PROVIDER}/{server.model}"
    # It compacts at `input` less `reserved`.
    limit = {"context": server.context, "input": server.context, "output": budget.reply}
    # Unless it is told that the model sees, it replaces each image with a line of text.
    sight = {"attachment": True, "modalities": {"input": ["text", "image"], "output": ["text"]}}
    provider = {
        "name": "turnrail",
        "npm": "@ai-sdk/openai-compatible",
        "env": [KEY_VARIABLE],
        "options": {"baseURL": f"{server.url}/v1"},
        "models": {server.model: {"limit": limit, **(sight if server.has_images else {})}},
    }
    settings = {
        "provider": {_PROVIDER: provider},
        "enabled_providers": [_PROVIDER],
        "model": model,
        "small_model": model,
        "agent": {role: {"model": model} for role in _OPENCODE_ROLES},
        "compaction": {"reserved": server.context - budget.threshold},
        "tool_output": {"max_bytes": min(budget.tool_output * BYTES_PER_TOKEN, 51_200)},
    }
    return Setup(variables={VARIABLE: config_with(settings)})


AGENTS = {
    "claude": Agent("Claude Code", "@anthropic-ai/claude-code", 32_000, _claude),
    "codex": Agent("Codex", "@openai/codex", 24_000, _codex),
    "opencode": Agent("opencode", "opencode-ai", 20_000, _opencode),
}
