// Saves a chart as a picture. The SVG is traced from what the browser laid out, in plain shapes and text.

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * The lines into which the browser broke a piece of text, each with the box of its first letter.
 * @param {Text} text
 */
function linesOf(text) {
  const range = new Range();
  range.selectNode(text);
  if (range.getClientRects().length === 1) return [{ words: text.data, box: range.getBoundingClientRect() }];
  /** @type {{words: string, box: DOMRect}[]} */
  const lines = [];
  for (const { 0: letter, index } of text.data.matchAll(/./gsu)) {
    range.setStart(text, index);
    range.setEnd(text, index + letter.length);
    const [box, line] = [range.getBoundingClientRect(), lines.at(-1)];
    if (line && box.top <= line.box.top + 1) line.words += letter;
    else if (box.width > 0) lines.push({ words: letter, box });
  }
  return lines;
}

/**
 * Shapes that look like a node and all that it holds, in the window's coordinates.
 * @type {(node: Node) => SVGElement[]}
 */
function trace(node) {
  if (node instanceof Text && node.parentElement) {
    const { color, fontSize, fontWeight } = getComputedStyle(node.parentElement);
    const look = { fill: color, "font-size": fontSize, "font-weight": fontWeight, "dominant-baseline": "central", style: "white-space:pre" };
    return linesOf(node).map(({ words, box }) => svgElement("text", { ...look, x: box.x, y: box.y + box.height / 2 }, words));
  }
  if (!(node instanceof Element)) return [];
  const [style, { x, y, width, height }] = [getComputedStyle(node), node.getBoundingClientRect()];
  if (style.display === "none" || (style.overflow === "hidden" && width < 0.5)) return [];
  const [box, children] = [{ x, y, width, height }, [...node.childNodes].flatMap(trace)];
  if (node instanceof SVGSVGElement) return [svgElement("svg", { ...box, overflow: "visible" }, ...children)];
  if (node instanceof SVGElement) {
    const own = [...node.attributes].map(({ name, value }) => [name, value]);
    const look = ["fill", "stroke", "stroke-width", "opacity"].map((name) => [name, style.getPropertyValue(name)]);
    return [svgElement(node.tagName, Object.fromEntries([...own, ...look]), ...children)];
  }
  if (style.backgroundColor !== "rgba(0, 0, 0, 0)") {
    const look = { fill: style.backgroundColor, opacity: style.opacity, rx: parseFloat(style.borderTopLeftRadius) };
    children.unshift(svgElement("rect", { ...box, ...look }));
  }
  // A nested SVG cuts off what lies outside it.
  return style.overflow === "hidden" ? [svgElement("svg", { ...box, viewBox: [x, y, width, height].join(" ") }, ...children)] : children;
}

/**
 * A chart as a file that stands alone: the same width on any screen, with the machine below it.
 * @type {(figure: HTMLElement, format: string) => Promise<Blob>}
 */
async function pictureOf(figure, format) {
  const copy = /** @type {HTMLElement} */ (figure.cloneNode(true));
  copy.classList.add("saving");
  copy.querySelector(".note")?.append(document.querySelector("footer p")?.cloneNode(true) ?? "");
  document.body.append(copy);
  const { x, y, width, height } = copy.getBoundingClientRect();
  const frame = { width, height, viewBox: [x, y, width, height].join(" "), "font-family": getComputedStyle(copy).fontFamily };
  const svg = new XMLSerializer().serializeToString(svgElement("svg", frame, ...trace(copy)));
  copy.remove();
  if (format === "svg") return new Blob([svg], { type: "image/svg+xml" });

  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  // At twice the size, to stay sharp on dense screens.
  const canvas = new OffscreenCanvas(2 * width, 2 * height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

for (const [index, figure] of document.querySelectorAll("figure").entries()) {
  for (const button of figure.querySelectorAll("button.save")) {
    button.addEventListener("click", async () => {
      const format = button.getAttribute("value") ?? "";
      const href = URL.createObjectURL(await pictureOf(figure, format));
      Object.assign(document.createElement("a"), { href, download: `ioduel-chart-${index + 1}.${format}` }).click();
    });
  }
}
