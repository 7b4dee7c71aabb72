// What chart.rs, axis.rs and entries.rs write for the scripts. Their comments explain the fields.

type Tick = [number, string];

type Axis = { title: string; includes: number[] } & (
  | { scale: "change"; baseline: number | null; tie: number }
  | { scale: "time" }
  | { scale: "linear"; suffix: string; prefixed: boolean }
  | { scale: "stops"; stops: Tick[] }
);

interface Mark {
  x: number;
  y: number | null;
  bounds: [number, number] | null;
  style: "solid" | "hollow" | "bare";
  topic: string;
  text: string;
}

interface Series {
  entries: number[];
  label: string;
  detail: string;
  figure: string;
  tone: string;
  remark: string;
  marks: Mark[];
}

type Chart = { title: string; subject: string; note: string; x: Axis; series: Series[] } & (
  | { kind: "ratios" }
  | { kind: "bars"; parts: [string, string][] }
  | { kind: "lines"; y: Axis }
);

interface Look {
  label: string;
  colour: string;
  dash: Plotly.Dash;
  symbol: string;
}

interface FlameGraph {
  svg: string;
  script: string;
  micros: number | null;
}

/** A chart in plotly's terms. A point's `customdata` is the index of its series, and of its mark. */
interface Drawing {
  data: Partial<Plotly.PlotData>[];
  layout: Partial<Plotly.Layout> & { height: number };
}
