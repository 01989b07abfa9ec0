"""Finding out whether an engine reads an image, and leaves the ids around it alone.

The engine's count of the prompt shows both. It equals ours only if the engine has found the image's size in
the file. And the question spells a stop token in ordinary tokens, so an engine that decodes
the ids and encodes them again counts otherwise. Such an engine would let any caller write control tokens.
"""

import logging
from hashlib import sha256
from io import BytesIO

import PIL.Image

from turnrail.chat import EngineFault, Sampling
from turnrail.images.picture import Picture
from turnrail.model.loading import Model
from turnrail.model.vision import question_about
from turnrail.runtime.engines.base import Job
from turnrail.runtime.engines.remote.api import EngineApi, Profile
from turnrail.runtime.engines.remote.client import Client
from turnrail.runtime.engines.remote.faults import Busy, Truncated, Unavailable
from turnrail.runtime.engines.remote.relay import Follower, relay
from turnrail.runtime.workers import GENERATING

logger = logging.getLogger(__name__)

_SIZE = (448, 112)
"""A strip is cheap for a model that cuts images into tiles."""
_ATTEMPTS = 2
"""A stream may break off by chance. But that is also how SGLang fails when a processor cannot take ids."""


async def sees(client: Client, api: EngineApi, model: Model, profile: Profile) -> bool:
    job = await GENERATING.run(_job, model)
    if job is None:
        return False
    body = api.request(job, None, profile)
    for _ in range(_ATTEMPTS):
        problem = await _problem(client, api.generate_path, body, Follower(job, api, model.vocabulary))
        if problem is None:
            return True
    logger.warning("Images are refused with %s at %s: %s", api.title, client.url, problem)
    return False


async def _problem(client: Client, path: str, body: object, follower: Follower) -> str | None:
    try:
        async for _ in relay(client, path, body, follower):
            pass
    except (Busy, Unavailable):
        raise
    except Truncated as fault:
        return f"it drops the image, or rewrites the prompt around it ({fault})"
    except EngineFault as fault:
        return f"it fails on one ({fault})"
    return None if follower.prompt_confirmed else "it does not say how many tokens it read"


def _job(model: Model) -> Job | None:
    if not (model.chat and (layout := model.vision.layout)):
        return None
    file = BytesIO()
    PIL.Image.linear_gradient("L").resize(_SIZE).convert("RGB").save(file, "PNG")
    picture = Picture("probe", file.getvalue(), sha256(file.getvalue()).digest(), "image/png", *_SIZE)
    stop_ids = model.chat.syntax.stop_ids
    question = f"Is this {model.vocabulary.decode(stop_ids[:1])} a gradient?"
    prompt = question_about(picture, question, model.chat, layout)
    return Job(prompt.packed.tolist(), 1, stop_ids, Sampling(temperature=0), images=prompt.images)
