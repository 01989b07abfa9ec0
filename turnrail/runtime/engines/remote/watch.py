"""Whether the engine can be used, from its loading to its death and its return."""

import asyncio
import logging
from contextlib import suppress

import aiohttp

from turnrail.chat import EngineFault
from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.remote.api import Profile
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Busy, Rejected, Transient, Unavailable
from turnrail.runtime.engines.remote.probe import Probe

logger = logging.getLogger(__name__)


class Watch:
    """An engine that went away is probed afresh, since what returns may be another model or have other flags.

    One failed job takes nothing out of service: behind a router, the other replicas may be well.
    """

    def __init__(self, client: Client, probe: Probe, health_path: str) -> None:
        self._client = client
        self._probe = probe
        self._health_path = health_path
        self._problem: EngineFault | EngineUnusable | None = None
        self._probe_wanted = False
        self._checking: asyncio.Task[None] | None = None
        self._heartbeat: asyncio.Task[None] | None = None
        self.profile: Profile | None = None
        """From the last probe that passed."""
        self.ready = False

    async def start(self) -> None:
        while not self.ready:
            await asyncio.shield(self._start_check())
            if isinstance(self._problem, EngineUnusable):
                raise self._problem
            if not self.ready:
                await asyncio.sleep(self._client.timeouts.heartbeat)
        self._heartbeat = self._heartbeat or asyncio.create_task(self._check_regularly())

    async def close(self) -> None:
        tasks = [task for task in (self._heartbeat, self._checking) if task]
        self._heartbeat, self.ready = None, False
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def ready_profile(self) -> Profile:
        """The profile of an engine that is ready. One that was away is checked again first."""
        if not self.ready and self._heartbeat:
            await asyncio.wait([self._start_check()], timeout=self._client.timeouts.answer)
        if self.ready and self.profile:
            return self.profile
        if isinstance(self._problem, EngineUnusable):
            raise Unavailable("it failed its checks, and the server's log says how to fix it")
        raise Unavailable("it is down or still loading")

    def request_probe(self) -> None:
        """Probe again, after a job went wrong in a way that a changed engine would explain."""
        if self._heartbeat:
            self._probe_wanted = True
            self._start_check()

    async def _check_regularly(self) -> None:
        while True:
            await asyncio.sleep(self._client.timeouts.heartbeat)
            await asyncio.wait([self._start_check()])

    def _start_check(self) -> asyncio.Task[None]:
        """Callers who ask while a check is running share that check."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        return self._checking

    async def _check(self) -> None:
        try:
            await self._check_health()
            if not self.ready:
                self._probe_wanted = False
                self.profile = await self._probe.run()
                logger.info("The engine at %s is ready", self._client.url)
            elif self._probe_wanted:
                await self._probe_again()
        except (EngineFault, EngineUnusable) as problem:
            if str(problem) != str(self._problem):
                self._report(problem)
            self._problem, self.ready = problem, False
        else:
            self._problem, self.ready = None, True

    async def _probe_again(self) -> None:
        self._probe_wanted = False
        try:
            self.profile = await self._probe.run()
        except Transient:
            # A healthy engine with a full queue turns the probe away too. That must not shut everyone out.
            self._probe_wanted = True

    async def _check_health(self) -> None:
        # A router may lack the route, and a wrong key or address is for the probe to explain.
        try:
            with suppress(Busy, Rejected):
                await self._client.ask(self._health_path)
        except Unavailable as fault:
            if isinstance(fault.__cause__, aiohttp.ClientSSLError):
                problem = f"TLS fails with {self._client.url} ({fault.__cause__})"
                raise EngineUnusable(f"{problem}: check --engine-url and SSL_CERT_FILE.") from fault
            raise

    def _report(self, problem: EngineFault | EngineUnusable) -> None:
        if isinstance(problem, EngineFault):
            cause = f" ({problem.__cause__})" if problem.__cause__ else ""
            logger.warning("Waiting for %s. %s%s", self._client.url, problem, cause)
        elif self._heartbeat:  # Before the heartbeat begins, `start` raises the problem instead.
            logger.error("%s", problem)
