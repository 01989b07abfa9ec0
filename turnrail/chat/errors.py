"""Why a request gets no reply. Each protocol puts these in its own envelope."""


class ChatError(Exception):
    def __init__(self, message: str, *, status: int, code: str, param: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code
        self.param = param


class Refusal(ChatError):
    """The request cannot be honoured. Unless a remote engine refuses it, no engine was touched."""

    def __init__(
        self, message: str, param: str | None = None, *, code: str = "invalid_value", status: int = 400
    ) -> None:
        super().__init__(message, status=status, code=code, param=param)


class ImageRefused(Refusal):
    def __init__(self, model: str, image_param: str) -> None:
        super().__init__(
            f"Model '{model}' does not support image input", "messages", code="unsupported_field"
        )
        self.image_param = image_param


class PromptTooLong(Refusal):
    """Coding agents recover by matching these words, so they are fixed."""

    def __init__(
        self, model: str, prompt_tokens: int, budget: int | None, context_length: int, param: str = "messages"
    ) -> None:
        self.tokens = prompt_tokens + (budget or 0)
        self.context_length = context_length
        asked = f"prompt_tokens ({prompt_tokens})"
        if budget is not None:
            asked += f" + max_new_tokens ({budget}) = {self.tokens}"
        message = f"{asked} exceeds context_length ({context_length}) for model '{model}'"
        super().__init__(message, param, code="context_length_exceeded")


class InvalidOutput(ChatError):
    """The model's value broke its schema on every attempt."""

    def __init__(self, message: str, param: str | None = None) -> None:
        super().__init__(message, status=422, code="schema_enforcement_failed", param=param)


class GrammarTooSlow(ChatError):
    """Following the request's grammar has used up the generation's budget of processor time."""

    def __init__(self, param: str | None = None) -> None:
        message = (
            "The reply was ended because its grammar takes too long to follow. The usual cause is a grammar "
            "that can read the same text in many ways, such as `s: s s | ITEM`; write `s: ITEM+` instead"
        )
        super().__init__(message, status=422, code="grammar_too_slow", param=param)


class EngineFault(ChatError):
    """The engine failed, is out of reach, or did not obey the grammar."""

    rejected_token: int | None = None
    """The token that broke the grammar, if one did."""

    def __init__(self, message: str, *, status: int = 502, code: str = "engine_error") -> None:
        super().__init__(message, status=status, code=code)
