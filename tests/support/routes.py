"""The routes that generate, and a plain request for each."""

CHAT, TEXT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"
HI = [{"role": "user", "content": "Hi"}]
BODIES = {
    CHAT: {"messages": HI, "max_tokens": 400},
    TEXT: {"prompt": "Hi", "max_tokens": 400},
    RESPONSES: {"input": "Hi", "max_output_tokens": 400},
    MESSAGES: {"messages": HI, "max_tokens": 400},
}
