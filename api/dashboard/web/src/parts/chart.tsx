import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { age, timeOfDay } from "../data/format";
import { useStore } from "../data/store";
import { useWidth } from "./frame";
import { theme } from "./theme";

export interface Series {
  /** The name of a colour of the style sheet. */
  colour: string;
  values: (number | null)[];
  bars?: boolean;
}

interface ChartProps {
  label: string;
  /** In milliseconds. */
  times: number[];
  series: Series[];
  format: (value: number) => string;
  /** Whether the values are whole numbers. */
  counts?: boolean;
  /** Whether the last time is not the present. */
  old?: boolean;
}

const height = 84;
/** A new chart spans this many seconds, and then grows with its data. */
const shortestSpan = 30;

/** A canvas cannot use the style sheet's colours, so an element resolves them for it. */
function resolve(host: HTMLElement, colour: string, opacity = 100): () => string {
  return () => {
    host.style.outlineColor = `color-mix(in srgb, var(--${colour}) ${opacity}%, transparent)`;
    return getComputedStyle(host).outlineColor;
  };
}

function options(host: HTMLElement, readout: HTMLElement, { series, format, counts }: ChartProps): uPlot.Options {
  const showReading = ({ cursor: { idx }, data: [times, ...lines] }: uPlot) => {
    const values = lines.flatMap((line) => line[idx ?? -1] ?? []).map(format);
    readout.textContent = values.length ? [timeOfDay(1000 * times[idx!]!), ...values].join(" · ") : "";
  };
  return {
    width: host.clientWidth,
    height,
    padding: [8, 2, 6, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [showReading] },
    scales: {
      x: { range: (_, min, max) => [Math.min(min, max - shortestSpan), max] },
      y: { range: (_, _min, max) => [0, max ? max * 1.1 : 1] },
    },
    axes: [
      { show: false },
      {
        stroke: resolve(host, "quiet"),
        font: `11px ${getComputedStyle(host).fontFamily}`,
        ticks: { show: false },
        size: 46,
        gap: 4,
        space: 22,
        grid: { stroke: resolve(host, "line"), width: 1 },
        values: (_, at) => at.map((value) => (counts && value % 1 ? "" : value ? format(value) : "0")),
      },
    ],
    series: [
      {},
      ...series.map(({ colour, bars }) => ({
        stroke: resolve(host, colour),
        fill: resolve(host, colour, bars ? 100 : 10),
        width: bars ? 0 : 1.5,
        points: { show: false },
        ...(bars && { paths: uPlot.paths.bars!({ size: [0.7, 6] }) }),
      })),
    ],
  };
}

/** A small chart of the last minutes. */
export function Chart(props: ChartProps) {
  const [host, width] = useWidth();
  const readout = useRef<HTMLSpanElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const colours = useStore(theme);

  useEffect(() => {
    plot.current = new uPlot(options(host.current!, readout.current!, props), undefined, host.current!);
    return () => plot.current?.destroy();
  }, []);
  useEffect(() => plot.current?.setSize({ width: host.current!.clientWidth, height }), [width]);
  useEffect(
    () => plot.current?.setData([props.times.map((ms) => ms / 1000), ...props.series.map(({ values }) => values)]),
    [props.times.at(-1), colours],
  );

  const end = props.times.at(-1) ?? 0;
  const spanned = Math.max(1000 * shortestSpan, end - (props.times[0] ?? 0));
  return (
    <div class="chart" role="img" aria-label={props.label}>
      <span ref={readout} class="readout" />
      <div ref={host} />
      <footer>
        <span>{props.old ? timeOfDay(end - spanned) : `${age(spanned)} ago`}</span>
        <span>{props.old ? timeOfDay(end) : "now"}</span>
      </footer>
    </div>
  );
}
