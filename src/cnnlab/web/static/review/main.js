// From keys and clicks to decisions.
import { ask } from "./api.js";
import { PAGE, desk, draw, moveTo, open, take } from "./desk.js";
import { byId, photos, showText } from "./dom.js";
import { pickClass } from "./picker.js";
import { drawTraining, isTraining } from "./training.js";

const places = new Map(); // Where each photo was decided, for undo to go back to.
let pending = Promise.resolve();

// Steps take turns, so a key that is pressed early acts on the photo that comes next.
function inTurn(step, errorId = "error") {
  pending = pending.then(async () => {
    try {
      await step();
      if (step !== poll) showText(errorId, "");
    } catch (error) {
      showText(errorId, error.message);
    }
    if (desk.name) {
      draw();
      drawTraining(desk.state);
    }
  });
}

const say = (text) => (byId("said").textContent = text);
const named = (items) => (items.length === 1 ? items[0].image : photos(items.length));

async function decide(done, items, decisionFor) {
  if (!items.length) return;
  const body = items.map((item) => ({ photo: item.photo, ...decisionFor(item) }));
  take(await ask("POST", "/api/decisions", { body }));
  say(`${done}: ${named(items)}. Saved.`);
  for (const item of items) places.set(item.photo, [desk.name, desk.start + Math.max(0, desk.items.indexOf(item))]);
  const first = desk.selected.size ? 0 : desk.cursor;
  desk.selected.clear();
  const isReopened = body[0].action === "reopen";
  if (desk.name === "decided") return isReopened && open(desk.name, desk.position);
  if (["reopen", "add", "remove"].includes(body[0].action)) return;
  const next = desk.items.findIndex((item, n) => n >= first && !item.outcome);
  if (next < 0 && desk.start + desk.items.length >= desk.queue.total) say(`${done}: ${named(items)}. That is the end of this list.`);
  await moveTo(desk.start + (next < 0 ? desk.items.length : next));
}

const labelled = (label) => ({ action: "label", label });
const STEPS = {
  keep: () => decide("Kept", desk.targets.filter((item) => item.was), () => ({ action: "keep" })),
  accept: () => decide("Labelled as suggested", desk.suggested, (item) => labelled(item.suggested)),
  exclude: () => decide("Excluded", desk.targets, () => ({ action: "exclude" })),
  reopen: () => decide("Taken back", desk.targets.filter((item) => item.outcome), () => ({ action: "reopen" })),
  spread() {
    const { copies, label } = desk.current ?? {};
    return label && copies.length && decide(`Labelled ${label}`, [desk.current, ...copies], () => labelled(label));
  },
  async undo() {
    take(await ask("POST", "/api/undo"));
    const { changed } = desk.state, [name, position] = places.get(changed[0]?.photo) ?? [desk.name, desk.position];
    say(changed.length ? `Undone: ${named(changed)}.` : "There is nothing to undo.");
    await (name === desk.name && name !== "decided" ? moveTo(position) : open(name, position));
  },
  previous: () => desk.start && open(desk.name, desk.start - PAGE),
  next: () => desk.start + PAGE < desk.queue.total && open(desk.name, desk.start + PAGE),
  "select-all": () => (desk.selected = new Set(desk.selected.size ? [] : desk.items.filter((item) => desk.name === "decided" || !item.outcome))),
  widen: () => (byId("widen").ariaPressed = byId("desk").classList.toggle("wide")),
};

// A dialog opens at once, or the first letters of a class would be taken for keys.
const DIALOGS = {
  relabel() {
    if (!desk.current) return;
    if (desk.state.task === "tags") return pickTag();
    const likely = desk.targets.map((item) => item.suggested);
    pickClass(`Label ${desk.selected.size ? photos(desk.selected.size) : "this photo"}`, desk.state.classes, likely,
      (label) => inTurn(() => decide(`Labelled ${label}`, desk.targets, () => labelled(label))));
  },
  "show-training": () => byId("training").showModal(),
  "show-keys": () => byId("keys").showModal(),
};

// The photo stays in view, as it may need another tag.
function pickTag() {
  const shared = desk.current.classes.filter((tag) => desk.targets.every((item) => item.classes.includes(tag)));
  const change = (tag) => {
    const [done, action] = shared.includes(tag) ? ["Removed", "remove"] : ["Added", "add"];
    inTurn(() => decide(`${done} ${tag}`, desk.targets, () => ({ action, label: tag })));
  };
  const worded = (tag) => `${shared.includes(tag) ? "Remove" : "Add"} ${tag}`;
  pickClass(`Tags of ${desk.selected.size ? photos(desk.selected.size) : "this photo"}`, desk.state.classes, shared, change, worded);
}

const act = (id) => (id in DIALOGS ? DIALOGS[id]() : inTurn(STEPS[id]));
const toggle = (item) => item && (desk.selected.delete(item) || desk.selected.add(item));
const openQueue = (queue) => queue && open(queue.name, queue.first_open);

async function move(step, selects) {
  const from = desk.cursor;
  if (!selects) return moveTo(desk.position + step);
  desk.cursor = Math.max(0, Math.min(from + step, desk.items.length - 1));
  for (const item of desk.items.slice(Math.min(from, desk.cursor), Math.max(from, desk.cursor) + 1)) desk.selected.add(item);
}

const KEYS = {
  k: "keep", s: "accept", r: "relabel", x: "exclude", c: "spread", b: "reopen", u: "undo", a: "select-all",
  g: "widen", t: "show-training", "?": "show-keys", pageup: "previous", pagedown: "next",
};

function handlerFor(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "z" && !event.shiftKey && (() => act("undo"));
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  if (step) return () => inTurn(() => move(step, event.shiftKey));
  if (event.repeat) return false; // A key that is held down would decide on photos that nobody saw.
  if (key in KEYS) return () => act(KEYS[key]);
  if (key === " " && !event.target.closest("button")) return () => inTurn(() => toggle(desk.current));
  if (key === "escape") return () => inTurn(() => desk.selected.clear());
  return /^[1-9]$/.test(key) && (() => inTurn(() => openQueue(desk.state.queues[key - 1])));
}

document.onkeydown = (event) => {
  const handler = !document.querySelector("dialog[open]") && handlerFor(event);
  if (!handler) return;
  event.preventDefault();
  handler();
};

// A button that kept the focus after a click would take the space bar.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
for (const id of Object.keys({ ...STEPS, ...DIALOGS })) byId(id).onclick = () => act(id);
byId("tabs").onclick = ({ target }) =>
  inTurn(() => openQueue(desk.state.queues.find(({ name }) => name === target.closest("button")?.name)));
byId("grid").onclick = ({ target, shiftKey }) => inTurn(() => {
  const position = desk.tiles.indexOf(target.closest(".tile"));
  if (position < 0) return;
  if (shiftKey) return move(position - desk.cursor, true);
  desk.cursor = position;
  if (target.matches("input") || !byId("viewer").offsetHeight) toggle(desk.current);
  else byId("viewer").scrollIntoView({ block: "nearest" });
});
byId("start").onclick = () => inTurn(async () => take(await ask("POST", "/api/training")), "refusal");
byId("stop").onclick = () => inTurn(async () => take(await ask("DELETE", "/api/training")), "refusal");

async function poll() {
  const wasTraining = isTraining(desk.state);
  take(await ask("GET", "/api/state"));
  const hasGrown = desk.items.length < Math.min(PAGE, desk.queue.total - desk.start);
  if (hasGrown && !desk.selected.size) await open(desk.name, desk.position);
  if (wasTraining && !isTraining(desk.state)) say("Training has ended: press T for the result.");
}

async function keepPolling() {
  if (desk.name && (isTraining(desk.state) || desk.state.queues.some((queue) => queue.is_busy))) inTurn(poll);
  await pending;
  setTimeout(keepPolling, 1000);
}

inTurn(async () => {
  take(await ask("GET", "/api/state"));
  const { queues } = desk.state;
  await openQueue(queues.find(({ name }) => name === "new") ?? queues[0]);
});
keepPolling();
