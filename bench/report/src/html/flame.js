// Zooms and searches the flame graphs. A figure is always a share of the whole profile, at any zoom.

/**
 * The samples that a box covers: the first, and how many.
 * @param {HTMLElement} frame
 */
const samplesOf = (frame) => ["--x", "--n"].map((name) => Number(frame.style.getPropertyValue(name)));

/** @param {HTMLElement} graph */
function enableFlameGraph(graph) {
  const [input, frames] = [graph.querySelector("input"), graph.querySelector("i")?.parentElement];
  const [found, pointed] = graph.querySelectorAll("output");
  if (!input || !frames) return;

  /** @param {number} samples */
  const describe = (samples) => {
    const share = samples / Number(graph.dataset.samples);
    const time = graph.dataset.micros ? `${(share * Number(graph.dataset.micros)).toFixed(2)}µs per request, ` : "";
    return `${time}${(share * 100).toFixed(1)}% of the samples`;
  };

  /**
   * Marks the boxes whose names hold any of these terms, and counts their samples.
   * @param {string[]} terms
   */
  const mark = (terms) => {
    let [total, end] = [0, 0];
    for (const frame of frames.querySelectorAll("i")) {
      const name = frame.textContent.toLowerCase();
      if (!frame.classList.toggle("match", terms.some((term) => name.includes(term)))) continue;
      const [start, count] = samplesOf(frame);
      // A match that another match called has been counted already.
      if (start >= end) [total, end] = [total + count, start + count];
    }
    return total;
  };

  input.addEventListener("input", () => {
    const samples = mark(input.value.toLowerCase().split("|").filter(Boolean));
    found.value = input.value && describe(samples);
  });

  /** @param {Event} event */
  const point = ({ target, type }) => {
    if (!(target instanceof HTMLElement) || target === frames) return;
    const [start, count] = samplesOf(target);
    pointed.value = `${describe(count)}: ${target.textContent}`;
    if (type !== "click") return;
    frames.style.setProperty("--from", String(start));
    frames.style.setProperty("--span", String(count));
  };
  frames.addEventListener("mouseover", point);
  frames.addEventListener("click", point);
}

for (const graph of document.querySelectorAll(".flame")) {
  if (graph instanceof HTMLElement) enableFlameGraph(graph);
}
