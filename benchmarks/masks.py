"""Our grammar beside xgrammar's built-in `kimi_k3` tag, both compiled lazily, on K3's real vocabulary."""

import random
import time
from statistics import mean, median

import numpy as np
import xgrammar

from benchmarks.workload import sentence, tools_and_calls
from tests.support.replies import WRITERS
from tests.support.requests import chat, service_for
from turnrail.grammar.matcher import tokenizer_info

ROUNDS = 9
TURNS = 20


class Ours:
    def __init__(self, service):
        self._service = service

    def start(self, tools):
        """From the request's body, so this also validates it and renders its prompt."""
        prepared = self._service.prepare(chat(tools=tools, max_tokens=4096))
        self._matcher, self._parser = self._service.compile(prepared).matcher(), prepared.parser()
        self._matcher.bitmask()

    def step(self, token):
        self._matcher.bitmask()
        assert self._matcher.accept(token)
        self._parser.feed((token,))


class BuiltIn:
    def __init__(self, syntax):
        info = tokenizer_info(syntax.vocabulary, syntax.stop_ids, shielded=False)
        self._compiler = xgrammar.GrammarCompiler(info, max_threads=1, enable_dynamic_compilation=True)
        self._mask = np.zeros((1, -(-len(syntax.vocabulary) // 32)), dtype=np.int32)

    def start(self, tools):
        tag = xgrammar.get_model_structural_tag("kimi_k3", tools)
        self._matcher = xgrammar.GrammarMatcher(self._compiler.compile_structural_tag(tag))
        self._matcher.fill_next_token_bitmask(self._mask)

    def step(self, token):
        self._matcher.fill_next_token_bitmask(self._mask)
        assert self._matcher.accept_token(token)


def seconds(action, *arguments):
    start = time.process_time()
    action(*arguments)
    return time.process_time() - start


def first_mask(ours, built_in):
    cold, peer, repeated = [], [], []
    for seed in range(ROUNDS):
        tools, _ = tools_and_calls(100, seed)
        cold.append(seconds(ours.start, tools))
        peer.append(seconds(built_in.start, tools))
        repeated.append(seconds(ours.start, tools))
    cold, peer, repeated = map(median, (cold, peer, repeated))
    print(
        f"Request to first mask, 100 new tools: {cold * 1e3:.0f} ms, built-in tag {peer * 1e3:.0f} ms", end=""
    )
    print(f" = {cold / peer:.2f}x (target 0.5x)")
    print(f"The same request again: {repeated * 1e3:.1f} ms = {repeated / cold:.1%} of cold (target 5%)")


def per_token(ours, built_in, vocabulary):
    """Each grammar starts new, so the work that lazy compiling puts off is counted."""
    writer, rng, spent = WRITERS["kimi_k3"], random.Random(0), {ours: [], built_in: []}
    for seed in range(ROUNDS, 2 * ROUNDS):
        tools, calls = tools_and_calls(20, seed)
        for _ in range(TURNS):
            reply = writer.think(sentence(rng, 30)) + writer.respond(sentence(rng, 8))
            reply += writer.calls(*rng.sample(calls, 2)) + "<|close|>message<|sep|><|end_of_msg|>"
            tokens = vocabulary.encode_markup(reply)
            for contender, times in spent.items():
                contender.start(tools)
                times += [seconds(contender.step, token) for token in tokens]
    mine, peer = (mean(times) * 1e6 for times in spent.values())
    p99 = [np.percentile(times, 99) * 1e6 for times in spent.values()]
    print(f"Mask and parser, per token, 20 tools: {mine:.0f} us, bare built-in matcher {peer:.0f} us", end="")
    print(f" = {mine / peer:.2f}x (target 1x); p99 {p99[0]:.0f} us and {p99[1]:.0f} us")


def main():
    service = service_for("kimi_k3")
    ours, built_in = Ours(service), BuiltIn(service.model.chat.syntax)
    first_mask(ours, built_in)
    per_token(ours, built_in, service.model.vocabulary)


if __name__ == "__main__":
    main()
