// Shading the values of a reply of which the model was not sure.

import { element } from "./dom.js";
import { spanAt } from "./json.js";

const DOUBTFUL_BELOW = 0.9;

/** The text as nodes, with each doubtful value in a mark. Text that is not JSON is one value. */
export function shaded(text, confidences, isJson) {
  const marks = confidences
    .filter(({ probability }) => probability < DOUBTFUL_BELOW)
    .map((value) => ({ ...value, span: isJson && value.pointer ? spanAt(text, value.pointer) : [0, text.length] }))
    .filter(({ span }) => span)
    .sort((one, other) => one.span[0] - other.span[0]);
  const nodes = [];
  let end = 0;
  for (const { span, probability } of marks) {
    const mark = element("mark", "doubtful", text.slice(...span));
    mark.title = `probability ${Number(probability.toPrecision(2))}`;
    mark.style.setProperty("--doubt", 1 - probability);
    nodes.push(text.slice(end, span[0]), mark);
    end = span[1];
  }
  return [...nodes, text.slice(end)];
}
