// Sorts a table by the column whose name is clicked. Numbers start with the largest; blanks go last.
const collator = new Intl.Collator("en", { numeric: true });

for (const header of document.querySelectorAll("[data-sortable] th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const isNumber = header.classList.contains("number");
    const before = header.getAttribute("aria-sort");
    const ascends = before ? before === "descending" : !isNumber;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
    const keyed = [...body.rows].map((row) => {
      const cell = row.cells[header.cellIndex];
      return [row, cell.dataset.order ?? cell.textContent];
    });
    const order = isNumber ? (a, b) => a - b : collator.compare;
    keyed.sort(([, a], [, b]) => (a && b ? (ascends ? order(a, b) : order(b, a)) : !a - !b));
    for (const [row] of keyed) body.append(row);
  });
}
