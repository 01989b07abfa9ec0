"""From a GGUF file to a model's settings and vocabulary."""

import tempfile
from pathlib import Path

from turnrail.model.gguf.apart import call_apart
from turnrail.model.gguf.hub import HubFiles
from turnrail.model.gguf.native import llama
from turnrail.model.gguf.settings import GgufSettings
from turnrail.model.gguf.survey import Unfit, survey
from turnrail.model.gguf.tokenizer import Tokenizer
from turnrail.model.source import ModelUnusable
from turnrail.vocabulary import Vocabulary

_UNKNOWN_TO_LLAMA = ("unknown model architecture", "unknown pre-tokenizer", "unknown tokenizer", "ggml type")


def read_gguf(name: str, files: Path | HubFiles) -> tuple[GgufSettings, Vocabulary]:
    if isinstance(files, HubFiles):
        files = files.cached() or files
    try:
        with tempfile.TemporaryDirectory(prefix="turnrail-") as scratch:
            tokenizer_path = Path(scratch) / "tokenizer.gguf"
            found = call_apart(survey, files, tokenizer_path)
            tokenizer = Tokenizer(tokenizer_path)
    except Unfit as problem:
        raise ModelUnusable(f"{name} {problem}.") from None
    except ModelUnusable:
        raise
    except OSError as error:
        raise ModelUnusable(f"{name} cannot be opened ({error}).") from None
    except Exception as error:  # llama.cpp refused or crashed, or let through a value that makes no sense.
        raise ModelUnusable(unreadable(name, str(error))) from error
    vocabulary = Vocabulary(
        found.tokens, found.controls, tokenizer.encode, found.spacing, framing=found.framing
    )
    return found.settings, vocabulary


def unreadable(name: str, reason: str) -> str:
    """The sentence for a file that llama.cpp refuses, with its reason."""
    if any(phrase in reason for phrase in _UNKNOWN_TO_LLAMA):
        return (
            f"{name} is not supported by llama-cpp-python {llama.__version__} ({reason}); "
            "choose another file, or a later turnrail."
        )
    if "invalid split file name" in reason or "must be loaded with the first split" in reason:
        return f"{name} is one part of a split model; restore the names, which end like -00001-of-00003.gguf."
    if "not within the file bounds" in reason:
        return f"{name} is cut short, or one of its parts is; finish its download."
    return f"{name} is damaged or cut short ({reason}); download it again."
