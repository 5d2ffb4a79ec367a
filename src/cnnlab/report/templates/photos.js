// Lists of photos, and the ways into them. Names go in as text nodes, never as markup.

const album = JSON.parse(document.getElementById("album").textContent);
const { classes } = album;
const ON_VIEW = matchMedia("(max-width: 520px)").matches ? 4 : album.onView;
const BATCH = 60; // Tiles are made only as they are asked for.

const listed = (name) => (album.lists[name] ?? []).map((number) => album.photos[number]);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share > 0.99 || share < 0.01 ? 1 : 0)}%`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function imageOf(photo) {
  const className = !photo.file && Math.max(...photo.size) <= 64 ? "coarse" : "";
  return make("img", { src: photo.url, alt: "", className });
}

const labelled = (photo) => make("span", {}, `labelled ${photo.label}`);
const CAPTIONS = {
  label: (photo) => [make("b", {}, photo.label)],
  dispute: (photo) => [make("b", {}, `${count(photo.rank)}. Perhaps ${photo.suggested}`), labelled(photo)],
  answer(photo) {
    const { answer, confidence: share } = photo;
    const [className, mark] = answer === photo.label ? ["right", "✓"] : ["wrong", "✗"];
    return [make("b", { className }, `${mark} ${answer}, ${percent(share)}`), answer !== photo.label && labelled(photo)];
  },
};

function tileOf(photos, place, caption) {
  const photo = photos[place];
  return make(
    "button",
    { className: "tile", title: photo.name, onclick: () => view(photos, place) },
    photo.url ? imageOf(photo) : make("span", { className: "absent" }, "not pictured"),
    ...CAPTIONS[caption](photo),
    make("small", {}, photo.name),
  );
}

/** A grid of the first few of `total` items, with a button for more. */
function growing(total, first, itemAt, className = "tiles") {
  const grid = make("div", { className });
  const more = make("button", { className: "button more" });
  function grow(step) {
    const start = grid.children.length;
    for (let place = start; place < Math.min(total, start + step); place++) grid.append(itemAt(place));
    const left = total - grid.children.length;
    more.hidden = !left;
    more.textContent = left > BATCH ? `Show ${BATCH} more of ${count(left)}` : `Show the other ${left}`;
    return grid.children[start];
  }
  more.onclick = () => {
    const item = grow(BATCH);
    (item.querySelector(".tile") ?? item).focus();
  };
  grow(first);
  return [grid, more];
}

const gridOf = (photos, caption, first) => growing(photos.length, first, (place) => tileOf(photos, place, caption));

for (const holder of document.querySelectorAll("[data-list]")) {
  const { list, caption, first } = holder.dataset;
  holder.append(...gridOf(listed(list), caption, Number(first ?? ON_VIEW)));
}

function pairAt(place) {
  const title = make("b", {}, album.areSame[place] ? "The same photo" : "Photos that match closely");
  const tiles = [0, 1].map((half) => tileOf(listed("conflicts"), 2 * place + half, "label"));
  return make("div", { className: "pair" }, title, ...tiles);
}
document.getElementById("conflicts")?.append(...growing(album.areSame.length, ON_VIEW / 4, pairAt, "tiles pairs"));

/** Each part is a heading, its photos, their caption, and how many there are in all. */
function showSet(title, parts) {
  const dialog = document.getElementById("set");
  const sections = parts
    .filter(([, photos, , total]) => photos.length || total)
    .map(([heading, photos, caption, total = photos.length]) =>
      make(
        "section",
        {},
        make("h3", {}, `${heading}: ${count(total)}`),
        total > photos.length &&
          make("p", { className: "soft" }, `The page has room for ${count(photos.length)} of them.`),
        ...gridOf(photos, caption, parts.length > 1 ? ON_VIEW : BATCH),
      ),
    );
  dialog.querySelector("h2").textContent = title;
  dialog.lastElementChild.replaceChildren(...(sections.length ? sections : ["The page holds no photos of it."]));
  dialog.showModal();
  dialog.scrollTop = 0;
}

function inCell(label, answer) {
  const photos = [...(label === answer ? listed("right") : []), ...listed("mistakes")];
  return photos.filter(({ has, said }) => has.includes(label) && said.includes(answer));
}

function showCell(label, answer, total) {
  const [title, heading] =
    label === answer
      ? [classes[label], "Recognised, the least confident first"]
      : [`${classes[label]} taken for ${classes[answer]}`, "Mistakes, the most confident first"];
  showSet(title, [[heading, inCell(label, answer), "answer", total]]);
}

function showClass(label) {
  const mistakes = listed("mistakes");
  const [right, missed, taken] = album.tallies?.[label] ?? [];
  showSet(classes[label], [
    ["Missed", mistakes.filter(({ has, said }) => has.includes(label) && !said.includes(label)), "answer", missed],
    ["Others taken for it", mistakes.filter(({ has, said }) => said.includes(label) && !has.includes(label)), "answer", taken],
    ["Labels to check", listed("suspects").filter(({ has }) => has.includes(label)), "dispute"],
    ["Recognised, the least confident first", inCell(label, label), "answer", right],
    ["Samples", listed(`class ${classes[label]}`), "label"],
  ]);
}

document.addEventListener("click", ({ target }) => {
  const data = target.closest("button")?.dataset ?? {};
  if (data.cell) showCell(...data.cell.split(" ").map(Number));
  if (data.class) showClass(Number(data.class));
  if ("close" in data) target.closest("dialog").close();
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.onclick = ({ target, clientX: x, clientY: y }) => {
    const box = dialog.getBoundingClientRect();
    if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
  };
}

// The matrix is one stop for Tab, and the arrows move to the next cell that has photos.
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const matrix = document.querySelector(".matrix tbody");
matrix?.querySelectorAll("button").forEach((button) => (button.tabIndex = -1));
matrix?.querySelector("[data-cell]")?.removeAttribute("tabindex");
matrix?.addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [down, across] = ARROWS[event.key];
  let cell = event.target.parentElement;
  do cell = matrix.rows[cell.parentElement.sectionRowIndex + down]?.cells[cell.cellIndex + across];
  while (cell && !cell.firstElementChild);
  if (!cell) return;
  [event.target.tabIndex, cell.firstElementChild.tabIndex] = [-1, 0];
  cell.firstElementChild.focus();
});
