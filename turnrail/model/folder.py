"""The files that describe a model, from a folder or from the hub. Weights are not read here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from tqdm.auto import tqdm

from turnrail.files import read_object, read_text
from turnrail.model.source import UNSTATED_CONTEXT, ModelUnusable

DESCRIPTION_FILE = "chat_format.json"
_TEMPLATE_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
DESCRIBING_FILES = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "tiktoken.model",
    *_TEMPLATE_FILES.values(),
    "chat_template.json",
    "chat.json",
    *_PROCESSOR_FILES,
    DESCRIPTION_FILE,
]
_CONTEXT_KEYS = ("max_position_embeddings", "model_max_length", "max_sequence_length", "n_positions")
_SAMPLING_KEYS = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "repetition_penalty")


@dataclass(frozen=True)
class Folder:
    """A `ModelSource`."""

    without_template: ClassVar[str] = "add a chat.json to its folder"

    path: Path
    config: Mapping[str, Any]
    generation_config: Mapping[str, Any]
    tokenizer_config: Mapping[str, Any]
    template: str
    tool_template: str = ""
    template_given: bool = False

    @classmethod
    def read(cls, path: Path) -> "Folder":
        if not (path / "config.json").is_file():
            if gguf := min(path.glob("*.gguf"), default=None):
                raise ModelUnusable(f"{path} has no config.json; give one of its GGUF files, such as {gguf}.")
            raise ModelUnusable(f"{path} has no config.json; give the folder that holds the model's files.")
        tokenizer_config = _settings(path / "special_tokens_map.json")
        tokenizer_config |= _settings(path / "tokenizer_config.json")
        templates = _templates(path, tokenizer_config)
        return cls(
            path,
            _settings(path / "config.json"),
            _settings(path / "generation_config.json"),
            tokenizer_config,
            templates.get("default") or templates.get("tool_use", ""),
            templates.get("tool_use", ""),
        )

    def with_template(self, template: str) -> "Folder":
        return replace(self, template=template, tool_template="", template_given=True)

    def find(self, name: str) -> Path | None:
        return self.path / name if (self.path / name).exists() else None

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type", ""))

    def setting(self, key: str) -> Any:
        """A value from the config. A model that also sees images keeps these under `text_config`."""
        inner = self.config.get("text_config")
        value = inner.get(key) if isinstance(inner, dict) else None
        return self.config.get(key) if value is None else value

    @property
    def context_length(self) -> int:
        stated = [*map(self.setting, _CONTEXT_KEYS), self.tokenizer_config.get("model_max_length")]
        # transformers writes 1e30 for "no limit".
        return next((n for n in stated if isinstance(n, int) and 0 < n < 2**31), UNSTATED_CONTEXT)

    @property
    def end_ids(self) -> list[int]:
        ids: list[Any] = []
        for stated in (self.generation_config.get("eos_token_id"), self.setting("eos_token_id")):
            ids += stated if isinstance(stated, list) else [stated]
        return [token for token in ids if isinstance(token, int)]

    @property
    def sampling(self) -> dict[str, float]:
        stated = {key: self.generation_config.get(key) for key in _SAMPLING_KEYS}
        values = {key: value for key, value in stated.items() if isinstance(value, int | float)}
        return values | {"temperature": 0.0} if self.generation_config.get("do_sample") is False else values

    @property
    def named_tokens(self) -> dict[str, str]:
        spellings = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in self.tokenizer_config.items()
            if name.endswith("_token")
        }
        return {name: spelling for name, spelling in spellings.items() if isinstance(spelling, str)}


class _NoBar(tqdm):  # type: ignore[type-arg]
    """These files are small, and the hub would draw a bar into the log even when it fetches nothing."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = True
        super().__init__(*arguments, **options)


def download(hub_name: str) -> Path:
    """Fetch the describing files, or find them in the cache when the hub is out of reach."""
    from huggingface_hub import snapshot_download  # Slow to import, and a folder does not need it.

    try:
        return Path(snapshot_download(hub_name, allow_patterns=DESCRIBING_FILES, tqdm_class=_NoBar))
    except Exception as error:  # The hub client's transport has exceptions of its own.
        raise hub_failure(hub_name, error) from None


def hub_failure(hub_name: str, error: Exception) -> ModelUnusable:
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        cause = "is neither a folder nor a hub name; check the path, or give a name such as owner/model"
    elif isinstance(error, errors.GatedRepoError):
        cause = "is gated; accept its licence on the hub and set HF_TOKEN"
    elif isinstance(error, errors.RepositoryNotFoundError):
        cause = (
            "is not a folder and was not found on the hub; check the name, or set HF_TOKEN if it is private"
        )
    else:
        cause = (
            f"is not a folder and could not be fetched from the hub ({type(error).__name__}); "
            "check the name and the connection, or give a local folder"
        )
    return ModelUnusable(f"Model '{hub_name}' {cause}.")


def processor_settings(folder: Path) -> dict[str, Any]:
    return {key: value for name in _PROCESSOR_FILES for key, value in _settings(folder / name).items()}


def _settings(path: Path) -> dict[str, Any]:
    return read_object(path, ModelUnusable) if path.exists() else {}


def _templates(path: Path, tokenizer_config: Mapping[str, Any]) -> dict[str, str]:
    """The templates by name. As in transformers, a `chat_template.jinja` hides all that the settings list."""
    files = {name: path / file for name, file in _TEMPLATE_FILES.items()}
    saved = {name: read_text(file, ModelUnusable) for name, file in files.items() if file.exists()}
    if "default" in saved:
        return saved
    stated = tokenizer_config.get("chat_template")
    stated = stated or _settings(path / "chat_template.json").get("chat_template")
    if isinstance(stated, list):
        stated = {
            str(entry.get("name")): entry.get("template") for entry in stated if isinstance(entry, dict)
        }
    named = stated if isinstance(stated, dict) else {"default": stated}
    return {name: text for name, text in named.items() if isinstance(text, str)} | saved
