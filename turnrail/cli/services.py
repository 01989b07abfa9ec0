"""From options to a preparer, or to a service with its engine."""

from functools import lru_cache
from typing import Any

from turnrail.chat import Caps
from turnrail.cli.options import DEFAULT_MODEL, EngineOptions, ModelOptions
from turnrail.cli.terminal import CommandError
from turnrail.model.loading import Model, load_model
from turnrail.model.source import ModelUnusable
from turnrail.runtime.engines.base import Engine, EngineUnusable
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.prepare import Preparer
from turnrail.runtime.service import Service

_load = lru_cache(maxsize=4)(load_model)


def open_preparer(options: ModelOptions) -> Preparer:
    return Preparer(_model(options), **_preparer_options(options))


def open_service(options: ModelOptions, engine: EngineOptions, name: str | None) -> Service:
    """A service that is not yet started."""
    model = _model(options)
    try:
        return Service(
            model,
            _engine(engine, model, options.image_limits.count > 0),
            name=name,
            **_preparer_options(options),
        )
    except (ModelUnusable, EngineUnusable) as error:
        raise CommandError(str(error)) from None


def _preparer_options(options: ModelOptions) -> dict[str, Any]:
    return {
        "context_length": options.context_length,
        "caps": Caps(**options.caps),
        "image_limits": options.image_limits,
        "continue_assistant": options.continue_assistant,
        "exact_max_tokens": options.exact_max_tokens,
    }


def _model(options: ModelOptions) -> Model:
    try:
        name = DEFAULT_MODEL if options.model is None else options.model
        return _load(name, options.format, options.template)
    except ModelUnusable as error:
        raise CommandError(str(error)) from None


def _engine(options: EngineOptions, model: Model, images: bool) -> Engine:
    match options.engine:
        case "noise":
            return NoiseEngine(model.vocabulary)
        case "embedded":
            from turnrail.runtime.engines.embedded.engine import EmbeddedEngine

            return EmbeddedEngine(
                model,
                device=options.device,
                weights=options.weights,
                trust_remote_code=options.trust_remote_code,
                max_batch=options.max_batch,
                cache_bytes=options.cache_bytes,
                drafts=not options.no_drafts,
                images=images,
            )
        case kind:
            from turnrail.runtime.engines.remote.client import Timeouts
            from turnrail.runtime.engines.remote.engine import RemoteEngine

            timeouts = Timeouts(
                first_token=options.first_token_seconds, next_token=options.next_token_seconds
            )
            url = options.engine_url or ""
            return RemoteEngine(
                kind, url, model, api_key=options.engine_key, timeouts=timeouts, images=images
            )
