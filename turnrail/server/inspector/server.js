// Talking to the server. Paths are relative, so that the page also works behind a proxy's prefix.

import { $ } from "./dom.js";

const UNREACHABLE = "The server does not answer. Check that it is still running, then try again.";
const BROKEN = "The connection to the server broke before the reply ended. Check that it is still running.";
const BUSY_MS = 30;

/** A browser's own words for a network fault are "Failed to fetch" or "Load failed". */
const orSay = (promise, message) => promise.catch((cause) => Promise.reject(new Error(message, { cause })));

async function send(path, body, signal) {
  const key = $("key").value.trim();
  if (/[^ -~]/.test(key)) {
    throw new Error("That is not an API key, which has only ASCII characters. Look for a curly quote or an invisible one.");
  }
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await orSay(fetch(path, { method: body ? "POST" : "GET", headers, body, signal }), UNREACHABLE);
  if (response.ok) return response;
  if (response.status === 401) {
    $("key-field").hidden = false;
    throw new Error(key ? "The server refused that API key." : "This server needs its API key. Enter it above.");
  }
  const failure = await response.json().catch(() => null);
  throw new Error(failure?.error?.message ?? `The server answered with status ${response.status}.`);
}

/** The reply as a value to look at, and as the text from which exact parts can be cut. */
export async function ask(path, body, signal) {
  const text = await orSay((await send(path, body, signal)).text(), BROKEN);
  try {
    return { value: JSON.parse(text), text };
  } catch {
    throw new Error("The answer is not JSON. A proxy may have answered in the server's place.");
  }
}

export async function* stream(path, body, signal) {
  const reader = (await send(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let rested = performance.now();
  for (let read; !(read = await orSay(reader.read(), BROKEN)).done; ) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
      // Reading what has already arrived never waits, so a fast stream would lock the page.
      if (performance.now() - rested > BUSY_MS) {
        await giveWay();
        signal.throwIfAborted();
        rested = performance.now();
      }
    }
  }
}

/** Lets the browser paint and handle clicks. A timer would be throttled in a background tab. */
function giveWay() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve)).finally(() => port1.close());
}

/** Starts `work`, and cancels the run of it before, whose answer would be out of date. */
export function latestOnly(work) {
  let controller = new AbortController();
  const cancel = () => controller.abort();
  const start = () => {
    cancel();
    controller = new AbortController();
    return work(controller.signal);
  };
  return { start, cancel };
}
