// Throughput and latency over the last ten minutes: a line for each component, or one component in detail.

import { useState } from "preact/hooks";
import { get } from "../shared/api.js";
import { COLOURS, Chart } from "../shared/chart.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { Card, Empty, Switch, html } from "../shared/view.js";
import { apiOf, isSpout } from "./parts.js";

const KEPT_POINTS = 600;
const COUNT_COLOURS = { executed: COLOURS[0], emitted: COLOURS[3], acked: COLOURS[2], failed: "#e0455a" };
const TIME_AXIS = { label: format.clock, tick: format.clock, steps: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600] };

export function Charts({ topology, chosen }) {
  const [quantile, setQuantile] = useState("median");
  const live = useLive(
    topology.started_at,
    async (earlier = []) => {
      const newer = await get(`${apiOf(topology.name)}/history`, { after: earlier.at(-1)?.time });
      return [...earlier, ...newer].slice(-KEPT_POINTS);
    },
    { seconds: 2 },
  );
  const points = live.data ?? [];

  const line = (label, { name }, read) => ({
    label,
    values: points.map(({ components }) => (Object.hasOwn(components, name) ? read(components[name]) : null) ?? null),
  });
  const throughput = chosen
    ? [isSpout(chosen) ? [] : "executed", "emitted", "acked", "failed"]
        .flat()
        .map((count) => ({ ...line(count, chosen, (at) => at.rates[count]), colour: COUNT_COLOURS[count] }))
    : topology.components.map((one) => line(one.name, one, (at) => at.rates[isSpout(one) ? "emitted" : "executed"]));
  const latency = chosen
    ? latencyKinds(chosen).map((kind) => line(kind, chosen, (at) => at.latency[kind]?.[quantile] || null))
    : topology.components.map((one) =>
        line(one.name, one, (at) => at.latency[latencyKinds(one)[0]]?.[quantile] || null),
      );

  const title = (what) => (chosen ? `${what} of ${chosen.name}` : what);
  const quantiles = html`
    <${Switch} label="Quantile" options=${{ median: "Median", p99: "p99" }} value=${quantile} onChange=${setQuantile} />
  `;
  return html`
    <div class="pair">
      <${Card} title=${title("Throughput")} tools=${html`<span class="muted">tuples a second</span>`}>
        <${Lines}
          label="Throughput"
          points=${points}
          lines=${throughput}
          format=${format.rate}
          tickFormat=${format.compact}
        />
      <//>
      <${Card} title=${title("Latency")} tools=${quantiles}>
        <${Lines} label="Latency" points=${points} lines=${latency} format=${format.latency} scale="log" />
      <//>
    </div>
  `;
}

function latencyKinds(component) {
  return isSpout(component) ? ["complete"] : ["execute", "process"];
}

function Lines({ points, lines, ...rest }) {
  const series = lines
    .map((one, index) => ({ ...one, colour: one.colour ?? COLOURS[index % COLOURS.length] }))
    .filter((one) => one.values.some((value) => value !== null));
  if (points.length < 2 || !series.length) return html`<${Empty} title="Nothing measured yet" />`;
  return html`
    <${Chart}
      times=${points.map((point) => point.time)}
      series=${series}
      timeAxis=${TIME_AXIS}
      height=${180}
      ...${rest}
    />
  `;
}
