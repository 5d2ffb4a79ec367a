// One photo, large, with its heat map and all that the run knows of it.

const viewer = document.getElementById("viewer");
const SIDES = {
  train: "In the training set",
  val: "In the validation set",
  test: "In the test set",
  "": "As the network gets it in training",
};
const INFERNO = [[0, 0, 4], [87, 16, 110], [188, 55, 84], [249, 142, 9], [252, 255, 164]];
let viewed = { photos: [], place: 0 };

function heatOf(photo) {
  const levels = Uint8Array.from(atob(photo.heat), (letter) => letter.charCodeAt(0));
  const side = Math.sqrt(levels.length);
  const map = new ImageData(side, side);
  levels.forEach((level, place) => {
    const along = (level / 256) * (INFERNO.length - 1);
    const [low, high] = INFERNO.slice(Math.floor(along));
    map.data.set([...low.map((value, n) => value + (along % 1) * (high[n] - value)), 255], 4 * place);
  });
  const canvas = make("canvas", { width: side, height: side });
  canvas.getContext("2d").putImageData(map, 0, 0);
  // The map of a padded input reaches beyond the photo.
  const [height, width] = album.paddedTo ?? photo.size.toReversed();
  const wider = width / height / (photo.size[0] / photo.size[1]);
  canvas.style.width = `${100 * Math.max(1, wider)}%`;
  canvas.style.height = `${100 * Math.max(1, 1 / wider)}%`;
  return canvas;
}

const figureOf = (id, caption, ...layers) =>
  make("figure", { id }, make("div", { className: "frame" }, ...layers), make("figcaption", {}, caption));

function viewsOf(photo) {
  const views = make("div", { className: "views" });
  const shape = (width, height) => views.style.setProperty("--ratio", width / height);
  if (photo.url) {
    shape(...photo.size);
    views.append(figureOf("photo", photo.isReduced && "At the network’s resolution.", imageOf(photo)));
  } else if (photo.file) {
    const image = make("img", { src: photo.file, alt: "" });
    image.onload = () => shape(image.naturalWidth, image.naturalHeight);
    image.onerror = () => views.replaceChildren("The page had no room for it, and its file cannot be shown from here.");
    views.append(figureOf("photo", "From its file, as the page had no room for it.", image));
  } else {
    views.append("The page had no room for this image.");
  }
  if (photo.heat) {
    const whose = "fold" in photo && !album.hasFoldMaps ? ", by the saved model and not the fold’s own" : "";
    const caption = `Bright places speak for “${classes[photo.about]}”${whose}.`;
    views.append(figureOf("heat", caption, imageOf(photo), heatOf(photo)));
  }
  return views;
}

function factsOf(photo) {
  const line = (className, ...parts) => make("p", { className }, ...parts);
  const answers = (photo.shares ?? []).map(([answer, share]) => {
    const className = photo.has.includes(answer) ? "answer own" : "answer";
    const bar = make("div", { className }, make("span", {}, classes[answer]), make("b", {}, percent(share)));
    bar.style.setProperty("--share", `${100 * share}%`);
    return bar;
  });
  const isScored = Boolean(album.tallies && photo.side);
  const about = make(
    "div",
    {},
    line("", "Labelled ", make("b", {}, photo.label)),
    line(
      "soft",
      "fold" in photo ? `Held out in fold ${photo.fold}. ` : `${SIDES[photo.side]}. `,
      isScored && photo.url && !photo.heat && viewer.dataset.withoutMap,
      photo.file && make("a", { href: photo.file, target: "_blank" }, "Open the original"),
    ),
    photo.rank &&
      line("", `Number ${count(photo.rank)} of the labels to check: perhaps `, make("b", {}, photo.suggested)),
  );
  const whyNone = isScored && photo.side === "train" && "The model learnt from it, so its answer would prove nothing.";
  const answered = answers.length ? [line("soft", "The model’s answers"), ...answers] : [line("soft", whyNone)];
  return make("div", { id: "facts", className: "two" }, about, make("div", {}, ...answered));
}

function view(photos, place) {
  viewed = { photos, place: (place + photos.length) % photos.length };
  const photo = photos[viewed.place];
  viewer.querySelector("h2").textContent = photo.name;
  viewer.querySelector("output").textContent = `${count(viewed.place + 1)}/${count(photos.length)}`;
  for (const old of viewer.querySelectorAll(":scope > div")) old.remove();
  viewer.append(viewsOf(photo), factsOf(photo));
  if (!viewer.open) viewer.showModal();
}

function step(by) {
  view(viewed.photos, viewed.place + by);
  if (!viewer.contains(document.activeElement)) viewer.querySelector("[data-close]").focus();
}

for (const button of viewer.querySelectorAll("[data-step]")) button.onclick = () => step(Number(button.dataset.step));
viewer.onkeydown = ({ key }) => {
  if (ARROWS[key]?.[1]) step(ARROWS[key][1]);
};
