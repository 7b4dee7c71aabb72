// Fits the page to its screen or paper. Each change of width, colours or folds ends in a `fit` event.
"use strict";

/** Each table's columns, and the width that it was last fitted to. @type {Map<Element, {whole: HTMLTableElement, width: number}>} */
const tables = new Map();
for (const holder of document.querySelectorAll(".table")) {
  const whole = holder.querySelector("table");
  if (whole) tables.set(holder, { whole, width: 0 });
}

/**
 * A copy of a table with its first column, and those from `first` to just before `end`.
 * @param {HTMLTableElement} whole
 * @param {number} first
 * @param {number} end
 */
function slice(whole, first, end) {
  const part = /** @type {HTMLTableElement} */ (whole.cloneNode(true));
  for (const row of part.rows) {
    if (row.cells.length === 1) row.cells[0].colSpan = 1 + end - first;
    for (const [column, cell] of [...row.cells].entries()) {
      if (column > 0 && (column < first || column >= end)) cell.remove();
    }
  }
  return part;
}

/** Continues each table that is too wide below itself, so that no column is out of sight. */
function fitTables() {
  for (const [holder, table] of tables) {
    if (holder.closest("details:not([open])") || table.width === holder.clientWidth) continue;
    table.width = holder.clientWidth;
    holder.replaceChildren(table.whole);
    holder.classList.add("measuring");
    const widths = [...table.whole.rows[0].cells].map((cell) => cell.getBoundingClientRect().width);
    holder.classList.remove("measuring");
    const starts = [1];
    let used = widths[0] + widths[1];
    for (let column = 2; column < widths.length; column++) {
      used += widths[column];
      if (used <= table.width) continue;
      starts.push(column);
      used = widths[0] + widths[column];
    }
    holder.replaceChildren(...starts.map((first, index) => slice(table.whole, first, starts[index + 1] ?? widths.length)));
  }
}

function fit() {
  fitTables();
  document.dispatchEvent(new Event("fit"));
}

// A browser runs no script once it has laid out its sheets, so the page takes their width first.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details.printed:not([open])");
  /** @param {boolean} printing */
  const dress = (printing) => {
    document.documentElement.classList.toggle("printing", printing);
    folded.forEach((details) => details.toggleAttribute("open", printing));
    fit();
  };
  dress(true);
  addEventListener("afterprint", () => dress(false), { once: true });
});
document.addEventListener("toggle", fit, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", fit);
// Not the window: a scroll bar that appears changes the width too.
new ResizeObserver(() => requestAnimationFrame(fit)).observe(document.body);
fit();
