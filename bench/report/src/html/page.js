// Unfolds sections, picks out one entry, and saves charts. The page can be read without this.

document.documentElement.classList.add("has-scripts");

function unfoldLinkedSection() {
  document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
}
unfoldLinkedSection();
addEventListener("hashchange", unfoldLinkedSection);

// Paper cannot be unfolded.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const section of folded) section.setAttribute("open", "");
  addEventListener("afterprint", () => folded.forEach((section) => section.removeAttribute("open")), { once: true });
});

/** The number of the entry that stands out in every chart. @type {string | null} */
let picked = null;

/** @param {string | null} entry */
function pick(entry) {
  picked = entry;
  for (const part of document.querySelectorAll("[data-entry]")) {
    part.classList.toggle("dimmed", entry !== null && part.getAttribute("data-entry") !== entry);
  }
}

/** @type {(svg: SVGSVGElement, format: string) => Promise<Blob>} */
async function pictureOf(svg, format) {
  const text = new XMLSerializer().serializeToString(svg);
  if (format === "svg") return new Blob([text], { type: "image/svg+xml" });
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(text)}` });
  await image.decode();
  // At twice the size, to stay sharp on dense screens.
  const canvas = new OffscreenCanvas(2 * image.width, 2 * image.height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

document.addEventListener("click", async ({ target }) => {
  if (!(target instanceof Element)) return;
  // A link to the section that the address already names changes no hash.
  if (target.closest("nav a")) setTimeout(unfoldLinkedSection);
  const [figure, button] = [target.closest("figure"), target.closest("button")];
  const svg = figure?.querySelector("svg");
  if (!figure || !svg) return;
  if (button) {
    const href = URL.createObjectURL(await pictureOf(svg, button.value));
    Object.assign(document.createElement("a"), { href, download: `${figure.dataset.name}.${button.value}` }).click();
  } else {
    const entry = target.closest("[data-entry]")?.getAttribute("data-entry") ?? null;
    pick(entry === picked ? null : entry);
  }
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && pick(null));
