// Elements are built from nodes and never from markup, so that every name stays text.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function showText(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

export const number = (count) => count.toLocaleString("en");
export const photos = (count) => `${number(count)} photo${count === 1 ? "" : "s"}`;
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
