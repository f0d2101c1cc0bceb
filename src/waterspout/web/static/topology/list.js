// The front page: every named run, running ones first.

import { get } from "../shared/api.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { link } from "../shared/route.js";
import { Empty, Outdated, Pending, Table, html, useTitle } from "../shared/view.js";
import { StatusTag, isStopped, numberColumn } from "./parts.js";

const whileRunning = (cell) => (topology) => (isStopped(topology) ? "–" : cell(topology));

const COLUMNS = [
  { title: "Name", cell: nameCell },
  { title: "Status", cell: ({ status }) => html`<${StatusTag} status=${status} />` },
  numberColumn(
    "Input",
    whileRunning((one) => format.rate(one.rate)),
    "Tuples that the spouts emit",
  ),
  numberColumn(
    "Workers",
    whileRunning((one) => one.workers.length),
  ),
  numberColumn(
    "Uptime",
    whileRunning((one) => format.duration(one.uptime_seconds)),
  ),
  numberColumn("Restarts", (one) => format.count(one.restarts)),
  numberColumn("Dead letters", (one) => format.count(one.dead_letters)),
  {
    title: "Bottleneck",
    kind: "number",
    cell: whileRunning((one) => (one.bottleneck ? html`<span class="warning">${one.bottleneck}</span>` : "–")),
  },
];

function nameCell({ name, has_traffic }) {
  return html`
    <a href=${link(["topologies", name])}><b>${name}</b></a>
    ${has_traffic && html`<a class="tag aside" href=${link(["traffic", name])}>Traffic dashboard</a>`}
  `;
}

export function TopologyList() {
  useTitle("Topologies");
  const live = useLive("list", () => get("api/topologies"), { seconds: 2 });
  if (!live.data) return html`<${Pending} live=${live} />`;

  const running = live.data.filter((one) => !isStopped(one));
  const stopped = live.data.filter(isStopped);
  return html`
    <div class="heading">
      <h1>Topologies</h1>
      <span class="muted">${running.length} running, ${stopped.length} stopped</span>
    </div>
    <div class="card">
      ${
        live.data.length
          ? html`
              <${Table}
                label="Topologies"
                columns=${COLUMNS}
                rows=${[...running, ...stopped]}
                keyOf=${(one) => one.name}
              />
            `
          : html`
              <${Empty} title="No topologies yet">
                Start one with
                <code>waterspout submit app.py NAME</code>
              <//>
            `
      }
    </div>
    <${Outdated} live=${live} />
  `;
}
