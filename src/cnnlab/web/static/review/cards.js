// A photo, large in the viewer and small in the grid.
import { address } from "./api.js";
import { make, number, percent } from "./dom.js";

const SIDES = { train: "training photo", val: "validation photo", test: "test photo" };

export const largeAddress = (item) => address(`/photos/${item.photo}`);

export const isSuggested = (item) => Boolean(item.suggested) && !item.is_runner_up;

const badge = (item) => item.outcome && make("span", { className: `outcome ${item.outcome}` }, item.outcome);
const shownLabel = (item) => item.label || item.was;

export function figures(item, measure) {
  const score = item.score === null ? "" : ` (${measure} ${percent(item.score)})`;
  const opening = item.is_runner_up ? "Next likeliest " : "Suggested ";
  const suggestion = item.suggested &&
    make("span", { className: "suggested" }, opening, make("b", {}, item.suggested), score);
  const more = item.more_copies && `${number(item.more_copies)} more copies are not shown`;
  return [figure(item, suggestion, more), ...item.copies.map((copy) => figure(copy))];
}

function figure(item, suggestion, remark) {
  const label = shownLabel(item) ? ["Label ", make("b", {}, shownLabel(item))] : ["No label"];
  const remarks = [
    item.image,
    SIDES[item.side],
    item.outcome === "relabelled" && `was ${item.was}`,
    item.checked_earlier && "checked in an earlier review",
    remark,
  ];
  const image = make("img", { src: largeAddress(item), alt: item.image, fetchPriority: "high" });
  image.onerror = () => (image.alt = "This photo cannot be read.");
  return make("figure", {}, image, make("figcaption", {},
    make("div", { className: "answers" }, make("span", {}, ...label), suggestion, badge(item)),
    make("div", { className: "soft" }, remarks.filter(Boolean).join(" · ")),
  ));
}

export function tile(item) {
  const src = address(`/photos/${item.photo}`, { side: 384 });
  return make("div", { className: "tile", title: item.image },
    make("img", { loading: "lazy", src, alt: "" }),
    make("input", { type: "checkbox", tabIndex: -1, ariaLabel: `Select ${item.image}` }),
    make("section"),
  );
}

// The picture stays in place, so that it is not fetched and drawn again.
export function updateTile(element, item, isCurrent, isSelected) {
  element.ariaCurrent = isCurrent ? "true" : null;
  element.classList.toggle("selected", isSelected);
  element.classList.toggle("decided", Boolean(item.outcome));
  element.querySelector("input").checked = isSelected;
  const isNews = isSuggested(item) && !item.outcome;
  element.lastChild.replaceWith(make("section", {},
    make("div", {}, make("b", {}, shownLabel(item) || "\u00a0")),
    make("div", { className: "suggested" }, isNews ? `${item.suggested}?` : "\u00a0"),
    badge(item),
  ));
}
