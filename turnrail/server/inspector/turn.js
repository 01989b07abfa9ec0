// One run of one request: generating it, judging it, and writing it as a recording.

import { render } from "./explain.js";
import { member, withMembers } from "./json.js";
import { PROTOCOLS } from "./protocols.js";
import { Reply } from "./reply.js";
import { ask, stream } from "./server.js";

const CHAT = PROTOCOLS.chat.path;

export class Turn {
  reply = new Reply();
  /** A tone, a word and a reason, once the run is over. */
  verdict = null;
  #rendered;
  #chatRequest;
  /** What the ids spell, once the server has said so. */
  #text;

  constructor(request) {
    this.request = request;
  }

  async run(signal) {
    try {
      await this.#generate(signal);
      this.verdict = await this.#judge(signal);
    } catch (error) {
      const stopped = ["warning", "Stopped", "You stopped it, so nothing was checked."];
      this.verdict = signal.aborted ? stopped : ["bad", "Failed", error.message];
    }
  }

  /** Those of the run. The request's own stand under its text already. */
  get warnings() {
    const own = this.reply.warnings.filter((warning) => !this.#rendered.warnings.includes(warning));
    return this.request.body?.n > 1 ? ["n: the inspector runs one choice.", ...own] : own;
  }

  /** A recording names a hub model, but the server does not tell where its folders are. */
  get command() {
    return `turnrail replay turn.json${this.#rendered.recording.model ? "" : " --model FOLDER"}`;
  }

  async recording() {
    // A run that was cut short was not replayed. If the server is gone, the file is still worth having.
    if (this.#text === undefined) await this.#replay().catch(() => {});
    return this.#recording();
  }

  /** Only chat traces its tokens, so a request of another protocol runs as its equivalent. */
  async #generate(signal) {
    const { value, text } = await render(this.request, signal);
    this.#rendered = value;
    this.#chatRequest = member(text, "chat_request");
    const chat = this.request.protocol === PROTOCOLS.chat ? this.request.text : this.#chatRequest;
    // The equivalent is made to be shared, so it lacks the salt that keeps a user's prompts private.
    const cache_salt = member(this.request.text, "cache_salt") ?? "null";
    const confidence = member(this.request.text, "confidence") ?? "true";
    const body = withMembers(chat, { stream: "true", trace: "true", n: "1", confidence, cache_salt });
    for await (const chunk of stream(CHAT, body, signal)) this.reply.take(chunk);
    if (!this.reply.finishReason) throw new Error("The stream ended before the reply did.");
  }

  /** The server's word is checked by replaying the ids through the grammar and the schemas. */
  async #judge(signal) {
    const { accepted, problem } = await this.#replay(signal);
    const { finishReason } = this.reply;
    if (!accepted) return ["bad", "Rejected on replay", problem];
    if (finishReason === "length") return ["warning", "Cut off", this.#whyCut()];
    return ["good", "Valid", `finish_reason: ${finishReason}. Replayed against the grammar and the schemas.`];
  }

  #whyCut() {
    const { token_ids, expanded_token_ids: prompt = token_ids, max_tokens, recording: { context_length } } = this.#rendered;
    if (prompt.length + max_tokens < context_length) {
      const { protocol, body } = this.request;
      return `The reply reached its limit of ${max_tokens} tokens. Raise ${protocol.limit(body)}.`;
    }
    return `The context of ${context_length} tokens is full: the prompt took ${prompt.length} and left ${max_tokens}. `
      + "Shorten the prompt, or serve the model with a longer context.";
  }

  async #replay(signal) {
    const { value } = await ask(`${CHAT}/replay`, this.#recording(), signal);
    this.#text = value.text;
    return value;
  }

  /** What the replay route and `turnrail replay` take, with a field on each line as `--record` writes it. */
  #recording() {
    const { recording, stop_token_ids } = this.#rendered;
    const { ids } = this.reply;
    const fields = { ...recording, terminated: stop_token_ids.includes(ids.at(-1)), token_ids: ids, text: this.#text };
    const lines = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `  "${name}": ${JSON.stringify(value)},\n`);
    return `{\n${lines.join("")}  "request": ${this.#chatRequest}\n}\n`;
  }
}
