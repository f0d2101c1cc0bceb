import * as format from "../shared/format.js";
import { useRoute } from "../shared/route.js";
import { Card, Empty, html } from "../shared/view.js";
import { Charts } from "./charts.js";
import { Graph } from "./graph.js";
import { isSpout, isStopped, sum } from "./parts.js";
import { Components, Counters } from "./tables.js";

export function Overview({ topology, canSteer }) {
  const { parameters, linkWith } = useRoute();
  if (!topology.components.length)
    return html`
      <${Empty} title="No figures yet">They appear once it runs.<//>
    `;

  const chosen = topology.components.find((one) => one.name === parameters.component);
  const linkTo = (component) => linkWith({ component: component === chosen ? null : component.name });
  const bottleneck = isStopped(topology) ? null : topology.bottleneck;
  const hint = chosen
    ? html`
        <a href=${linkTo(chosen)}>Show all components</a>
      `
    : bottleneck
      ? html`
          <span class="muted">
            <b class="warning">${bottleneck}</b>
            is the busiest bolt, and the first to need more executors.
          </span>
        `
      : html`
          <span class="muted">Choose a component for its own figures.</span>
        `;
  return html`
    <${Figures} topology=${topology} />
    <${Card} title="Graph" tools=${hint}>
      <${Graph} topology=${topology} bottleneck=${bottleneck} chosen=${chosen} linkTo=${linkTo} canPeek=${canSteer} />
    <//>
    ${
      !isStopped(topology) &&
      html`
        <${Charts} topology=${topology} chosen=${chosen} />
      `
    }
    <${Components} topology=${topology} chosen=${chosen} linkTo=${linkTo} />
    <${Counters} components=${chosen ? [chosen] : topology.components} />
  `;
}

function Figures({ topology }) {
  const { components, checkpoint, workers } = topology;
  const spouts = components.filter(isSpout);
  const slowest = spouts
    .map((one) => one.latency.complete)
    .filter(Boolean)
    .sort((a, b) => b.p99 - a.p99)[0];
  const whileRunning = (text) => (isStopped(topology) ? "–" : text);
  const figures = [
    [
      "Input",
      whileRunning(format.rate(sum(spouts, (one) => one.rates.emitted))),
      `${format.compact(sum(spouts, (one) => one.emitted))} tuples in all`,
    ],
    [
      "Complete latency",
      format.latency(slowest?.median),
      slowest ? `p99 ${format.latency(slowest.p99)}` : "no tracked tuples",
    ],
    [
      "Failed",
      format.compact(sum(spouts, (one) => one.failed)),
      `${format.compact(sum(spouts, (one) => one.acked))} acked`,
    ],
    [
      "Checkpoint",
      checkpoint
        ? `${checkpoint.age_seconds < 10 ? `${checkpoint.age_seconds.toFixed(1)}s` : format.duration(checkpoint.age_seconds)} ago`
        : "–",
      checkpoint
        ? `${format.bytes(checkpoint.size_bytes)} in ${format.latency(checkpoint.duration_seconds)}`
        : "none yet",
    ],
    [
      "Workers",
      whileRunning(workers.length),
      `${format.plural(
        sum(components, (one) => one.executors),
        "executor",
      )}, ${format.plural(
        sum(components, (one) => one.tasks),
        "task",
      )}`,
    ],
    ["Uptime", whileRunning(format.duration(topology.uptime_seconds)), format.plural(topology.restarts, "restart")],
  ];
  return html`
    <section class="card" aria-label="Figures">
      <div class="figures">
        ${figures.map(
          ([label, value, detail]) => html`
            <div class="figure">
              <span>${label}</span>
              <b>${value}</b>
              <span>${detail}</span>
            </div>
          `,
        )}
      </div>
    </section>
  `;
}
