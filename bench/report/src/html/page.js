// Draws the charts that the page describes. Every figure in them was worked out beforehand.
"use strict";

/**
 * @typedef {Partial<Plotly.PlotData> & {entry: number}} Trace
 * @typedef {{title: string, subject: string, note: string, traces: Trace[], layout: Partial<Plotly.Layout>}} Chart
 */

const SAVED_WIDTH = 900;
const switches = [...document.querySelectorAll("input")];
const figures = [...document.querySelectorAll("figure")];
/** What each figure was last drawn for. @type {Map<HTMLElement, string>} */
const drawn = new Map();

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** @param {HTMLElement} figure */
const dataOf = (figure) => JSON.parse(figure.querySelector("script")?.textContent ?? "null");

/**
 * The chart in the page's colours, without the hidden entries, and tall enough for its labels.
 * @param {Chart} chart
 * @param {number} width
 */
function fitted({ traces, layout }, width) {
  const data = traces.map((trace) => ({
    ...trace,
    visible: switches[trace.entry].checked || /** @type {const} */ ("legendonly"),
  }));
  const inRows = layout.yaxis?.type === "category";
  const shown = data.filter((trace) => trace.visible === true);
  const labels = inRows ? [...new Set(shown.map((trace) => String(trace.y)))] : data.map((trace) => trace.name ?? "");
  const lines = labels.map((label) => label.split("<br>"));
  const row = 8 + 15 * Math.max(1, ...lines.map((label) => label.length));
  const columns = Math.floor((width - 70) / (50 + 7 * Math.max(1, ...lines.flat().map((line) => line.length))));
  const height = inRows ? 70 + labels.length * (row + 4) : 360 + row * Math.ceil(labels.length / Math.max(1, columns));
  const rules = { gridcolor: colour("rule"), zerolinecolor: colour("faint") };
  const axis = { automargin: true, fixedrange: true, ticklabelstandoff: 5, ...rules };
  /** @type {Partial<Plotly.Layout>} */
  const look = {
    width,
    height,
    margin: { l: 10, r: 16, t: 10, b: 45, ...layout.margin },
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    font: { color: colour("ink"), family: "system-ui, sans-serif", size: width < 500 ? 10 : 12 },
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
    showlegend: !inRows,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemdoubleclick: false },
    hovermode: "closest",
    hoverlabel: { align: "left" },
  };
  return { data: inRows ? shown : data, layout: { ...layout, ...look } };
}

/** @param {HTMLElement} figure */
async function draw(figure) {
  const [plot, frame] = [figure.querySelector("div"), figure.querySelector("iframe")];
  if (frame && !frame.src) {
    const svg = dataOf(figure);
    frame.height = / height="(\d+)"/.exec(svg)?.[1] ?? "";
    frame.src = urlOf(svg);
  }
  const state = String([plot?.clientWidth, colour("paper"), switches.map((box) => box.checked)]);
  if (!plot || drawn.get(figure) === state) return;
  drawn.set(figure, state);
  const { data, layout } = fitted(dataOf(figure), plot.clientWidth);
  const chart = await Plotly.newPlot(plot, data, layout, { displayModeBar: false });
  chart.on("plotly_legendclick", ({ curveNumber }) => {
    switches[data[curveNumber].entry].click();
    return false;
  });
}

/** A long sweep has hundreds of charts, so those that are folded away wait. */
function drawOpen() {
  figures.filter((figure) => !figure.closest("details:not([open])")).forEach(draw);
}

/**
 * Text as lines for plotly, which reads tags and entities.
 * @param {string} text
 */
function linesOf(text) {
  const lines = text.match(/\S.{0,124}(?=\s|$)|\S{125}/gu) ?? [];
  return lines.map((line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"));
}

/**
 * The figure as a file that stands alone: it says what was measured, where, and how to read it.
 * @param {HTMLElement} figure
 * @returns {Promise<string>}
 */
async function svgOf(figure) {
  /** @type {Chart | string} */
  const chart = dataOf(figure);
  if (typeof chart === "string") return chart;
  const { data, layout } = fitted(chart, SAVED_WIDTH);
  const machine = document.querySelector("#machine-line")?.textContent ?? "";
  const lines = [`<b>${linesOf(chart.title).join(" ")}</b>`, ...[chart.subject, machine, chart.note].flatMap(linesOf)];
  const top = 24 + 16 * lines.length;
  layout.title = { text: lines.join("<br>"), font: { size: 12 }, x: 0.015, y: 1, yanchor: "top", pad: { t: 22 } };
  layout.margin = { ...layout.margin, t: top, r: layout.showlegend ? 200 : 60 };
  layout.legend = { x: 1.02, y: 1 };
  const height = top + (layout.height ?? 0);
  // Plotly's export decodes entities once too often. An invisible joiner keeps `&lt;` as it was typed.
  const guarded = JSON.stringify({ data, layout }).replaceAll(/&amp;(?=#?\w+;)/g, "&amp;\u2060");
  const url = await Plotly.toImage(JSON.parse(guarded), { format: "svg", width: SAVED_WIDTH, height });
  return decodeURIComponent(url.slice(url.indexOf(",") + 1));
}

/** @param {string} svg */
function urlOf(svg) {
  return URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
}

for (const [index, figure] of figures.entries()) {
  figure.querySelector("button")?.addEventListener("click", async () => {
    const download = `ioduel-${figure.closest("section")?.id}-${index}.svg`;
    Object.assign(document.createElement("a"), { download, href: urlOf(await svgOf(figure)) }).click();
  });
}
document.addEventListener("toggle", drawOpen, true);
document.addEventListener("change", drawOpen);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawOpen);
// Not the window: a scroll bar that appears changes the width too.
new ResizeObserver(() => requestAnimationFrame(drawOpen)).observe(document.body);
drawOpen();
