"""Constrain your own transformers decoding loop with turnrail.

python examples/transformers_loop.py [MODEL]
"""

import sys

import torch
from transformers import AutoModelForCausalLM

import turnrail

REQUEST = {
    "messages": [{"role": "user", "content": "What is the weather in Lisbon, in celsius?"}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "get_weather",
                "description": "The current weather in a city",
                "parameters": {
                    "type": "object",
                    "properties": {
                        "city": {"type": "string", "maxLength": 40},
                        "unit": {"enum": ["celsius", "fahrenheit"]},
                    },
                    "required": ["city", "unit"],
                },
            },
        }
    ],
    "tool_choice": {"type": "function", "function": {"name": "get_weather"}},
    "max_tokens": 256,
}


@torch.inference_mode()
def generate(model, turn: turnrail.Turn) -> turnrail.Reply:
    mask, parser = turn.mask(), turn.parser()
    new_ids, cache = turn.prompt_ids, None
    for _ in range(turn.max_tokens):
        output = model(torch.tensor([new_ids], device=model.device), cache=cache, use_cache=True)
        allowed = torch.from_numpy(mask.allowed()).to(model.device)
        token = int(output.logits[0, -1].masked_fill(~allowed, -torch.inf).argmax())
        mask.accept(token)
        parser.feed([token])  # It returns deltas, if you want to stream.
        if parser.done:
            break
        new_ids, cache = [token], output.cache
    return parser.finish()


def main(name: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    turn = turnrail.load_format(name).prepare(REQUEST)
    reply = generate(AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), turn)
    print(reply.finish_reason)
    for call in reply.tool_calls:
        print(call.name, call.arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
