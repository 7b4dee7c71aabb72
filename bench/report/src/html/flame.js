// Runs in a flame graph's frame, after the graph's own script, and searches for the page.
"use strict";

const graph = /** @type {{search(term: string): void, reset_search(): void, search_prompt(): void}} */ (
  /** @type {unknown} */ (window)
);
// The graph keeps its state in its address, and asks with a dialog. A sandbox allows neither.
history.replaceState = () => {};
graph.search_prompt = () => {};
for (const id of ["title", "search", "matched"]) document.getElementById(id)?.setAttribute("display", "none");

addEventListener("message", ({ data: term }) => {
  const matched = document.getElementById("matched")?.firstChild;
  if (!matched) return;
  matched.nodeValue = "";
  graph.reset_search();
  try {
    if (term) graph.search(term);
    parent.postMessage(Number(/[\d.]+/.exec(matched.nodeValue)?.[0] ?? 0), "*");
  } catch {
    parent.postMessage(null, "*");
  }
});
