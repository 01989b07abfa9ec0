// The Prompt and Grammar panels.

import { $, badge, clear, element, fill, note } from "./dom.js";
import { request } from "./editor.js";
import { showPictures } from "./pictures.js";
import { ask, latestOnly } from "./server.js";

/** What the server makes of a request, on the route of its own protocol. */
export async function render({ text, protocol, problem }, signal) {
  if (problem) throw new Error(problem);
  return ask(`${protocol.path}/render?explain=true`, text, signal);
}

export const explain = latestOnly(async (signal) => {
  try {
    show((await render(request, signal)).value);
  } catch (error) {
    if (signal.aborted) return;
    clear("prompt", "prompt-size", "mode", "outline", "pictures");
    fill("notes", [note("bad", error.message)]);
  }
});

function show({ prompt_pieces, token_ids, expanded_token_ids = token_ids, images = [], mode, outline, warnings }) {
  showPictures(images);
  fill("prompt", prompt_pieces.map(([text, control]) => (control ? element("span", "control", text) : text)));
  $("prompt").scrollTop = $("prompt").scrollHeight; // Its end decides the mode.
  $("prompt-size").textContent = `${expanded_token_ids.length} tokens`;
  badge("mode", mode, `mode: ${mode}`);
  fill("outline", outline.split("\n").map(outlineLine));
  fill("notes", warnings.map((warning) => note("warning", warning)));
}

function outlineLine(line) {
  // The split alternates plain text with a `marker` or a rule's name.
  const styled = (piece) => element("span", piece.startsWith("`") ? "marker" : "rule", piece);
  return element("div", "line", ...line.split(/(`[^`]*`|^\w+)/).map((piece, at) => (at % 2 ? styled(piece) : piece)));
}
