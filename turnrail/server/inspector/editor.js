// The Request panel: its text, the protocol that it is read as, and the controls that rewrite it.

import { $, fill, note } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { pretty, withMembers } from "./json.js";
import { fold, unfold, withPicture } from "./pictures.js";
import { PROTOCOLS, detect } from "./protocols.js";

const box = $("request");
const listeners = [];
/** The texts that Undo and Redo lead to. The browser forgets its own history once a script sets the text. */
const earlier = [];
const later = [];
let replacedWith = "";
/** The user's pick of a protocol. It lapses when the candidates change, so that it cannot misread the next paste. */
let picked = null;

/** The request as it stands: `text`, and either its `body` and `protocol` or a `problem`. */
export let request = read();

/** `listener` hears of each change, and whether it was typed. */
export const onChange = (listener) => listeners.push(listener);

export function offerExamples(capabilities) {
  const usable = EXAMPLES.filter(([, needs]) => capabilities[needs] || needs === "chat");
  const options = usable.map(([title, , body]) => new Option(title, pretty(body)));
  fill("examples", [Object.assign(new Option("Examples", ""), { disabled: true }), ...options]);
  if (!box.value.trim()) box.value = options[0].value;
  $("add-picture").hidden = !capabilities.images;
  changed();
}

function read() {
  const text = unfold(box.value);
  let body;
  try {
    body = JSON.parse(text);
  } catch (error) {
    return { text, problem: text.trim() ? `The request is not valid JSON. ${error.message}` : "The request is empty." };
  }
  if (!text.trimStart().startsWith("{")) return { text, problem: "The request must be a JSON object." };
  const { candidates, why } = detect(body);
  if (picked?.among !== candidates.join()) picked = null;
  return { text, body, protocol: PROTOCOLS[picked?.name ?? candidates[0]], candidates, why };
}

function changed({ typed = false } = {}) {
  request = read();
  const { text, body, protocol, why } = request;
  $("detected").textContent = why ?? "";
  for (const button of $("protocols").children) {
    button.disabled = !body;
    button.ariaPressed = PROTOCOLS[button.value] === protocol;
  }
  const hasTools = protocol?.tools(body).length;
  for (const button of $("choices").children) {
    button.disabled = !hasTools;
    button.ariaPressed = !button.disabled && button.value === protocol.choice(body);
  }
  $("examples").value = isExample(text) ? text : "";
  $("add-picture").disabled = !body;
  $("undo").disabled = !earlier.length;
  $("redo").disabled = !later.length;
  for (const listener of listeners) listener(typed);
}

const isExample = (text) => [...$("examples").options].some(({ value }) => value === text);

function show(text) {
  box.value = replacedWith = text;
  changed();
}

/** No text of the user's is ever dropped. An example is, so that one Undo leads back from any number of them. */
function replace(text) {
  if (text === box.value) return;
  if (!isExample(box.value)) earlier.push(box.value);
  if (isExample(later.at(-1))) later.pop();
  picked = isExample(text) ? null : picked;
  show(text);
}

function step(from, to) {
  to.push(box.value);
  show(from.pop());
}

function pickChoice(choice) {
  const { body, protocol } = request;
  // A choice may name any tool or list several, which pressing its button again must not undo.
  if (choice === protocol.choice(body)) return;
  const value = protocol.choose(choice, protocol.tools(body)[0], body);
  replace(withMembers(box.value, { tool_choice: pretty(value).replace(/\n\s*/g, " ") }));
}

async function addPictures(files) {
  try {
    const pictures = await Promise.all(files.map(fold));
    if (request.problem) throw new Error(request.problem);
    replace(pictures.reduce((text, picture) => withPicture(text, request.protocol, picture), box.value));
  } catch (error) {
    fill("notes", [note("bad", `No picture was added. ${error.message}`)]);
  }
}

/** For a paste or a drop. One of text is left to the browser. */
function takeFiles(event, { files }) {
  if (!files.length || $("add-picture").hidden) return;
  event.preventDefault();
  addPictures([...files]);
}

/** What leaves the page has its pictures' data, and not their labels. */
function copyUnfolded(event) {
  const selected = box.value.slice(box.selectionStart, box.selectionEnd);
  if (unfold(selected) === selected) return;
  event.preventDefault();
  event.clipboardData.setData("text/plain", unfold(selected));
  if (event.type === "cut") replace(box.value.slice(0, box.selectionStart) + box.value.slice(box.selectionEnd));
}

function pickProtocol(name) {
  picked = { name, among: request.candidates.join() };
  changed();
}

box.oninput = () => changed({ typed: true });
box.onkeydown = (event) => {
  const undoes = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  if (undoes && earlier.length && box.value === replacedWith) {
    event.preventDefault();
    step(earlier, later);
  }
};
box.onpaste = (event) => takeFiles(event, event.clipboardData);
box.ondrop = (event) => takeFiles(event, event.dataTransfer);
box.oncopy = box.oncut = copyUnfolded;
$("add-picture").onclick = () => $("picture-files").click();
$("picture-files").onchange = ({ target }) => {
  if (target.files.length) addPictures([...target.files]);
  target.value = ""; // Or choosing the same file again would do nothing.
};
$("undo").onclick = () => step(earlier, later);
$("redo").onclick = () => step(later, earlier);
$("examples").onchange = () => replace($("examples").value);
for (const button of $("choices").children) button.onclick = () => pickChoice(button.value);
for (const button of $("protocols").children) button.onclick = () => pickProtocol(button.value);
changed();
