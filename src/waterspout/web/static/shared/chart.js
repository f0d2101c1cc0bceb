// Lines over time, drawn by uPlot. The pointer or the arrow keys pick a point and show its values.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { html } from "./view.js";

// A canvas can't follow a change of theme by itself.
const GREY = "#7d8a9c";
const GRID = "#7d8a9c26";
const FONT = "12px Inter, system-ui, sans-serif";
export const COLOURS = ["#1d8fe0", "#e58a1f", "#17a589", "#a06be0", "#e0568a", "#8a9a2b", "#5c6fe8", "#b5794f"];

/**
 * `times` are epoch seconds, and each of `series` is `{ label, values, colour, isFilled, isDashed }`.
 * `timeAxis` is `{ label(time), tick(time), steps, isUtc }`, with the allowed steps between ticks in seconds.
 * `scale` is "whole" for counts, "log" for values far apart, or nothing.
 */
export function Chart({ label, times, series, timeAxis, format, tickFormat = format, scale, height, onPick }) {
  const holder = useRef();
  const plot = useRef();
  const [index, setIndex] = useState(null);
  const data = [times, ...series.map((one) => one.values)];

  useLayoutEffect(() => {
    const size = () => ({ width: holder.current.clientWidth, height });
    const hooks = { setCursor: [(chart) => setIndex(chart.cursor.idx)] };
    const chart = new uPlot(
      { ...size(), ...options(series, timeAxis, tickFormat, scale), hooks },
      data,
      holder.current,
    );
    const observer = new ResizeObserver(() => chart.setSize(size()));
    observer.observe(holder.current);
    document.fonts.ready.then(() => plot.current === chart && chart.redraw(false, true));
    plot.current = chart;
    return () => {
      observer.disconnect();
      chart.destroy();
      plot.current = null;
    };
  }, [JSON.stringify(series.map((one) => one.label)), timeAxis, tickFormat]);
  useLayoutEffect(() => plot.current.setData(data), [JSON.stringify(data)]);

  const isPicked = index != null && index < times.length;
  const pick = () => isPicked && onPick?.(times[index]);
  function onKeyDown(event) {
    if (event.key === "Enter") pick();
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const next = Math.max(0, Math.min(times.length - 1, isPicked ? index + step : times.length - 1));
    plot.current.setCursor({ left: plot.current.valToPos(times[next], "x"), top: 0 });
  }

  return html`
    <div
      class="chart"
      role="group"
      aria-label=${label}
      tabindex="0"
      onKeyDown=${onKeyDown}
      onBlur=${() => plot.current?.setCursor({ left: -10, top: -10 })}
    >
      <div ref=${holder} class=${onPick && "pickable"} onClick=${pick}></div>
      ${
        isPicked &&
        html`
          <div class="tooltip ${index < times.length / 2 ? "right" : "left"}" role="status">
            <strong>${timeAxis.label(times[index])}</strong>
            ${series.map(
              (one) => html`
                <div>
                  <${Key} series=${one} />
                  <b>${format(one.values[index])}</b>
                </div>
              `,
            )}
          </div>
        `
      }
      ${series.length > 1 && html` <div class="legend">${series.map((one) => html`<${Key} series=${one} />`)}</div> `}
    </div>
  `;
}

function Key({ series }) {
  const style = { borderColor: series.colour ?? GREY, borderTopStyle: series.isDashed ? "dotted" : "solid" };
  return html`
    <span class="key">
      <i style=${style}></i>
      ${series.label}
    </span>
  `;
}

function options(series, timeAxis, tickFormat, scale) {
  const [step] = timeAxis.steps;
  const axis = { stroke: GREY, font: FONT, gap: 9, ticks: { show: false } };
  const wholeSteps = [...Array(13).keys()].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
  return {
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 8 } },
    padding: [10, 30, 0, 0],
    ...(timeAxis.isUtc && { tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC") }),
    scales: {
      x: {
        range: ({ data: [times] }) =>
          times.length > 1 ? [times[0], times.at(-1)] : [times[0] - step, times[0] + step],
      },
      y:
        scale === "log"
          ? { distr: 3, range: (_, least, most) => uPlot.rangeLog(least, most, 10, true) }
          : { range: (_, __, most) => [0, most ? most * 1.1 : 1] },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        size: 34,
        space: 66,
        incrs: timeAxis.steps,
        values: (_, ticks) => ticks.map(timeAxis.tick),
      },
      {
        ...axis,
        grid: { stroke: GRID, width: 1 },
        size: 66,
        space: 36,
        ...(scale === "whole" && { incrs: wholeSteps }),
        ...(scale === "log" && { splits: powersOfTen, filter: (_, ticks) => ticks }),
        values: (_, ticks) => ticks.map(tickFormat),
      },
    ],
    series: [{}, ...series.map(line)],
  };
}

function powersOfTen(_, __, least, most) {
  const [first, last] = [least, most].map((value) => Math.round(Math.log10(value)));
  return Array.from({ length: last - first + 1 }, (_, at) => 10 ** (first + at));
}

function line({ colour = GREY, isFilled, isDashed }) {
  function fading({ ctx, bbox }) {
    const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    gradient.addColorStop(0, `${colour}48`);
    gradient.addColorStop(1, `${colour}04`);
    return gradient;
  }
  // A value between two gaps has no line, and would be invisible without a dot.
  const loneValues = (chart, seriesIndex) =>
    chart.data[seriesIndex].flatMap((value, at, all) =>
      value != null && (all[at - 1] ?? all[at + 1]) == null ? [at] : [],
    );
  return {
    stroke: colour,
    width: isDashed ? 1.25 : 2,
    dash: isDashed ? [4, 4] : [],
    fill: isFilled ? fading : null,
    points: { show: false, filter: loneValues, size: 6, fill: colour },
  };
}
