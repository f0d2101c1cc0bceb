// The tables of components, streams, counters, workers, executors and tasks.

import * as format from "../shared/format.js";
import { link, useRoute } from "../shared/route.js";
import { Card, Empty, Table, html } from "../shared/view.js";
import { ComponentFilter, Meter, groupingOf, isSpout, isStopped, numberColumn, peekLink } from "./parts.js";

const MOST_TASKS = 256;

const COUNTS = [
  numberColumn("Emitted", (row) => countCell(row.emitted), "Tuples emitted"),
  numberColumn("Transferred", (row) => countCell(row.transferred), "Deliveries to subscribers"),
  numberColumn("Executed", (row) => countCell(row.executed)),
  numberColumn("Acked", (row) => countCell(row.acked)),
  numberColumn("Failed", (row) => html`<span class=${row.failed > 0 && "bad"}>${countCell(row.failed)}</span>`),
];

const LATENCIES = [
  latencyColumn("Execute", "execute", "Time in execute"),
  latencyColumn("Process", "process", "From a tuple's arrival to its ack"),
  latencyColumn("Complete", "complete", "From a spout's emit until the whole tree is acked"),
];

const LOAD = [
  numberColumn(
    "Capacity",
    // A spout that waits for input is inside its hook too, so its share says nothing.
    (row) => (isSpout(row) ? "–" : html`<${Meter} share=${row.capacity} />`),
    "Share of time that the busiest executor works",
  ),
  numberColumn("Queue", (row) => format.percent(row.queue_fill), "How full the fullest input queue is"),
  numberColumn("Lag", (row) => format.compact(row.lag), "How far a spout is behind its source"),
];

const measuresOf = (topology) => [...COUNTS, ...LATENCIES, ...(isStopped(topology) ? [] : LOAD)];

/** A large count is rounded, and its tooltip has the exact one. */
function countCell(amount) {
  return html`
    <span title=${format.count(amount)}>${amount < 100_000 ? format.count(amount) : format.compact(amount)}</span>
  `;
}

function latencyColumn(title, kind, hint) {
  const cell = ({ latency: { [kind]: quantiles } }) =>
    quantiles
      ? html`
          ${format.latency(quantiles.median)}
          <small>p99 ${format.latency(quantiles.p99)}</small>
        `
      : "–";
  return numberColumn(title, cell, `${hint}: the median, and the 99th percentile`);
}

export function Components({ topology, chosen, linkTo }) {
  if (chosen) return html`<${Executors} topology=${topology} components=${[chosen]} />`;
  const name = (one) => html`
    <a href=${linkTo(one)}><b>${one.name}</b></a>
    <small>${format.plural(one.executors, "executor")}, ${format.plural(one.tasks, "task")}</small>
  `;
  const columns = [{ title: "Component", cell: name }, ...measuresOf(topology)];
  return html`<${TableCard} title="Components" columns=${columns} rows=${topology.components} />`;
}

export function Streams({ topology, chosen, canPeek }) {
  const rows = topology.edges.filter((edge) => !chosen || [edge.source, edge.target].includes(chosen.name));
  const columns = [
    { title: "From", cell: (edge) => edge.source },
    { title: "To", cell: (edge) => edge.target },
    {
      title: "Stream",
      cell: (edge) =>
        canPeek && !isStopped(topology) ? html`<a href=${peekLink(topology, edge)}>${edge.stream}</a>` : edge.stream,
    },
    { title: "Grouping", cell: groupingOf },
    numberColumn("Transferred", (edge) => countCell(edge.transferred)),
    numberColumn("Rate", (edge) => format.rate(isStopped(topology) ? null : edge.rate)),
  ];
  return rows.length > 0 && html`<${TableCard} title="Streams" columns=${columns} rows=${rows} />`;
}

export function Counters({ components }) {
  const rows = components.flatMap((one) =>
    [
      ["counter", one.counters],
      ["gauge", one.gauges],
    ].flatMap(([kind, values]) =>
      Object.entries(values).map(([name, value]) => ({ component: one.name, name, kind, value })),
    ),
  );
  const columns = [
    { title: "Name", cell: (row) => row.name },
    { title: "Component", cell: (row) => row.component },
    { title: "Kind", cell: (row) => row.kind },
    numberColumn("Value", (row) => format.decimal(row.value)),
  ];
  return rows.length > 0 && html`<${TableCard} title="Counters and gauges" columns=${columns} rows=${rows} />`;
}

export function Workers({ topology, canSteer }) {
  const { parameters, adjust } = useRoute();
  const components = topology.components.filter((one) => one.name === (parameters.component ?? one.name));
  const tasks = rowsOf(components, "by_task");
  const logLink = (filter) => html`<a href=${link(["topologies", topology.name, "logs"], filter)}>Logs</a>`;
  const logColumn = (filterOf) => (canSteer ? [numberColumn("Log", (row) => logLink(filterOf(row)))] : []);
  const namesOn = ({ index }) =>
    topology.components.filter((one) => one.by_executor.some(({ worker }) => worker === index)).map((one) => one.name);

  const workerColumns = [
    { title: "Worker", cell: (row) => row.index },
    { title: "Node", cell: (row) => row.node ?? "–" },
    { title: "Process", cell: (row) => row.pid },
    { title: "Runs", cell: (row) => namesOn(row).join(", "), kind: "wide" },
    numberColumn("Executors", (row) => row.executors.length),
    numberColumn("Memory", (row) => format.bytes(row.memory_bytes)),
    ...logColumn((row) => ({ worker: row.index })),
  ];
  const taskColumns = [
    { title: "Task", cell: (row) => row.id },
    { title: "Component", cell: (row) => row.component },
    { title: "Executor", cell: (row) => row.executor },
    { title: "Worker", cell: (row) => row.worker },
    ...COUNTS,
    ...logColumn((row) => ({ task: row.id })),
  ];
  const filter = html`
    <${ComponentFilter}
      topology=${topology}
      value=${parameters.component}
      onChange=${(component) => adjust({ component })}
    />
  `;
  return html`
    ${
      topology.workers.length
        ? html`<${TableCard} title="Workers" columns=${workerColumns} rows=${topology.workers} />`
        : html`<${Card} title="Workers"><${Empty} title="No workers are running" /><//>`
    }
    <${Executors} topology=${topology} components=${components} tools=${filter} />
    <${TableCard}
      title="Tasks"
      columns=${taskColumns}
      rows=${tasks.slice(0, MOST_TASKS)}
      tools=${
        tasks.length > MOST_TASKS &&
        html`<span class="muted">The first ${MOST_TASKS} of ${format.count(tasks.length)}</span>`
      }
    />
  `;
}

function Executors({ topology, components, tools }) {
  const tasks = ({ tasks: [first, ...others] }) =>
    others.length ? `tasks ${first}–${others.at(-1)}` : `task ${first}`;
  const name = (row) => html`
    <b>${row.component}</b>
    <span class="muted">#${row.id}</span>
    <small>worker ${row.worker}, ${tasks(row)}</small>
  `;
  const columns = [{ title: "Executor", cell: name }, ...measuresOf(topology)];
  return html`
    <${TableCard} title="Executors" tools=${tools} columns=${columns} rows=${rowsOf(components, "by_executor")} />
  `;
}

function rowsOf(components, list) {
  return components.flatMap((one) => one[list].map((row) => ({ ...row, component: one.name, kind: one.kind })));
}

function TableCard({ title, tools, ...table }) {
  return html`<${Card} title=${title} tools=${tools}><${Table} label=${title} ...${table} /><//>`;
}
