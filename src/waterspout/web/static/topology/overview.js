// A topology's first tab: its headline figures, graph, charts and tables.

import * as format from "../shared/format.js";
import { useRoute } from "../shared/route.js";
import { sum } from "../shared/sum.js";
import { Card, Empty, Figure, html } from "../shared/view.js";
import { Charts } from "./charts.js";
import { Graph } from "./graph.js";
import { isSpout, isStopped } from "./parts.js";
import { Components, Counters, Streams } from "./tables.js";

export function Overview({ topology, canSteer }) {
  const { parameters, linkWith } = useRoute();
  if (!topology.components.length) return html`<${Empty} title="No figures yet">They appear once it runs.<//>`;

  const chosen = topology.components.find((one) => one.name === parameters.component);
  const linkTo = (component) => linkWith({ component: component === chosen ? null : component.name });
  const bottleneck = isStopped(topology) ? null : topology.bottleneck;
  return html`
    <${Figures} topology=${topology} />
    <${Card} title="Graph" tools=${chosen ? html`<a href=${linkTo(chosen)}>Show all components</a>` : hint(bottleneck)}>
      <${Graph} topology=${topology} bottleneck=${bottleneck} chosen=${chosen} linkTo=${linkTo} canPeek=${canSteer} />
    <//>
    ${!isStopped(topology) && html`<${Charts} topology=${topology} chosen=${chosen} />`}
    <${Components} topology=${topology} chosen=${chosen} linkTo=${linkTo} />
    <${Streams} topology=${topology} chosen=${chosen} canPeek=${canSteer} />
    <${Counters} components=${chosen ? [chosen] : topology.components} />
  `;
}

function hint(bottleneck) {
  if (!bottleneck) return html`<span class="muted">Choose a component for its own figures.</span>`;
  return html`<span class="muted"><b class="warning">${bottleneck}</b> is the first to need more executors.</span>`;
}

function Figures({ topology }) {
  const { components, checkpoint, workers } = topology;
  const spouts = components.filter(isSpout);
  const [emitted, acked, failed] = ["emitted", "acked", "failed"].map((count) => sum(spouts, (one) => one[count]));
  const [executors, tasks] = ["executors", "tasks"].map((count) => sum(components, (one) => one[count]));
  const rate = sum(spouts, (one) => one.rates.emitted);
  const [slowest] = spouts.flatMap((one) => one.latency.complete ?? []).sort((a, b) => b.p99 - a.p99);
  const whileRunning = (text) => (isStopped(topology) ? "–" : text);
  return html`
    <section class="card" aria-label="Figures">
      <div class="figures">
        <${Figure} label="Input" value=${whileRunning(format.rate(rate))}>${format.compact(emitted)} tuples in all<//>
        <${Figure} label="Complete latency" value=${format.latency(slowest?.median)}>
          ${slowest ? `p99 ${format.latency(slowest.p99)}` : "no tracked tuples"}
        <//>
        <${Figure} label="Failed" value=${format.compact(failed)}>${format.compact(acked)} acked<//>
        <${Figure} label="Checkpoint" value=${format.ago(checkpoint?.age_seconds)}>
          ${checkpoint && `${format.bytes(checkpoint.size_bytes)} in ${format.latency(checkpoint.duration_seconds)}`}
        <//>
        <${Figure} label="Workers" value=${whileRunning(workers.length)}>
          ${format.plural(executors, "executor")}, ${format.plural(tasks, "task")}
        <//>
        <${Figure} label="Uptime" value=${whileRunning(format.duration(topology.uptime_seconds))}>
          ${format.plural(topology.restarts, "restart")}
        <//>
      </div>
    </section>
  `;
}
