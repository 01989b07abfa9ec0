"""`turnrail serve`: take the port, say "not ready" on it while the model loads, then serve."""

import logging
import socket
import tempfile
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path

from turnrail.cli import process
from turnrail.cli.listener import listen, not_ready, url_of
from turnrail.cli.options import DEFAULT_MODEL, ServeOptions
from turnrail.cli.shared_store import open_store
from turnrail.cli.terminal import CommandError, say, styled, warn
from turnrail.cli.workers import supervise
from turnrail.protocols.responses.store import ResponseStore

log = logging.getLogger(__name__)


def run(options: ServeOptions) -> None:
    process.set_up(options.log_level)
    with listen(options.host, options.port) as listener:
        if options.record:
            _make_record_folder(options.record)
        store = open_store(options.settings)
        for caution in cautions(options, listener.getsockname()[0]):
            warn(caution)
        log.info("Listening on %s. Loading %s", url_of(listener), options.model.model or DEFAULT_MODEL)
        if options.workers > 1:
            supervise(options, listener, store)
        else:
            _serve_alone(options, listener, store)


def _serve_alone(options: ServeOptions, listener: socket.socket, store: ResponseStore) -> None:
    with ExitStack() as stack:
        with not_ready(listener, options.settings):
            # It brings in torch, which takes seconds that the port should not spend silent.
            from turnrail.cli.frontend import started

            frontend = stack.enter_context(started(options, listener, store))
        say(styled(frontend.greeting))
        frontend.serve()


def cautions(options: ServeOptions, address: str) -> list[str]:
    found = []
    if not ip_address(address).is_loopback and not options.settings.api_key:
        found.append(
            f"Anyone who can reach {address} can use this server; set --api-key or TURNRAIL_API_KEY."
        )
    if options.record:
        found.append(f"Every turn is written to {options.record}, with the user's text.")
    return found


def _make_record_folder(folder: Path) -> None:
    """Find out at the start, and not at the first request, whether recordings can be written there."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        problem = f"Recordings cannot be written to {folder} ({error.strerror})"
        raise CommandError(f"{problem}; choose another folder for --record.") from None
