// What every page has: tables that sort, and commands that can be copied.

const collator = new Intl.Collator(undefined, { numeric: true });

function sortKey(cell) {
  const text = cell.textContent.trim();
  if (text === "" || text === "n/a") return null;
  const number = text.replaceAll(",", "").match(/^(-?[\d.]+(?:e[-+]?\d+)?)(?:%|$| )/);
  return number && !cell.classList.contains("name") ? Number(number[1]) : text;
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  const rows = [...body.rows].map((row) => [sortKey(row.cells[header.cellIndex]), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // Empty cells stay last.
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  });
  body.replaceChildren(...rows.map(([, row]) => row));
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const header of document.querySelectorAll("table:not(.matrix) > thead th:not(:empty)")) {
  const button = document.createElement("button");
  button.title = "Sort";
  button.onclick = () => sortBy(header);
  button.append(...header.childNodes);
  header.append(button);
}

for (const field of document.querySelectorAll(".find")) {
  field.oninput = () => {
    const wanted = field.value.toLowerCase();
    for (const row of field.nextElementSibling.querySelectorAll("tbody tr")) {
      const names = [...row.querySelectorAll(".name")];
      row.hidden = !names.some((cell) => cell.textContent.toLowerCase().includes(wanted));
    }
  };
}

for (const button of document.querySelectorAll(".command button")) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // `navigator.clipboard` is missing from a page that is served over plain HTTP.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
