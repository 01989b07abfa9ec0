// A streamed chat reply, drawn into the Tokens and Reply panels as it arrives.

import { $, clear, element } from "./dom.js";
import { shaded } from "./doubts.js";

// Tokens stand in blocks, so that a new one lays out its own block and not the whole reply.
const BLOCK_TOKENS = 500;

export class Reply {
  ids = [];
  warnings = [];
  finishReason = null;
  #forced = 0;
  #bodies = new Map();
  /** The key of each call's body, and whether that is JSON, by the call's id. */
  #calls = new Map();

  constructor() {
    clear("tokens", "tally", "reply");
  }

  take({ error, choices, warnings }) {
    if (error) throw new Error(error.message);
    this.warnings = warnings ?? this.warnings;
    for (const { trace, delta, finish_reason, confidence } of choices) {
      trace?.forEach((token) => this.#showToken(token));
      if (delta.reasoning) this.#body("think", "think", "reasoning").appendData(delta.reasoning);
      if (delta.content) this.#body("response", "response", "content").appendData(delta.content);
      for (const call of delta.tool_calls ?? []) {
        const { name, arguments: json, input } = call.function ?? call.custom;
        this.#body(call.index, "calls", `call ${name}`).appendData(json ?? input ?? "");
        if (call.id) this.#calls.set(call.id, [call.index, !call.custom]);
      }
      if (confidence) this.#shade(confidence);
      this.finishReason = finish_reason ?? this.finishReason;
    }
  }

  #shade(confidence) {
    for (const [id, [key, isJson]] of [[null, ["response", true]], ...this.#calls]) {
      const body = this.#bodies.get(key);
      body?.replaceWith(...shaded(body.data, confidence.filter(({ call_id }) => call_id === id), isJson));
    }
  }

  #showToken({ id, text, channel, forced }) {
    const token = element("span", `token ${channel}${forced ? " forced" : ""}`, text.replaceAll("\n", "↵"));
    token.title = `id ${id}, ${channel}${forced ? ", forced" : ""}`;
    if (this.ids.length % BLOCK_TOKENS === 0) $("tokens").append(element("div", ""));
    $("tokens").lastChild.append(token, ...(text.includes("\n") ? ["\n"] : []));
    this.ids.push(id);
    this.#forced += forced;
    $("tally").textContent = `${this.ids.length} tokens, ${this.#forced} forced`;
    followTokens();
  }

  #body(key, channel, title) {
    if (!this.#bodies.has(key)) {
      this.#bodies.set(key, new Text());
      const text = element("pre", "", this.#bodies.get(key));
      $("reply").append(element("div", `part ${channel}`, element("h3", "", title), text));
    }
    return this.#bodies.get(key);
  }
}

let frame = 0;

function followTokens() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    $("tokens").scrollTo(0, $("tokens").scrollHeight);
  });
}
