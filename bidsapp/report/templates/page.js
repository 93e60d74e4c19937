// Conveniences only: a page is complete without them.
const LEADING_NUMBER = /^(?:[<>] ?)?([-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?)(?![\w.])/;
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

  const entries = [...table.tBodies[0].rows].map((row) => {
    const parts = [...row.cells[header.cellIndex].childNodes].filter((node) => node.nodeName !== "SMALL");
    const text = parts.map((node) => node.textContent).join("").trim();
    const number = Number(LEADING_NUMBER.exec(text)?.[1].replaceAll(",", ""));
    return { row, text, number, isBelow: text.startsWith("<") };
  });
  // Empty cells stay last, whichever way the others go.
  const known = entries.filter(({ text }) => text && text !== "n/a");
  const byNumber = (a, b) => a.number - b.number || b.isBelow - a.isBelow;
  const byText = (a, b) => collator.compare(a.text, b.text);
  const compare = known.some(({ number }) => Number.isNaN(number)) ? byText : byNumber;
  known.sort((a, b) => sign * compare(a, b));
  const sorted = document.createDocumentFragment();
  for (const { row } of known) sorted.append(row);
  table.tBodies[0].prepend(sorted);
}

for (const header of document.querySelectorAll("table.sortable th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  button.addEventListener("click", () => sortBy(header));
  header.append(button);
}

function unfold(address) {
  const target = document.getElementById(decodeURIComponent(address.slice(1)));
  const folds = [];
  for (let element = target; element; element = element.parentElement) {
    if (element instanceof HTMLDetailsElement && !element.open) folds.push(element);
  }
  for (const details of folds) details.open = true;
  if (folds.length) target.scrollIntoView();
}

unfold(location.hash);
addEventListener("hashchange", () => unfold(location.hash));
// A link to the present address changes no hash.
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) unfold(link.getAttribute("href"));
});
