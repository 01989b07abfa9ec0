// A request's pictures: showing them, and adding one to its text.

import { element, fill } from "./dom.js";
import { items, member, withItem, withMembers } from "./json.js";

/** Megabytes of base64 would make the editor crawl, so an added picture stands in it as a short label. */
const folded = new Map();
const LABEL = /<picture \d+, \d+ kB>/g;

export const unfold = (text) => text.replace(LABEL, (label) => folded.get(label) ?? label);

/** The file's type, and the label that stands for its data. */
export async function fold(file) {
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  const data = `<picture ${folded.size + 1}, ${Math.ceil(file.size / 1000)} kB>`;
  folded.set(data, url.slice(url.indexOf(",") + 1));
  return { type: file.type || "application/octet-stream", data };
}

/** The body with the picture in its last message, or in a new one if the last is not the user's. */
export function withPicture(text, protocol, picture) {
  const { turns, textType, image } = protocol;
  const part = JSON.stringify(image(picture));
  const stated = member(text, turns) ?? "[]";
  const list = stated.startsWith("[") ? stated : `[{"role": "user", "content": ${stated}}]`;
  const [from, to] = items(list).at(-1) ?? [];
  const last = from ? list.slice(from, to) : "{}";
  if (JSON.parse(last)?.role !== "user") {
    return withMembers(text, { [turns]: withItem(list, `{"role": "user", "content": [${part}]}`) });
  }
  // Models read a picture best ahead of the question about it.
  const content = member(last, "content") ?? "[]";
  const shown = content.startsWith("[")
    ? withItem(content, part, JSON.parse(content).at(-1)?.type === textType ? -1 : undefined)
    : `[${part}, {"type": "${textType}", "text": ${content}}]`;
  return withMembers(text, { [turns]: list.slice(0, from) + withMembers(last, { content: shown }) + list.slice(to) });
}

/** They come from the server, so each is inline data that it has checked, and upright as the model sees it. */
export function showPictures(images) {
  fill("pictures", images.map(({ url, width, height, expanded }, at) => {
    const picture = Object.assign(element("img", ""), { src: url, alt: `Picture ${at + 1} of the request` });
    return element("figure", "", picture, element("figcaption", "aside", `${width}×${height}, ${expanded.length} tokens`));
  }));
}
