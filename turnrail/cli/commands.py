"""The commands. What takes seconds to import is imported only once one of them runs."""

from pathlib import Path
from typing import Any

import click

from turnrail.cli import flags
from turnrail.cli.launch.agents import AGENTS

_FILE = click.Path(allow_dash=True, path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="turnrail")
def main() -> None:
    """A chat server whose tool calls and JSON answers are right by construction.

    Every flag is also read from the environment: --engine-url from TURNRAIL_ENGINE_URL, and so on.
    """


@main.command(params=[*flags.MODEL, *flags.SERVER, *flags.ENGINE, *flags.LIMITS, *flags.CAPS])
@click.pass_context
def serve(context: click.Context, /, **values: Any) -> None:
    """Serve a model over the OpenAI and Anthropic protocols."""
    from turnrail.cli.serve import run

    run(flags.serve_options(context, values))


@main.command(params=[*flags.BATCH, *flags.MODEL, *flags.ENGINE, *flags.CAPS])
@click.argument("input", metavar="IN.jsonl", type=_FILE)
@click.pass_context
def batch(context: click.Context, /, **values: Any) -> None:
    """Answer a file of requests, with no server.

    Each line is an entry of OpenAI's batch format, or a bare request body. Run the same command again to
    resume. The exit status is 1 if a line failed, and 3 if some lines are still to do.
    """
    from turnrail.cli.batch import run

    raise SystemExit(run(flags.batch_options(context, values)))


class _Launch(click.Command):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        """Our flags may stand on either side of the agent's name. The first other word ends them."""
        words = {flag.opts[0]: 1 if flag.is_flag else 2 for flag in flags.LAUNCH}
        ours: list[str] = []
        agent: list[str] = []
        while args:
            name, has_value, _ = args[0].partition("=")
            if name in words and len(args) >= (count := 1 if has_value else words[name]):
                ours, args = ours + args[:count], args[count:]
            elif args[0] in AGENTS and not agent:
                agent, args = args[:1], args[1:]
            else:
                break
        return super().parse_args(context, [*ours, *agent, *(args[1:] if args[:1] == ["--"] else args)])


@main.command(cls=_Launch, params=[*flags.LAUNCH], context_settings={"allow_interspersed_args": False})
@click.argument("agent", type=click.Choice(list(AGENTS)))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def launch(agent: str, arguments: tuple[str, ...], url: str, api_key: str | None, **values: Any) -> None:
    """Start a coding agent on a running server's model.

    All that follows its name and these flags goes to the agent, as does all after --. No file is changed.
    """
    from turnrail.cli.launch.start import run

    run(agent, arguments, url, api_key, only_print=values["print"])


@main.command(params=[*flags.MODEL, flags.JSON, *flags.CAPS])
@click.argument("file", metavar="REQUEST.json", type=_FILE)
def grammar(file: Path, json: bool, **values: Any) -> None:
    """Show the grammar that a chat request gets.

    The file holds a chat body or a recording, and - reads standard input. No weights are loaded.
    """
    from turnrail.cli.grammar import run

    run(file, flags.model_options(values), as_json=json)


@main.command(params=[*flags.MODEL, *flags.CAPS])
@click.argument("files", metavar="FILE...", type=_FILE, nargs=-1, required=True)
def replay(files: tuple[Path, ...], **values: Any) -> None:
    """Run recorded tokens through the grammar and the parser.

    Each file is a recording, or holds just {"request": ..., "token_ids": ...}. A recording brings its own
    model and settings, which flags override. No weights are loaded. The exit status is 1 on a rejection.
    """
    from turnrail.cli.replay import run

    raise SystemExit(run(files, flags.model_options(values)))


@main.command(params=[*flags.MODEL, flags.WRITE_FORMAT])
def check(write_format: Path | None, **values: Any) -> None:
    """Show a model's chat format, its proof, and what it can serve.

    No weights are loaded. The exit status is 1 if the model has no usable chat format.
    """
    from turnrail.cli.check import run

    raise SystemExit(run(flags.model_options(values), write_format))
