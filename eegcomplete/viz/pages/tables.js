const byId = (id) => document.getElementById(id);

// A click on a heading sorts by its column: numbers from the largest, text from A.
function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const compare = new Intl.Collator(undefined, { numeric: true }).compare;
  headings.forEach((heading, column) => {
    if (!heading.textContent.trim()) return;
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const numeric = heading.classList.contains("n");
      const before = heading.getAttribute("aria-sort");
      const rising = before ? before === "descending" : !numeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
      const keyed = [...table.tBodies[0].rows].map((row) => {
        const text = row.cells[column].dataset.value ?? row.cells[column].textContent.trim();
        return { row, key: numeric ? parseFloat(text) : text, empty: text === "" };
      });
      const order = (a, b) => (numeric ? a.key - b.key : compare(a.key, b.key));
      keyed.sort((a, b) => a.empty - b.empty || (rising ? order(a, b) : order(b, a)));
      for (const { row } of keyed) table.tBodies[0].append(row);
    });
  });
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
