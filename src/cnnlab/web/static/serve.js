// The drop page. Names only ever become text.
const byId = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const model = await (await fetch("/model")).json();
document.title = byId("name").textContent = model.name;
const more = model.classes.length > 12 ? ` and ${model.classes.length - 12} more` : "";
byId("classes").textContent = `It tells apart ${model.classes.slice(0, 12).join(", ")}${more}.`;
byId("example").textContent = `curl -F file=@photo.jpg ${location.origin}/predict`;
byId("option").hidden = !model.has_unknown;
byId("unknown").checked = model.unknown;
for (const [heading, text] of model.about) {
  byId("about").append(element("dt", { textContent: heading }), element("dd", { textContent: text }));
}

async function ask(file) {
  if (file.size > model.max_mb * 1e6) throw new Error(`The file is over ${model.max_mb} MB.`);
  const response = await fetch(`/predict?unknown=${byId("unknown").checked}`, { method: "POST", body: file })
    .catch(() => Promise.reject(new Error("It could not be sent: it is a folder, or the server has stopped.")));
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  return content;
}

async function show(file) {
  const card = document.importNode(byId("card").content.firstElementChild, true);
  const part = (selector) => card.querySelector(selector);
  part(".file").textContent = file.name;
  const picture = Object.assign(part("img"), { src: URL.createObjectURL(file) });
  picture.decode().catch(() => (picture.style.visibility = "hidden")).finally(() => URL.revokeObjectURL(picture.src));
  byId("answers").prepend(card);
  try {
    const answer = await ask(file);
    const isClass = answer.predicted === answer.best_guess;
    const why = answer.strangeness > 1 ? "unlike its training photos" : "not confident enough";
    card.className = isClass ? "answered" : "doubtful";
    part(".answer").textContent = answer.predicted;
    part(".note").textContent = [!isClass && why, answer.note].filter(Boolean).join("; ");
    // JavaScript puts keys that look like numbers first, so they are ranked again.
    for (const [name, share] of Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1]).slice(0, answer.classes.length + 2)) {
      part(".shares").append(
        element("span", { textContent: name }),
        element("progress", { value: share }),
        element("span", { textContent: percent(share) }),
      );
    }
  } catch (error) {
    card.className = "failed";
    part(".answer").textContent = "No answer";
    part(".note").textContent = error.message;
  }
}

const showAll = (files) => [...files].reverse().forEach(show);
byId("files").addEventListener("change", ({ target }) => {
  showAll(target.files);
  target.value = "";
});
addEventListener("paste", (event) => showAll(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") showAll(event.dataTransfer.files);
  });
}
