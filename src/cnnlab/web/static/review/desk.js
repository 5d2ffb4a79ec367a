// One page of one list: the photo in view, the selection, and drawing them.
import { ask } from "./api.js";
import { figures, isSuggested, largeAddress, tile, updateTile } from "./cards.js";
import { byId, make, number, photos, showText } from "./dom.js";

export const PAGE = 48;

export const desk = {
  state: null, // The server's last word.
  name: null,
  start: 0,
  items: [],
  cursor: 0,
  selected: new Set(), // Of items.
  tiles: [],

  get queue() { return this.state.queues.find((queue) => queue.name === this.name); },
  get current() { return this.items[this.cursor]; },
  get position() { return this.start + this.cursor; },
  get targets() { return this.selected.size ? [...this.selected] : this.items.slice(this.cursor, this.cursor + 1); },
  // In bulk, a label that the model agrees with is not swapped for its second choice.
  get suggested() { return this.targets.filter(this.selected.size ? isSuggested : (item) => item.suggested); },
};

export async function open(name, position) {
  const { total } = desk.state.queues.find((queue) => queue.name === name);
  position = Math.max(0, Math.min(position, total - 1));
  const start = position - (position % PAGE);
  const items = await ask("GET", `/api/queues/${name}`, { query: { start, count: PAGE } });
  Object.assign(desk, { name, start, items, cursor: position - start, tiles: items.map(tile) });
  desk.selected.clear();
  byId("grid").replaceChildren(...desk.tiles);
  desk.tiles[desk.queue.enough - 1 - start]?.after(make("p", { className: "enough callout" },
    "That is as far as the run's estimate advises. The labels below are less in doubt."));
}

export async function moveTo(position) {
  position = Math.max(0, Math.min(position, desk.queue.total - 1));
  if (position >= desk.start && position < desk.start + desk.items.length) desk.cursor = position - desk.start;
  else await open(desk.name, position);
}

export function take(state) {
  desk.state = state;
  const changed = new Map((state.changed ?? []).map((item) => [item.photo, item]));
  for (const item of desk.items.flatMap((each) => [each, ...each.copies])) {
    Object.assign(item, changed.get(item.photo));
  }
}

let drawnTabs = "", drawnPhoto = "", drawnTile = null;

export function draw() {
  const { state, queue, current } = desk;
  document.title = `Review ${state.run}`;
  byId("run").textContent = state.run;
  byId("undo").disabled = !state.can_undo;
  showText("warning", state.warning);
  showText("about", `${queue.about} ${queue.status}`);
  showText("empty", current ? "" : queue.is_busy ? "Looking at the photos…" : "There are none.");
  byId("desk").hidden = !current;
  drawTabs();
  if (!current) return;

  if (drawnPhoto !== (drawnPhoto = JSON.stringify(current))) {
    byId("viewer").replaceChildren(...figures(current, queue.measure));
    for (const ahead of desk.items.slice(desk.cursor + 1, desk.cursor + 3)) new Image().src = largeAddress(ahead);
  }
  desk.items.forEach((item, n) => updateTile(desk.tiles[n], item, item === current, desk.selected.has(item)));
  // On a phone the grid lies under the photo, which must stay in view.
  const isInView = getComputedStyle(byId("grid")).overflowY === "auto" || !byId("viewer").offsetHeight;
  if (drawnTile !== (drawnTile = desk.tiles[desk.cursor]) && isInView) drawnTile.scrollIntoView({ block: "nearest" });
  const end = desk.start + desk.items.length;
  byId("range").textContent = `${number(desk.start + 1)}–${number(end)} of ${number(queue.total)}`;
  byId("previous").disabled = !desk.start;
  byId("next").disabled = end >= queue.total;
  drawActions();
}

function drawTabs() {
  const counts = desk.state.queues.map(({ name, done, enough, total, is_busy: isBusy }) =>
    (name !== "decided" && total ? `${number(done)}/` : "") + number(enough ?? total) + (isBusy ? "…" : ""));
  if (drawnTabs === (drawnTabs = desk.name + counts)) return;
  byId("tabs").replaceChildren(...desk.state.queues.map(({ name, title }, n) =>
    make("button", { name, ariaCurrent: name === desk.name ? "true" : null }, title, make("small", {}, counts[n]))));
}

function drawActions() {
  const { targets, current, selected } = desk;
  showText("selection", selected.size ? `${photos(selected.size)} selected:` : "");
  byId("keep").hidden = !targets.some((item) => item.was);
  byId("accept").hidden = !desk.suggested.length;
  byId("accept").firstChild.textContent = selected.size ? "As suggested" : `It is ${current.suggested}`;
  byId("relabel").firstChild.textContent = current.was ? "Relabel" : "Label";
  byId("spread").hidden = Boolean(selected.size) || !current.copies.length || !current.label;
  byId("reopen").hidden = !targets.some((item) => item.outcome);
  byId("select-all").firstChild.textContent = selected.size ? "Select none" : "Select page";
}
