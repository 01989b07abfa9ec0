// JSON as text. `JSON.parse` rounds large integers and moves keys such as "2" to the front, and either would
// change a schema. So the page parses a body only to look at it, and cuts and splices the text itself.

/** Where each value of a valid JSON object or array stands, by name or index. Of two with one name the last counts. */
function spans(text) {
  const found = new Map(), isArray = text.trimStart().startsWith("[");
  let depth = 0, string, name, start;
  for (let at = 0; at < text.length; at++) {
    const mark = text[at];
    if (mark === '"') {
      const open = at;
      for (at++; text[at] !== '"'; at++) if (text[at] === "\\") at++;
      string = text.slice(open, at + 1);
    } else if (depth === 1 && mark === ":") {
      [name, start] = [JSON.parse(string), at + 1];
    } else if (depth === 1 && start && ",}]".includes(mark)) {
      const padded = text.slice(start, at);
      if (padded.trim()) found.set(name, [at - padded.trimStart().length, start + padded.trimEnd().length]);
    }
    if (isArray && mark === (depth ? "," : "[") && depth <= 1) [name, start] = [found.size, at + 1];
    if ("{[".includes(mark)) depth++;
    if ("}]".includes(mark)) depth--;
  }
  return found;
}

/** The text of a member's value, if the object has that member. */
export function member(text, name) {
  const span = spans(text).get(name);
  return span && text.slice(...span);
}

/** Where the value at a JSON pointer stands, if it does. A text that was cut short has none. */
export function spanAt(text, pointer) {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }
  let [from, to] = [0, text.length];
  for (const step of pointer.split("/").slice(1)) {
    const found = spans(text.slice(from, to));
    const span = found.get(step.replaceAll("~1", "/").replaceAll("~0", "~")) ?? found.get(Number(step));
    if (!span) return undefined;
    [from, to] = [from + span[0], from + span[1]];
  }
  return [from, to];
}

/** Where each item of a valid JSON array stands. */
export const items = (text) => [...spans(text).values()];

/** The array with a JSON text added: ahead of the item at `index`, or else at its end. */
export function withItem(text, item, index) {
  const found = items(text);
  if (!found.length) return `[${item}]`;
  const [at, added] = index === undefined ? [found.at(-1)[1], `, ${item}`] : [found.at(index)[0], `${item}, `];
  return text.slice(0, at) + added + text.slice(at);
}

/** The object with these members set, each to a JSON text. Every other character stays as it was. */
export function withMembers(text, members) {
  for (const [name, value] of Object.entries(members)) {
    const found = spans(text);
    const end = text.trimEnd().slice(0, -1).trimEnd().length;
    const [, indent] = text.match(/^\s*\{(\s*)/);
    const [from, to] = found.get(name) ?? [end, end];
    const label = found.has(name) ? "" : `${found.size ? "," : ""}${indent || " "}${JSON.stringify(name)}: `;
    text = text.slice(0, from) + label + value + text.slice(to);
  }
  return text;
}

/** JSON in which whatever fits on one line stays on one. It is for the page's own values. */
export function pretty(value, indent = "", taken = 0) {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const items = Object.entries(value).map(([name, item]) => {
    const label = Array.isArray(value) ? "" : `${JSON.stringify(name)}: `;
    return label + pretty(item, `${indent}  `, label.length);
  });
  const line = open + items.join(", ") + close;
  if (!line.includes("\n") && indent.length + taken + line.length <= 50) return line;
  return `${open}\n${items.map((item) => `${indent}  ${item}`).join(",\n")}\n${indent}${close}`;
}
