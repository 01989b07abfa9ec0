// How to tell the three protocols apart, and how each spells a tool choice and a picture.
// A body may be half typed, so nothing here trusts its shape.

const list = (value) => (Array.isArray(value) ? value.filter(Boolean) : []);
const stated = (holders, ...names) => names.filter((name) => holders.some((holder) => holder[name] != null));
const among = (holders, key, ...values) => values.filter((value) => holders.some((holder) => holder[key] === value));
const blocks = (body) => list(body.messages).flatMap((message) => list(message.content));
const dataUrl = ({ type, data }) => `data:${type};base64,${data}`;
/** Anthropic's own tools have a dated type, such as `web_search_20250305`. */
const isHosted = (type) => typeof type === "string" && /_\d{8}$/.test(type);

/** On both of OpenAI's protocols a choice is a word, a list of allowed tools with a mode, or one tool. */
function openAiChoice({ tool_choice }) {
  if (typeof (tool_choice ?? "auto") === "string") return tool_choice ?? "auto";
  return tool_choice.type === "allowed_tools" ? (tool_choice.allowed_tools ?? tool_choice).mode ?? "auto" : "named";
}

const MESSAGES_CHOICES = { auto: "auto", required: "any", named: "tool", none: "none" };

/**
 * `signs` names what a body holds that is particular to the protocol.
 * `tools` gives a `tool_choice` that names each tool, `choice` the button that stands for the body's own, and
 * `choose` the `tool_choice` for a button.
 * `turns` is the field with the conversation, `textType` the type of a part of text, and `image` makes a picture's part.
 */
export const PROTOCOLS = {
  messages: {
    title: "Messages",
    path: "v1/messages",
    turns: "messages",
    textType: "text",
    image: ({ type, data }) => ({ type: "image", source: { type: "base64", media_type: type, data } }),
    limit: () => "max_tokens",
    signs: (body) => [
      ...stated([body], "system", "stop_sequences", "output_config", "output_format"),
      ...stated(list(body.tools), "input_schema"),
      ...list(body.tools).map(({ type }) => type).filter(isHosted),
      ...among(blocks(body), "type", "tool_use", "tool_result", "image", "document", "search_result", "redacted_thinking"),
      ...stated(blocks(body), "signature"),
      ...(Object.values(MESSAGES_CHOICES).includes(body.tool_choice?.type) ? ["tool_choice.type"] : []),
    ],
    tools: (body) => list(body.tools).filter((tool) => tool.input_schema).map(({ name }) => ({ type: "tool", name })),
    choice: ({ tool_choice }) =>
      Object.keys(MESSAGES_CHOICES).find((choice) => MESSAGES_CHOICES[choice] === (tool_choice?.type ?? "auto")),
    choose(choice, named, body) {
      const serial = body.tool_choice?.disable_parallel_tool_use && { disable_parallel_tool_use: true };
      return { ...(choice === "named" ? named : { type: MESSAGES_CHOICES[choice] }), ...serial };
    },
  },
  responses: {
    title: "Responses",
    path: "v1/responses",
    turns: "input",
    textType: "input_text",
    image: (picture) => ({ type: "input_image", image_url: dataUrl(picture) }),
    limit: () => "max_output_tokens",
    signs: (body) => stated([body], "input", "instructions", "previous_response_id", "max_output_tokens"),
    tools(body) {
      const own = (tools, namespace) =>
        list(tools).flatMap(({ type, name, tools }) => {
          if (type === "namespace") return own(tools, name);
          return ["function", "custom"].includes(type) ? [{ type, name, ...(namespace && { namespace }) }] : [];
        });
      return own(body.tools);
    },
    choice: openAiChoice,
    choose: (choice, named) => (choice === "named" ? named : choice),
  },
  chat: {
    title: "Chat",
    path: "v1/chat/completions",
    turns: "messages",
    textType: "text",
    image: (picture) => ({ type: "image_url", image_url: { url: dataUrl(picture) } }),
    limit: (body) => (body.max_completion_tokens ? "max_completion_tokens" : "max_tokens"),
    signs: (body) => [
      ...stated([body], "response_format", "max_completion_tokens", "stop", "n"),
      ...stated(list(body.tools), "function", "custom").map((name) => `tools[].${name}`),
      ...stated(list(body.messages), "tool_calls", "tool_call_id", "reasoning_content"),
      ...among(list(body.messages), "role", "developer"),
      ...among(blocks(body), "type", "image_url"),
    ],
    tools: (body) =>
      list(body.tools).flatMap((tool) =>
        stated([tool], "function", "custom").map((type) => ({ type, [type]: { name: tool[type].name } }))),
    choice: openAiChoice,
    choose: (choice, named) => (choice === "named" ? named : choice),
  },
};

/** The protocols that could read the body, the likeliest first, and a sentence that says why. */
export function detect(body) {
  // Where a body has signs of both, chat would pass over a `system`, whereas Messages refuses chat's tools and roles.
  const possible = body.messages == null ? ["responses"] : ["messages", "chat"];
  const signed = possible
    .map((name) => ({ name, title: PROTOCOLS[name].title, sign: PROTOCOLS[name].signs(body)[0] }))
    .filter(({ sign }) => sign);
  if (signed.length) {
    const signs = signed.map(({ title, sign }) => `"${sign.slice(0, 40)}", as in ${title}`);
    return { candidates: signed.map(({ name }) => name), why: `It has ${signs.join(", but also ")}.` };
  }
  if (body.messages == null) return { candidates: ["chat"], why: 'It has neither "messages" nor "input".' };
  if (body.max_tokens == null) return { candidates: ["chat"], why: 'It has no "max_tokens", which Messages needs.' };
  return { candidates: ["chat", "messages"], why: "It could be Chat or Messages." };
}
