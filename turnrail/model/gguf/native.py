"""llama.cpp's C library, through llama-cpp-python. Importing this module fails if that is not installed."""

import ctypes
import logging
import os
import re
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from turnrail.model.source import ModelUnusable

try:
    import llama_cpp as llama
    from llama_cpp._ctypes_extensions import load_shared_library
except (ImportError, OSError, RuntimeError) as error:
    absent = isinstance(error, ModuleNotFoundError) and error.name == "llama_cpp"
    raise ModelUnusable(
        f"GGUF models need llama-cpp-python, which {'is not installed' if absent else f'fails ({error})'}; "
        "run `pip install 'turnrail[gguf]'`, or start the model with `make serve`."
    ) from None

__all__ = ["LlamaFailed", "ggml_function", "llama", "load_weights", "succeeded"]

_ERROR_LEVEL = 4
_CALLER = re.compile(r"^(\w+: |error loading model( \w+)?: )+")

logger = logging.getLogger(__name__)
_errors: deque[str] = deque(maxlen=16)


class LlamaFailed(Exception):
    """A call failed. The message is llama.cpp's reason."""


def ggml_function(library: str, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A function of llama.cpp's tensor library, which the binding ships but does not declare."""
    function = load_shared_library(library, llama.llama_cpp._base_path)[name]
    function.restype, function.argtypes = result, parameters
    declared: Callable[..., Any] = function
    return declared


def succeeded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that returns nothing or zero when it fails, and says why only in the log."""
    _errors.clear()
    if result := function(*arguments):
        return result
    # The first error is the cause. Each caller above it adds one more.
    raise LlamaFailed(_CALLER.sub("", _errors[0]) if _errors else "llama.cpp gives no reason")


def load_weights(path: Path, **settings: Any) -> Any:
    """A `llama_model`. `settings` are fields of `llama_model_params`."""
    parameters = llama.llama_model_default_params()
    for name, value in settings.items():
        setattr(parameters, name, value)
    return succeeded(llama.llama_model_load_from_file, os.fsencode(path), parameters)


def _log(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if line := text.decode(errors="replace").strip(" .\n"):
        logger.debug("llama.cpp: %s", line)
        if level == _ERROR_LEVEL:
            _errors.append(" ".join(line.split()))


_LOG_CALLBACK = llama.llama_log_callback(_log)
llama.llama_log_set(_LOG_CALLBACK, None)
llama.llama_backend_init()
