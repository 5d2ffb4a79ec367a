// The dialog that trains again, and shows old against new.
import { byId, make, number, percent } from "./dom.js";

let drawn = ""; // The stage on show. Drawing it again would take the focus from its links.

export const isTraining = (state) => ["training", "comparing"].includes(state.training?.state);

export function drawTraining(state) {
  const { training } = state, isRunning = isTraining(state);
  const counts = Object.entries(state.tally).map(([outcome, count]) => `${number(count)} ${outcome}`);
  byId("tally").textContent = counts.length ? `So far: ${counts.join(", ")}.` : "Nothing is decided yet.";
  setText("sheet", state.sheet);
  setText("command", state.command);
  byId("start").hidden = isRunning;
  byId("start").classList.toggle("primary", training?.state !== "finished");
  byId("stop").hidden = byId("working").hidden = !isRunning;
  byId("progress").hidden = !training;
  const ended = { finished: "Old against new", failed: "Training failed" }[training?.state];
  byId("show-training").textContent = isRunning ? "Training…" : ended ?? "Train again";
  if (!training) return;

  byId("stage").textContent = {
    training: `Training in ${training.folder}: ${training.seconds} s so far. The first run took ${state.run_seconds} s.`,
    comparing: "Comparing the new run with the old one.",
    finished: `The new run is in ${training.folder}.`,
    stopped: `The run in ${training.folder} was stopped.`,
    failed: `It failed. The whole output is in ${training.folder}/output.txt.`,
  }[training.state];
  setText("output", training.output.join("\n"));
  if (drawn === (drawn = training.folder + training.state)) return;
  byId("stage").className = training.state === "failed" ? "callout error" : "";
  byId("log").open = !training.changes.verdicts; // It says why, where two runs cannot be compared.
  byId("result").replaceChildren(...(isRunning ? [] : result(training)));
  byId("training").scrollTop = 0;
}

// Unchanged text is left alone, as the user may be selecting it.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function result({ changes, pages, next }) {
  const titles = { "old_vs_new.html": "What was fixed, and what broke", "report.html": "The new run's report" };
  const links = make("div", { className: "row" }, ...pages.map((page) =>
    make("a", { className: "button", href: `/new/${page}`, target: "_blank" }, titles[page])));
  if (!changes.verdicts) return [links];
  return [
    make("p", { className: "scores" }, `${percent(changes.old_accuracy, 1)} → ${percent(changes.new_accuracy, 1)}`),
    make("ul", {}, ...changes.verdicts.map((verdict) => make("li", {}, verdict))),
    links,
    make("p", { className: "soft" }, "For another round, with the new model's doubts:"),
    make("pre", {}, next),
  ];
}
