// What several of the topology pages share.

import { percent } from "../shared/format.js";
import { link } from "../shared/route.js";
import { Select, html } from "../shared/view.js";

const TONES = { active: "good", inactive: "warning", rebalancing: "warning", recovering: "warning", failed: "bad" };
const STOPPED = ["finished", "killed", "failed"];

export const isStopped = (topology) => STOPPED.includes(topology.status);
export const isSpout = (component) => component.kind === "spout";
export const apiOf = (name) => `api/topologies/${encodeURIComponent(name)}`;
export const numberColumn = (title, cell, hint) => ({ title, cell, hint, kind: "number" });

/** Where a record or a dead letter comes from. */
export function sourceOf({ component, task, worker }) {
  if (component) return task == null ? component : `${component}:${task}`;
  return worker == null ? "waterspout" : `worker-${worker}`;
}

export const groupingOf = ({ grouping, keys }) => (keys.length ? `${grouping}: ${keys.join(", ")}` : grouping);

export function peekLink(topology, { source, stream }) {
  return isStopped(topology) ? null : link(["topologies", topology.name, "peek"], { component: source, stream });
}

export function ComponentFilter({ topology, ...rest }) {
  const options = [["", "All components"], ...topology.components.map(({ name }) => [name, name])];
  return html`<${Select} label="Component" options=${options} ...${rest} />`;
}

export function StatusTag({ status }) {
  return html`<span class="tag dot status ${TONES[status] ?? "muted"}">${status}</span>`;
}

export function Meter({ share }) {
  const tone = share >= 0.9 ? "bad" : share >= 0.5 ? "warning" : "";
  return html`
    <span class="meter">
      <i><i class=${tone} style=${{ width: `${share * 100}%` }}></i></i>
      <span>${percent(share)}</span>
    </span>
  `;
}
