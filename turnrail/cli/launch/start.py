"""Starting an agent in place of this process, or showing the command that would."""

import os
import shlex
import shutil
import signal
from collections.abc import Sequence
from typing import NoReturn
from urllib.parse import urlsplit

from turnrail.cli.launch.agents import AGENTS, KEY_VARIABLE, Agent, Setup
from turnrail.cli.launch.budget import Budget
from turnrail.cli.launch.server import Server, find_server, is_loopback
from turnrail.cli.terminal import CommandError, say


def run(name: str, arguments: Sequence[str], url: str, key: str | None, *, only_print: bool) -> None:
    agent = AGENTS[name]
    if not (only_print or shutil.which(name)):
        raise CommandError(f"`{name}` is not on the PATH; install it with `npm install -g {agent.package}`.")
    server = find_server(url, key)
    _check_model(agent, server)
    setup = agent.setup(server, Budget(server.context))
    command = [name, *setup.arguments, *arguments]
    variables = {**setup.variables, **_without_proxy(server.url)}
    if only_print:
        say(_shell_command(setup, variables, command, has_key=bool(key)))
    else:
        kept = {variable: value for variable, value in os.environ.items() if variable not in setup.removed}
        _become(command, kept | variables | ({setup.key_variable: key} if key else {}))


def _check_model(agent: Agent, server: Server) -> None:
    if not server.has_tools:
        raise CommandError(
            f"{agent.title} needs tool calls, which the server cannot make with {server.model}; "
            "serve another model, or see why with `turnrail check`."
        )
    if server.context < agent.least_context:
        raise CommandError(
            f"{agent.title} needs a context of at least {agent.least_context} tokens, and the server has "
            f"{server.context}; raise its --context-length, or serve a model with a longer one."
        )


def _without_proxy(url: str) -> dict[str, str]:
    """A proxy would get the whole conversation, and then look for the server on its own machine."""
    if not is_loopback(url):
        return {}
    names = ("no_proxy", "NO_PROXY")
    hosts = [host.strip() for name in names for host in os.environ.get(name, "").split(",")]
    hosts = [*filter(None, hosts), str(urlsplit(url).hostname)]
    # Most programs read * as every host only where it stands alone.
    return dict.fromkeys(names, "*" if "*" in hosts else ",".join(dict.fromkeys(hosts)))


def _shell_command(setup: Setup, variables: dict[str, str], command: list[str], *, has_key: bool) -> str:
    """One command for a POSIX shell. It names the key's variable in place of the key."""
    lines = [f"unset {shlex.join(setup.removed)}"] if setup.removed else []
    if has_key:
        lines.append(f'export {setup.key_variable}="${{{KEY_VARIABLE}:?}}"')
    lines += [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines.append(shlex.join(command))
    # The parentheses keep the settings out of the shell that they are pasted into.
    return "\n".join(["(", *(f"  {line}" for line in lines), ")"])


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """The agent takes over this process, and so its terminal, its signals and its exit status."""
    # Python ignores these, and the agent and all that it runs would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise CommandError(f"Cannot start `{command[0]}`: {error.strerror}; install it again.") from None
