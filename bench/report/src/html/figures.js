// Draws the page's figures, shows their values under the pointer, and saves them as pictures.
"use strict";

const SAVED_WIDTH = 760;
const tip = /** @type {HTMLElement} */ (document.querySelector("#tip"));
const figures = [...document.querySelectorAll("figure")];
/** What each figure was last drawn for. @type {Map<HTMLElement, string>} */
const drawn = new Map();

/** @type {(tag: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/**
 * A figure's chart, without the hidden entries.
 * @type {(figure: HTMLElement) => Chart}
 */
function chartOf(figure) {
  /** @type {Chart} */
  const chart = dataOf(figure);
  return { ...chart, series: chart.series.filter(({ entries }) => entries.every((entry) => switches[entry].checked)) };
}

/** @type {(pointer: number, size: number, room: number) => number} */
const beside = (pointer, size, room) => Math.max(4, pointer + size + 20 < room ? pointer + 16 : pointer - 16 - size);

/**
 * Lists every entry's value for the mark under the pointer.
 * @type {(chart: Chart, hover: Plotly.PlotHoverEvent) => void}
 */
function showTip({ series }, { points, event }) {
  const [row, nth] = /** @type {number[]} */ (/** @type {unknown} */ (points[0].customdata));
  const { topic } = series[row].marks[nth];
  const values = series.flatMap((one) => one.marks.filter((mark) => mark.topic === topic).map((mark) => ({ one, mark })));
  const items = values
    .toSorted((a, b) => (b.mark.y ?? 0) - (a.mark.y ?? 0))
    .map(({ one, mark }) => {
      const swatch = Object.assign(element("i"), { className: "swatch" });
      swatch.style.background = lookOf(one).colour;
      return element("tr", element("th", swatch, one.label), element("td", mark.text));
    });
  tip.replaceChildren(element("b", topic), element("table", ...items), element("p", series[row].remark));
  tip.hidden = false;
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`;
  tip.style.top = `${scrollY + beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

function hideTip() {
  tip.hidden = true;
}

/** @param {HTMLElement} plot */
const stateOf = (plot) => String([plot.clientWidth, colour("paper"), switches.map((input) => input.checked)]);

/** @type {(figure: HTMLElement, plot: HTMLElement) => Promise<void>} */
async function drawChart(figure, plot) {
  const chart = chartOf(figure);
  figure.hidden = !chart.series.some(({ marks }) => marks.length > 0);
  drawn.set(figure, stateOf(plot));
  if (figure.hidden) return Plotly.purge(plot);
  const { data, layout } = drawingOf(chart, plot.clientWidth);
  const graph = await Plotly.newPlot(plot, data, layout, { displayModeBar: false });
  graph.on("plotly_hover", (hover) => showTip(chart, hover));
  graph.on("plotly_unhover", hideTip);
  graph.on("plotly_legendclick", ({ curveNumber }) => {
    if (chart.kind === "lines") switches[chart.series[curveNumber].entries[0]].click();
    return false;
  });
}

/** @type {(figure: HTMLElement, frame: HTMLIFrameElement) => void} */
function drawFlameGraph(figure, frame) {
  const [input, output] = [figure.querySelector("input"), figure.querySelector("output")];
  if (frame.src || !input || !output) return;
  /** @type {FlameGraph} */
  const { svg, script, micros } = dataOf(figure);
  const end = svg.lastIndexOf("</svg>");
  frame.height = String(sizeOf(svg).height);
  frame.src = URL.createObjectURL(svgFile(`${svg.slice(0, end)}<script><![CDATA[${script}]]></${"script"}></svg>`));
  const search = () => frame.contentWindow?.postMessage(input.value, "*");
  input.addEventListener("input", search);
  frame.addEventListener("load", search);
  addEventListener("message", ({ source, data: percent }) => {
    if (source !== frame.contentWindow) return;
    const time = micros === null ? "" : `${((percent / 100) * micros).toFixed(2)}µs per request, `;
    const found = percent === null ? "That is not a regular expression." : `${time}${percent.toFixed(1)}% of the samples`;
    output.textContent = input.value ? found : "";
  });
}

/** A long sweep has hundreds of charts, so those that are folded away wait. */
async function drawUnfolded() {
  const hidden = switches.filter((input) => !input.checked).length;
  document.querySelector("#entries output")?.replaceChildren(hidden ? ` (${hidden} hidden)` : "");
  for (const own of document.querySelectorAll("[data-entry]")) {
    own.toggleAttribute("hidden", !switches[Number(own.getAttribute("data-entry"))].checked);
  }
  for (const figure of figures.filter((one) => !one.closest("details:not([open])"))) {
    const [plot, frame] = [figure.querySelector("div"), figure.querySelector("iframe")];
    if (frame) drawFlameGraph(figure, frame);
    if (!plot || drawn.get(figure) === stateOf(plot)) continue;
    drawChart(figure, plot);
    // Each chart shows as soon as it is drawn. Printing does not wait for a pause to end.
    // oxlint-disable-next-line no-await-in-loop
    if (!document.documentElement.matches(".printing")) await new Promise((resume) => setTimeout(resume));
  }
}

/** @param {string} svg */
const svgFile = (svg) => new Blob([svg], { type: "image/svg+xml" });

/** @param {string} svg */
function sizeOf(svg) {
  const [width, height] = [/ width="([\d.]+)"/, / height="([\d.]+)"/].map((pattern) => Number(pattern.exec(svg)?.[1]));
  return { width, height };
}

/**
 * A chart as a file that stands alone: it says what was measured, where, and how to read it.
 * @type {(chart: Chart) => Promise<string>}
 */
async function svgOf(chart) {
  const EDGE = 16;
  const inner = SAVED_WIDTH - 2 * EDGE;
  const { data, layout } = drawingOf(chart, inner);
  const machine = document.querySelector("#machine-line")?.textContent ?? "";
  const heading = wrap(chart.title, inner, NORMAL, "bold").map((line) => `<b>${line}</b>`);
  const above = [...heading, ...wrap(chart.subject, inner, NORMAL)];
  const below = [chart.note, `Measured with ioduel. ${machine}`].flatMap((text) => wrap(text, inner, SMALL));
  const [top, bottom] = [above.length * NORMAL * LEADING + 2 * EDGE, below.length * SMALL * LEADING + 2 * EDGE];
  const { l = 0, r = 0, t = 0, b = 0 } = layout.margin ?? {};
  /** @type {Partial<Plotly.Annotations>} */
  const text = { xref: "paper", yref: "paper", x: 0, xshift: -l, xanchor: "left", yanchor: "top", align: "left", showarrow: false };
  layout.annotations = [
    ...(layout.annotations ?? []),
    { ...text, text: above.join("<br>"), y: 1, yshift: t + top - EDGE, font: { size: NORMAL, color: colour("ink") } },
    { ...text, text: below.join("<br>"), y: 0, yshift: -b - EDGE / 2 },
  ];
  layout.margin = { l: l + EDGE, r: r + EDGE, t: t + top, b: b + bottom };
  // Plotly's export decodes entities once too often. An invisible joiner keeps `&lt;` as it was typed.
  const guarded = JSON.stringify({ data, layout }).replaceAll(/&amp;(?=#?\w+;)/g, "&amp;\u2060");
  const height = Math.ceil(top + layout.height + bottom);
  const url = await Plotly.toImage(JSON.parse(guarded), { format: "svg", width: SAVED_WIDTH, height });
  return decodeURIComponent(url.slice(url.indexOf(",") + 1));
}

/**
 * At twice the size, to stay sharp on dense screens.
 * @type {(svg: string) => Promise<Blob>}
 */
async function pngFile(svg) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const { width, height } = sizeOf(svg);
  const canvas = new OffscreenCanvas(2 * width, 2 * height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

for (const [index, figure] of figures.entries()) {
  for (const button of figure.querySelectorAll("button")) {
    button.addEventListener("click", async () => {
      const svg = figure.matches(".flame") ? dataOf(figure).svg : await svgOf(chartOf(figure));
      const href = URL.createObjectURL(button.value === "png" ? await pngFile(svg) : svgFile(svg));
      const download = `ioduel-${figure.closest("section")?.id}-${index}.${button.value}`;
      Object.assign(document.createElement("a"), { download, href }).click();
    });
  }
}
document.addEventListener("fit", drawUnfolded);
document.addEventListener("change", drawUnfolded);
drawUnfolded();
