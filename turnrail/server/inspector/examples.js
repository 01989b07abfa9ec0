// Each example has a title, the capability that it needs, and a body.

const user = (content) => ({ role: "user", content });
const record = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const tool = (name, description, properties) => ({ name, description, parameters: record(properties) });

const TOOLS = [
  tool("get_weather", "The weather in a city", { city: { type: "string" }, unit: { enum: ["celsius", "fahrenheit"] } }),
  tool("set_timer", "Start a timer", { minutes: { type: "integer", minimum: 1, maximum: 90 } }),
];
const PERSON = record({ name: { type: "string" }, born: { type: "string", format: "date" } });
const WEATHER = "What is the weather in Lisbon, in celsius?";
const BRIEF = "Be brief.";
const LIMIT = 512;

const chat = (fields) => ({ ...fields, max_tokens: LIMIT });

export const EXAMPLES = [
  ["A tool call", "tools", chat({
    messages: [user(WEATHER)],
    tools: TOOLS.map((declared) => ({ type: "function", function: declared })),
    tool_choice: "required",
  })],
  ["A JSON answer", "structured_output", chat({
    messages: [user("Ada Lovelace was born on 10 December 1815. Give that as JSON.")],
    response_format: { type: "json_schema", json_schema: { name: "person", schema: PERSON } },
  })],
  ["A bare label", "structured_output", chat({
    messages: [user("What kind of document is this? Total due by 30 June: 118.00 EUR.")],
    structured_outputs: { choice: ["invoice", "cv", "letter"] },
  })],
  ["A thinking budget", "reasoning", chat({
    messages: [user("Is 391 a prime?")], thinking: { type: "enabled", budget_tokens: 64 },
  })],
  ["A continued turn", "chat", chat({
    messages: [user("Name three rivers."), { role: "assistant", content: "1. The Tagus\n2." }],
  })],
  ["Plain chat", "chat", chat({ messages: [user(`Why is the sea salty? ${BRIEF}`)] })],
  ["A Messages call", "tools", {
    system: BRIEF,
    messages: [user(WEATHER)],
    tools: TOOLS.map(({ parameters, ...named }) => ({ ...named, input_schema: parameters })),
    tool_choice: { type: "any" },
    max_tokens: LIMIT,
  }],
  ["A Responses call", "tools", {
    instructions: BRIEF,
    input: WEATHER,
    tools: TOOLS.map((declared) => ({ type: "function", ...declared })),
    tool_choice: "required",
    max_output_tokens: LIMIT,
  }],
];
