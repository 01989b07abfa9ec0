// Text from a user, a model or the server enters the page only as a text node.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function fill(id, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children) fragment.append(child);
  $(id).replaceChildren(fragment);
}

export const clear = (...ids) => ids.forEach((id) => fill(id, []));
export const note = (tone, text) => element("p", `note ${tone}`, text);
export const badge = (id, tone, text) => Object.assign($(id), { className: `badge ${tone}`, textContent: text });
