// The type-ahead for a class.
import { byId, make, number } from "./dom.js";

const SHOWN = 10;
const dialog = byId("picker"), typed = byId("typed");
let classes = [], choices = [], active = 0, choose, worded;

const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

// `likely` classes are listed first.
export function pickClass(title, known, likely, then, inWords = null) {
  classes = [...new Set([...likely.filter(Boolean), ...known])];
  [choose, worded] = [then, inWords];
  byId("picker-title").textContent = title;
  typed.value = "";
  search();
  dialog.showModal();
}

function search() {
  const text = typed.value.trim(), wanted = folded(text), words = wanted.split(/\s+/);
  const rank = (name) => [name === text, folded(name) === wanted, folded(name).startsWith(wanted), true].indexOf(true);
  const found = classes.filter((name) => words.every((word) => folded(name).includes(word)));
  found.sort((one, other) => rank(one) - rank(other));
  choices = found.slice(0, SHOWN).map((name) => ({ name, text: worded?.(name) ?? name }));
  // Training reads Cat and cat as one class, but A and a as two.
  const isSame = (name) => name === text || (text.length > 2 && name.toLowerCase() === text.toLowerCase());
  if (text && !classes.some(isSame)) choices.push({ name: text, text: `New ${worded ? "tag" : "class"}: ${text}` });
  byId("more").textContent = found.length > SHOWN ? `${number(found.length - SHOWN)} more: keep typing` : "";
  draw(0);
}

function draw(position) {
  active = position;
  byId("choices").replaceChildren(...choices.map((choice, n) => make("li", {
    id: `choice-${n}`, role: "option", ariaSelected: String(n === active), onclick: () => finish(choice),
  }, choice.text)));
  typed.setAttribute("aria-activedescendant", `choice-${active}`);
}

function finish(choice) {
  dialog.close();
  choose(choice.name);
}

typed.oninput = search;
typed.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  if (step === undefined || event.isComposing) return;
  event.preventDefault();
  if (step) draw((active + step + choices.length) % choices.length);
  else finish(choices[active]);
};
