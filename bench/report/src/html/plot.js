// Turns a chart into plotly's traces and layout, for one width and in the page's present colours.
"use strict";

const FONT = "system-ui, sans-serif";
/** Sizes of type, in pixels. */
const [NORMAL, SMALL] = [13, 11];
/** Plotly's distance between lines, as a multiple of the size. */
const LEADING = 1.3;
const ruler = document.createElement("canvas").getContext("2d");

/** @param {Element | null} holder */
const dataOf = (holder) => JSON.parse(holder?.querySelector("script")?.textContent ?? "null");
/** @type {Look[]} */
const looks = dataOf(document.querySelector("#looks"));
/** @type {Record<"change" | "time", Tick[][]>} */
const roundTicks = dataOf(document.querySelector("#ticks"));
const switches = /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll("#entries input")]);

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
/** @param {Series} series */
const lookOf = (series) => looks[series.entries[0]];

/** @type {(text: string, size: number, weight?: string) => number} */
function widthOf(text, size, weight = "normal") {
  if (!ruler) return text.length * size;
  ruler.font = `${weight} ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

/**
 * Lines that fit a width, escaped: plotly reads tags and entities in every label.
 * @type {(text: string, width: number, size: number, weight?: string) => string[]}
 */
function wrap(text, width, size, weight) {
  /** @param {string} line */
  const fits = (line) => widthOf(line.trimEnd(), size, weight) <= width;
  const pieces = (text.match(/\S+\s*/gu) ?? []).flatMap((word) => (fits(word) ? [word] : Array.from(word)));
  /** @type {string[]} */
  const lines = [];
  for (const piece of pieces) {
    if (lines.length > 0 && fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines.map((line) => line.trimEnd().replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"));
}

/**
 * Where a value lies along an axis. To plotly every axis is linear, so that a bar can start at no change.
 * @type {(axis: Axis, value: number) => number}
 */
const place = (axis, value) => (axis.scale === "change" || axis.scale === "time" ? Math.log(Math.max(value, 1e-9)) : value);

/** @param {number[]} list */
const ends = (list) => [list.reduce((a, b) => Math.min(a, b)), list.reduce((a, b) => Math.max(a, b))];

/**
 * The marks set the range. It follows an interval only so far: one from few rounds would crush them.
 * @type {(axis: Axis, values: number[], bounds: number[]) => [number, number]}
 */
function rangeOf(axis, values, bounds) {
  const anchors = axis.scale === "change" ? [axis.tie, 1 / axis.tie] : axis.scale === "linear" ? [0] : [];
  const [least, most] = ends([...values, ...axis.includes, ...anchors].map((value) => place(axis, value)));
  if (axis.scale === "stops") return [least - 0.3, most + 0.3];
  const reach = axis.scale === "change" ? Math.max(0.3, (most - least) / 2) : (most - least) / 8;
  const [lowest, highest] = ends([least, most, ...bounds.map((bound) => place(axis, bound))]);
  const [low, high] = [Math.max(lowest, least - reach), Math.min(highest, most + reach)];
  const pad = Math.max((high - low) / 18, axis.scale === "time" ? 0.15 : 0) || 1;
  return [axis.scale === "linear" && low === 0 ? 0 : low - pad, high + pad];
}

/** @param {Axis} axis */
function titleOf(axis) {
  if (axis.scale === "time") return `${axis.title} (log scale)`;
  if (axis.scale !== "change") return axis.title;
  if (axis.baseline === null) return `${axis.title}, first against second`;
  return `${axis.title}, against ${switches[axis.baseline].checked ? looks[axis.baseline].label : "the baseline"}`;
}

/**
 * An axis for plotly, and the pixels that its words need beside the plot.
 * @type {(axis: Axis, range: [number, number], length: number, upright: boolean) => [Partial<Plotly.LayoutAxis>, number]}
 */
function axisOf(axis, range, length, upright) {
  const title = wrap(titleOf(axis), length, SMALL);
  /** @type {Partial<Plotly.LayoutAxis>} */
  const drawn = {
    type: "linear",
    range,
    fixedrange: true,
    zeroline: false,
    tickangle: 0,
    ticks: "outside",
    ticklen: 4,
    tickcolor: colour("rule"),
    gridcolor: colour("rule"),
    title: { text: title.join("<br>"), font: { size: SMALL }, standoff: 6 },
  };
  const titleRoom = 12 + title.length * SMALL * LEADING;
  if (axis.scale === "linear") {
    const format = { tickformat: axis.prefixed ? "~s" : ",~f", ticksuffix: axis.suffix, nticks: Math.floor(length / 55) };
    return [{ ...drawn, ...format }, titleRoom + (upright ? 56 : 20)];
  }
  const perUnit = length / (range[1] - range[0]);
  const sets =
    axis.scale === "stops"
      ? axis.stops.map((_, skipped) => axis.stops.filter((_tick, index) => index % (skipped + 1) === 0))
      : roundTicks[axis.scale];
  // A stop's words may wrap, down to this width.
  const slot = Math.max(60, Math.min(perUnit - 8, 160));
  // Numbers along the bottom may not reach past the ends. A stop has room of its own.
  const overhang = upright || axis.scale === "stops" ? Infinity : 4;
  const choices = sets.map((set) =>
    set
      .map(([value, words]) => ({ at: place(axis, value), words, size: upright ? 18 : Math.min(slot, widthOf(words, SMALL)) }))
      .filter(({ at, size }) => Math.min(at - range[0], range[1] - at) * perUnit >= Math.max(0, size / 2 - overhang)),
  );
  const spaced = choices.find((ticks) =>
    ticks.slice(1).every((tick, index) => (tick.at - ticks[index].at) * perUnit >= (tick.size + ticks[index].size) / 2 + 7),
  );
  const ticks = spaced ?? choices[choices.length - 1];
  // The words of an outer stop may not leave the chart either.
  const labels = ticks.map(({ at, words }) =>
    wrap(words, Math.min(slot, axis.scale === "stops" ? 2 * (range[1] - at) * perUnit + 24 : slot), SMALL),
  );
  const room = upright
    ? 8 + Math.max(0, ...ticks.map(({ words }) => widthOf(words, SMALL)))
    : 6 + SMALL * LEADING * Math.max(1, ...labels.map((lines) => lines.length));
  return [{ ...drawn, tickvals: ticks.map(({ at }) => at), ticktext: labels.map((lines) => lines.join("<br>")) }, titleRoom + room];
}

/** @type {(axis: Axis, marks: Mark[], value: (mark: Mark) => number, color: string) => Plotly.ErrorBar} */
function whiskers(axis, marks, value, color) {
  /** @param {0 | 1} end */
  const reaches = (end) =>
    marks.map((mark) => (mark.bounds ? Math.abs(place(axis, mark.bounds[end]) - place(axis, value(mark))) : NaN));
  const visible = marks.some((mark) => mark.bounds);
  return { visible, type: "data", symmetric: false, arrayminus: reaches(0), array: reaches(1), color, thickness: 1.3, width: 3 };
}

/**
 * Names for a legend above the plot, and the pixels that it takes.
 * @type {(labels: string[], width: number) => [string[], number]}
 */
function legendOf(labels, width) {
  const names = labels.map((label) => wrap(label, width - 60, SMALL));
  const column = 50 + Math.max(0, ...labels.map((label) => widthOf(label, SMALL)));
  const rows = Math.ceil(labels.length / Math.max(1, Math.floor(width / column)));
  const row = 5 + SMALL * LEADING * Math.max(1, ...names.map((lines) => lines.length));
  return [names.map((lines) => lines.join("<br>")), rows && 8 + rows * row];
}

/** @type {(chart: Chart & {kind: "lines"}, width: number) => Drawing} */
function lineChart({ x, y, series }, width) {
  const marks = series.flatMap((line) => line.marks);
  const [names, top] = legendOf(series.map((line) => line.label), width);
  const tall = Math.max(width < 450 ? 200 : 260, top);
  const values = marks.flatMap((mark) => mark.y ?? []);
  const [yaxis, left] = axisOf(y, rangeOf(y, values, marks.flatMap((mark) => mark.bounds ?? [])), tall, true);
  const across = rangeOf(x, marks.map((mark) => mark.x), []);
  const right = x.scale === "linear" ? 24 : 14;
  const [xaxis, bottom] = axisOf(x, across, width - left - right, false);
  // Whiskers at one stop stand a little apart, so that none hides another.
  const apart = x.scale === "stops" && marks.some((mark) => mark.bounds) ? Math.min(0.035, 0.25 / series.length) : 0;
  const data = series.map((line, index) => {
    const { colour: color, dash, symbol } = lookOf(line);
    return /** @type {Partial<Plotly.PlotData>} */ ({
      name: names[index],
      mode: "lines+markers",
      x: line.marks.map((mark) => mark.x + apart * (index - (series.length - 1) / 2)),
      y: line.marks.map((mark) => (mark.y === null ? null : place(y, mark.y))),
      customdata: line.marks.map((_, mark) => [index, mark]),
      hoverinfo: "none",
      line: { color, dash, width: 2 },
      marker: {
        color,
        opacity: 1,
        line: { color, width: 1.5 },
        size: line.marks.map((mark) => (mark.style === "bare" ? 0 : 7)),
        symbol: line.marks.map((mark) => (mark.style === "hollow" ? `${symbol}-open` : symbol)),
      },
      error_y: whiskers(y, line.marks, (mark) => mark.y ?? 1, `${color}90`),
    });
  });
  const tie = y.scale === "change" ? place(y, y.tie) : 0;
  const shapes = tie ? [box("band", { xref: "paper", x0: 0, x1: 1, y0: -tie, y1: tie })] : [];
  const margin = { l: left, r: right, t: top, b: bottom };
  return { data, layout: { height: top + tall + bottom, margin, xaxis, yaxis, shapes, showlegend: true, hovermode: "x" } };
}

/** @type {(fill: string, corners: Partial<Plotly.Shape>) => Partial<Plotly.Shape>} */
const box = (fill, corners) => ({ type: "rect", layer: "below", line: { width: 0 }, fillcolor: colour(fill), ...corners });

/**
 * Writes each row's words above its bar, so that the bar has the whole width even on a phone.
 * The vertical axis counts pixels from the top.
 * @type {(series: Series[], width: number, thickness: number) => {annotations: Partial<Plotly.Annotations>[], middles: number[], tall: number}}
 */
function rowWords(series, width, thickness) {
  /** @type {Partial<Plotly.Annotations>[]} */
  const annotations = [];
  let y = 0;
  /** @type {(text: string[], side: "left" | "right", size: number, tone: string) => number} */
  const write = (text, side, size, tone) => {
    const where = { x: side === "left" ? 0 : 1, y, xanchor: side, align: side, borderpad: 0, borderwidth: 0, showarrow: false };
    const font = { size, color: colour(tone) };
    if (text.length > 0) annotations.push({ ...where, xref: "paper", yanchor: "top", text: text.join("<br>"), font });
    return text.length * size * LEADING;
  };
  const middles = series.map(({ label, detail, figure, tone, marks }) => {
    const name = write(wrap(label, width, NORMAL, "bold").map((line) => `<b>${line}</b>`), "left", NORMAL, "ink");
    if (widthOf(label, NORMAL, "bold") + widthOf(figure, NORMAL) + 10 > width) y += name;
    y += Math.max(NORMAL * LEADING, write(wrap(figure, width, NORMAL), "right", NORMAL, tone));
    y += write(wrap(detail, width, SMALL), "left", SMALL, "faint") + 2;
    const middle = y + thickness / 2;
    y += (marks.length > 0 ? thickness : 0) + 9;
    return middle;
  });
  return { annotations, middles, tall: y };
}

/** @type {(chart: Chart & {kind: "ratios" | "bars"}, width: number) => Drawing} */
function rowChart(chart, width) {
  const { x, series } = chart;
  const [side, thickness] = [chart.kind === "bars" ? 24 : 4, chart.kind === "bars" ? 16 : 10];
  const { annotations, middles, tall } = rowWords(series, width - 2 * side, thickness);
  // A gap has its verdict's colour: in its entry's, a winner could be red.
  /** @param {Series} row */
  const fill = (row) => (chart.kind === "ratios" ? colour(row.tone) : lookOf(row).colour);
  const all = series.flatMap((row, index) =>
    row.marks.map((mark, nth) => ({ mark, y: middles[index], color: fill(row), ids: [index, nth] })),
  );
  /** @type {(pieces: typeof all, more: Partial<Plotly.PlotData>) => Partial<Plotly.PlotData>} */
  const bars = (pieces, more) => ({
    type: "bar",
    orientation: "h",
    width: thickness,
    x: pieces.map(({ mark }) => place(x, mark.x)),
    y: pieces.map(({ y }) => y),
    customdata: pieces.map(({ ids }) => ids),
    hoverinfo: "none",
    marker: { color: pieces.map(({ mark, color }) => (mark.style === "hollow" ? `${color}60` : color)) },
    ...more,
  });
  const parts = chart.kind === "bars" ? chart.parts.filter(([part]) => all.some(({ mark }) => mark.topic === part && mark.x > 0)) : [];
  const [names, top] = legendOf(parts.map(([part]) => part), width);
  const marks = all.map(({ mark }) => mark);
  const data =
    parts.length > 0
      ? parts.map(([part, color], index) => bars(all.filter(({ mark }) => mark.topic === part), { name: names[index], marker: { color } }))
      : [bars(all, { error_x: whiskers(x, marks, (mark) => mark.x, colour("ink")) })];
  const totals = series.filter((row) => row.marks.length > 0).map((row) => row.marks.reduce((sum, mark) => sum + mark.x, 0));
  const range = rangeOf(x, totals, marks.flatMap((mark) => mark.bounds ?? []));
  const [xaxis, bottom] = axisOf(x, range, width - 2 * side, false);
  const tie = x.scale === "change" ? place(x, x.tie) : 0;
  const shapes = (tie ? all : []).flatMap(({ y }) => {
    const track = { y0: y - thickness / 2, y1: y + thickness / 2 };
    return [
      box("panel", { xref: "paper", x0: 0, x1: 1, ...track }),
      box("band", { x0: -tie, x1: tie, ...track }),
      box("faint", { xsizemode: "pixel", xanchor: 0, x0: -0.75, x1: 0.75, y0: track.y0 - 2, y1: track.y1 + 2 }),
    ];
  });
  // Plotly scrolls a legend that takes over half of the height.
  const length = Math.max(tall, top);
  return {
    data,
    layout: {
      height: top + length + bottom,
      margin: { l: side, r: side, t: top, b: bottom },
      xaxis: { ...xaxis, showgrid: false },
      yaxis: { range: [length, 0], visible: false, fixedrange: true },
      annotations,
      shapes,
      barmode: "stack",
      showlegend: parts.length > 0,
      hovermode: tie ? "y" : "closest",
    },
  };
}

/** @type {(chart: Chart, width: number) => Drawing} */
// oxlint-disable-next-line no-unused-vars -- figures.js calls it.
function drawingOf(chart, width) {
  const { data, layout } = chart.kind === "lines" ? lineChart(chart, width) : rowChart(chart, width);
  const { l = 0, r = 0 } = layout.margin ?? {};
  /** @type {Partial<Plotly.Layout>} */
  const look = {
    width,
    paper_bgcolor: colour("paper"),
    plot_bgcolor: colour("paper"),
    font: { color: colour("faint"), family: FONT, size: SMALL },
    legend: {
      orientation: "h",
      traceorder: "normal",
      x: -l / (width - l - r),
      y: 1.01,
      yanchor: "bottom",
      itemclick: false,
      itemdoubleclick: false,
      font: { color: colour("ink") },
    },
    dragmode: false,
    // With no limit, plotly finds every bar equally near.
    hoverdistance: chart.kind === "lines" ? -1 : 30,
  };
  return { data, layout: { ...layout, ...look } };
}
