"""What the body models of every protocol share. A field's path is written `messages.0.content`."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import CoreSchema, ErrorDetails

from turnrail.chat import Refusal
from turnrail.protocols.constraints import Advice, Kind

MAX_STOP_STRINGS = 64

_CACHE_HINTS = frozenset({"prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"})
OPENAI_HINTS = _CACHE_HINTS | {"safety_identifier", "service_tier", "user"}
"""Fields about caching, billing and routing at OpenAI. No reply depends on them."""


def _limit_or_none(value: Any, validate_count: ValidatorFunctionWrapHandler) -> Any:
    """As on llama-server and Ollama, -1 stands for no limit."""
    return None if value == -1 and isinstance(value, int) else validate_count(value)


MaxTokens = Annotated[int, Field(ge=1, lt=2**31), WrapValidator(_limit_or_none)]
ModelName = Annotated[str, Field(max_length=1024)]
"""Bounded, since every chunk of a stream repeats it."""
TokenId = Annotated[int, Field(ge=0, lt=2**31)]
TopLogprobs = Annotated[int, Field(ge=0, le=20)]
Penalty = Annotated[float, Field(ge=-2, le=2)]
Share = Annotated[float, Field(ge=0, le=1)]


def _stop_at_first_fault(schema: object) -> None:
    """Left alone, pydantic builds an error for each of a million bad items, and holds the interpreter."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            _stop_at_first_fault(part)


class BodyModel(BaseModel):
    """An object in a request. No value is coerced, and `BodyReader` accounts for the undeclared fields."""

    model_config = ConfigDict(strict=True, extra="ignore")

    HARMLESS: ClassVar[frozenset[str]] = frozenset()
    """Fields on which no reply depends, which get no warning."""
    REFUSED: ClassVar[Mapping[str, str]] = {}
    """Fields that ask for a feature that this route lacks, each with what to do instead."""
    INSTEAD: ClassVar[Advice] = {}
    """The kinds of constraint that are refused here if they stand in a field that is not read."""
    LOOKALIKES: ClassVar[frozenset[str]] = frozenset()
    """Fields that hold a schema but constrain nothing that the model writes, so a warning is enough."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schema = handler(source)
        _stop_at_first_fault(handler.resolve_ref_schema(schema))
        return schema


class Past(BodyModel):
    """A piece of the history, which SDKs send back with the labels that they or a server put on it."""

    HARMLESS = frozenset(
        {
            "annotations",
            "cache_control",
            "caller",
            "citations",
            "id",
            "index",
            "logprobs",
            "parsed",
            "parsed_arguments",
            "parsed_output",
            "phase",
            "prompt_cache_breakpoint",
            "status",
            "type",
        }
    )


class PastTurn(Past):
    INSTEAD = dict.fromkeys((Kind.ANSWER, Kind.TOOLS), "state it on the request, not on a message")


class _Typed(BodyModel):
    type: str


def _checked_salt(salt: str) -> str:
    """The rule is vLLM's, so that a salt that is accepted here can be passed on."""
    if not 0 < len(salt) <= 128 or not set(salt).isdisjoint("@/\\\0"):
        raise ValueError("a salt has 1 to 128 characters, none of which is '@', '/', '\\' or NUL")
    return salt


class SampledBody(BodyModel):
    """The fields that mean the same on every route."""

    INSTEAD: ClassVar[Advice] = {
        Kind.TOKENS: "ban or favour tokens with `logit_bias`",
        Kind.RUN_ON: "send `min_tokens` or `ignore_eos`",
    }

    cache_salt: Annotated[str, AfterValidator(_checked_salt)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Share | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] | None = None
    min_p: Share | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    repetition_penalty: Annotated[float, Field(ge=0.01, le=10)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    logit_bias: dict[str, Annotated[float, Field(ge=-100, le=100)]] | None = None
    min_tokens: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    ignore_eos: bool | None = None

    def sampling(self, logprobs: int | None = None) -> dict[str, Any]:
        """The stated fields of `Sampling`."""
        stated = {name: getattr(self, name) for name in SampledBody.model_fields} | {"logprobs": logprobs}
        del stated["cache_salt"]
        if self.seed == -1:
            # As on vLLM and llama-server, this asks for a random seed.
            stated["seed"] = None
        if self.top_k == -1:
            stated["top_k"] = 0
        if self.top_p == 0:
            # The smallest nucleus is the likeliest token alone, and engines refuse a zero.
            stated |= {"top_p": None, "top_k": 1}
        stated["logit_bias"] = {_token_id(key): bias for key, bias in (self.logit_bias or {}).items()} or None
        return {name: value for name, value in stated.items() if value is not None}


T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], value: Any, param: str = "") -> Model:
    """Read `value`, which stands at `param` in the request, or raise a `Refusal` that names the bad field."""
    try:
        # Not `model_validate`, whose handling of options takes as long as validating a small model.
        stated: Model = model.__pydantic_validator__.validate_python(value)
        return stated
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False, include_context=False)
        # Of the branches of a union, the one that got furthest is the one that the caller meant.
        path, fault = max(((_path(value, fault), fault) for fault in faults), key=_specificity)
        where = ".".join([param, *path] if param else path)
        code = "missing_required_parameter" if fault["type"] == "missing" else "invalid_value"
        raise invalid(where, _wording(fault), code=code) from None


def type_of(value: dict[str, Any], param: str, default: str | None = None) -> str:
    """The `type` that says which model reads the rest of `value`. With a `default` it may be left out."""
    kind = value.get("type")
    if default and kind in (None, ""):
        return default
    return kind if isinstance(kind, str) else validate(_Typed, value, param).type


def needed(value: T | None, param: str) -> T:
    """A field that its siblings make mandatory."""
    if value is None:
        raise invalid(param, "Field required", code="missing_required_parameter")
    return value


def refuse_beside(stated: BodyModel, kind: str, names: Sequence[str], param: str) -> None:
    """Refuse the fields of `stated` that belong to another `type` than its own, and would be dropped."""
    for name in names:
        if name != kind and getattr(stated, name) is not None:
            field = type(stated).model_fields[name].alias or name
            problem = f"not read beside type {kind!r}; change the type or leave it out"
            raise invalid(f"{param}.{field}", problem)


def invalid(param: str, problem: str, *, code: str = "invalid_value") -> Refusal:
    return Refusal(f"{param}: {problem}", param, code=code)


def unsupported(param: str, problem: str) -> Refusal:
    return invalid(param, problem, code="unsupported_field")


def unknown_token(param: str, token: int, vocabulary_size: int) -> Refusal:
    return invalid(param, f"the vocabulary has {vocabulary_size} tokens, so {token} is none")


def check_token_ids(ids: Sequence[int], param: str, vocabulary_size: int) -> None:
    for at, token in enumerate(ids):
        if token >= vocabulary_size:
            raise unknown_token(f"{param}.{at}", token, vocabulary_size)


def stop_strings(stop: str | Sequence[str] | None, param: str) -> tuple[str, ...]:
    strings = (stop,) if isinstance(stop, str) else tuple(stop or ())
    if len(strings) > MAX_STOP_STRINGS:
        raise invalid(param, f"at most {MAX_STOP_STRINGS} stop strings are allowed")
    if not all(0 < len(string) <= 1024 for string in strings):
        raise invalid(param, "a stop string must have 1 to 1024 characters")
    return strings


def _token_id(key: str) -> int:
    if not (key.isascii() and key.isdigit() and len(key) < 10):
        raise invalid("logit_bias", f"{key[:32]!r} is not a token id")
    return int(key)


def _path(value: Any, fault: ErrorDetails) -> list[str]:
    """The fault's location without the labels that pydantic gives to the branches of a union."""
    path = []
    for position, step in enumerate(fault["loc"], 1):
        is_item = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if is_item or (isinstance(value, dict) and step in value):
            value = value[step]
            path.append(str(step))
        elif fault["type"] == "missing" and position == len(fault["loc"]):
            path.append(str(step))
    return path


def _specificity(located: tuple[list[str], ErrorDetails]) -> tuple[int, bool]:
    """A deeper fault says more. At equal depth, a bad value says more than a wrong type."""
    path, fault = located
    return len(path), not fault["type"].endswith("_type")


def _wording(fault: ErrorDetails) -> str:
    if fault["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return "Input should be an object"
    return fault["msg"].removeprefix("Value error, ")
