// Connects to the server, and ties the request to its explanation and its latest run.

import { $, badge, element, fill, note } from "./dom.js";
import { offerExamples, onChange, request } from "./editor.js";
import { explain } from "./explain.js";
import { ask, latestOnly } from "./server.js";
import { Turn } from "./turn.js";

const TYPING_MS = 250;
const OUT_OF_DATE = ["", "Out of date", "The request has changed since this run. Run it again."];

let turn = null;
const isRunning = () => turn !== null && !turn.verdict;

const connect = latestOnly(async (signal) => {
  try {
    const [{ id, format, engine, context_length, capabilities }] = (await ask("v1/models", null, signal)).value.data;
    $("served").textContent = `${id} · format ${format ?? "none"} · ${engine} engine · context ${context_length}`;
    offerExamples(capabilities);
  } catch (error) {
    if (!signal.aborted) fill("notes", [note("bad", error.message)]);
  }
});

const generate = latestOnly(async (signal) => {
  turn = new Turn(request);
  showTurn();
  explain.start(); // The server may have gone, come back or changed since the request was typed.
  $("reply-panel").scrollIntoView(); // On a narrow screen it is below the request.
  await turn.run(signal);
  showTurn();
});

function showTurn() {
  if (!turn) return;
  const running = isRunning();
  const stale = turn.request.text !== request.text || turn.request.protocol !== request.protocol;
  const [tone, word, reason] = running ? ["", "Running"] : stale ? OUT_OF_DATE : turn.verdict;
  const current = !running && !stale;
  badge("verdict", tone, word);
  const warnings = current ? turn.warnings.map((warning) => note("warning", warning)) : [];
  fill("reason", running ? [] : [note(tone, reason), ...warnings]);
  document.body.classList.toggle("stale", stale);
  $("run").textContent = running ? "Stop" : "Run";
  $("save").disabled = !current || !turn.reply.ids.length;
  $("command").textContent = $("save").disabled ? "" : turn.command;
}

async function save() {
  const href = URL.createObjectURL(new Blob([await turn.recording()], { type: "application/json" }));
  Object.assign(element("a", ""), { href, download: "turn.json" }).click();
  URL.revokeObjectURL(href);
}

function afterTyping(work) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, TYPING_MS);
  };
}

const explainSoon = afterTyping(explain.start);
onChange((typed) => (typed ? explainSoon() : explain.start()));
onChange(showTurn);
$("key").oninput = afterTyping(connect.start);
$("run").onclick = () => (isRunning() ? generate.cancel() : generate.start());
$("save").onclick = save;
document.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && !isRunning()) generate.start();
};
connect.start();
