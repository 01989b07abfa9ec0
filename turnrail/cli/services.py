"""From options to a preparer, or to a service with its engine."""

from functools import lru_cache
from typing import Any

from turnrail.chat import Caps
from turnrail.cli.options import DEFAULT_MODEL, EngineOptions, ModelOptions
from turnrail.cli.terminal import CommandError
from turnrail.model.loading import Model, load_model
from turnrail.model.location import is_folder
from turnrail.model.source import ModelUnusable
from turnrail.runtime.engines.base import Engine, EngineUnusable
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.prepare import Preparer
from turnrail.runtime.service import Service

_MAX_BATCH, _MAX_BATCH_IN_BULK = 16, 64

_load = lru_cache(maxsize=4)(load_model)


def open_preparer(options: ModelOptions) -> Preparer:
    return Preparer(_model(options), **_preparer_options(options))


def open_service(
    options: ModelOptions, engine: EngineOptions, name: str | None, *, in_bulk: bool = False
) -> Service:
    """A service that is not yet started. `in_bulk` says that nobody waits for any one reply."""
    model = _model(options)
    try:
        return Service(
            model,
            _engine(engine, model, images=options.image_limits.count > 0, in_bulk=in_bulk),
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


def _engine(options: EngineOptions, model: Model, *, images: bool, in_bulk: bool) -> Engine:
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
                max_batch=options.max_batch or _max_batch(model, in_bulk),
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


def _max_batch(model: Model, in_bulk: bool) -> int:
    """A wider pass slows each reply and speeds up the whole.

    Not so in llama.cpp, whose sequences share one pool of keys: there 64 take nearly twice as long as 16.
    """
    return _MAX_BATCH_IN_BULK if in_bulk and is_folder(model.files) else _MAX_BATCH
