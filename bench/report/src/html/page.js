// Hides entries, and unfolds the section that a link names. The page can be read without this.

document.documentElement.classList.add("has-scripts");

/** The indexes of the hidden entries. @type {Set<string>} */
const hidden = new Set();

/** @param {string} entry */
function toggleEntry(entry) {
  if (!hidden.delete(entry)) hidden.add(entry);
  for (const button of document.querySelectorAll(`.switch[value="${entry}"]`)) {
    button.ariaPressed = String(!hidden.has(entry));
  }
  for (const element of document.querySelectorAll("[data-entries]")) {
    const entries = element.getAttribute("data-entries")?.split(" ") ?? [];
    element.toggleAttribute("hidden", entries.some((one) => hidden.has(one)));
  }
  document.querySelector("header output")?.replaceChildren(hidden.size > 0 ? `${hidden.size} hidden` : "Entries");
}

document.addEventListener("click", ({ target }) => {
  const control = target instanceof Element && target.closest(".switch, header a");
  if (control instanceof HTMLButtonElement) toggleEntry(control.value);
  if (control instanceof HTMLAnchorElement) document.querySelector(`details${control.hash}`)?.setAttribute("open", "");
});
