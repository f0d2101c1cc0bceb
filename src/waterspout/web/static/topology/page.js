// One topology: its heading, its controls and its tabs.

import { get } from "../shared/api.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { link } from "../shared/route.js";
import { Empty, Outdated, Pending, html, useTitle } from "../shared/view.js";
import { Controls } from "./controls.js";
import { Logs } from "./logs.js";
import { Overview } from "./overview.js";
import { StatusTag, apiOf, isStopped } from "./parts.js";
import { Peek } from "./peek.js";
import { DeadLetters, Errors, errorsOf } from "./problems.js";
import { Workers } from "./tables.js";

const TABS = [
  { path: "overview", title: "Overview", view: Overview, isOpenToReaders: true },
  { path: "workers", title: "Workers", view: Workers, isOpenToReaders: true },
  { path: "errors", title: "Errors", view: Errors, badge: (topology) => errorsOf(topology).length },
  { path: "dead-letters", title: "Dead letters", view: DeadLetters, badge: (topology) => topology.dead_letters },
  { path: "logs", title: "Logs", view: Logs },
  { path: "peek", title: "Peek", view: Peek },
];

export function TopologyPage({ name, tab = "overview", canSteer }) {
  useTitle(name);
  const live = useLive(name, () => get(apiOf(name)));
  const topology = live.data;
  if (!topology) return html`<${Pending} live=${live} />`;

  const tabs = TABS.filter((one) => canSteer || one.isOpenToReaders);
  const current = tabs.find((one) => one.path === tab);
  return html`
    <div class="heading">
      <h1>${name}</h1>
      <${StatusTag} status=${topology.status} />
      ${canSteer && html`<${Controls} topology=${topology} onDone=${live.refresh} />`}
    </div>
    ${isStopped(topology) && html`<${StopNotice} topology=${topology} />`}
    <nav class="tabs" aria-label="Views">
      ${tabs.map(
        (one) => html`
          <a href=${link(["topologies", name, one.path])} aria-current=${one === current ? "page" : null}>
            ${one.title}${
              one.badge?.(topology) > 0 && html`<span class="tag bad">${format.compact(one.badge(topology))}</span>`
            }
          </a>
        `,
      )}
      ${topology.has_traffic && html`<a href=${link(["traffic", name])}>Traffic dashboard</a>`}
    </nav>
    ${
      current
        ? html`<${current.view} topology=${topology} canSteer=${canSteer} />`
        : html`<${Empty} title="There is no such view">${!canSteer && "A read-only link shows figures only."}<//>`
    }
    <${Outdated} live=${live} />
  `;
}

function StopNotice({ topology }) {
  const how = { finished: "reached the end of its input", killed: "was killed", failed: "failed" }[topology.status];
  return html`
    <div class="notice ${topology.status}">
      <p>This topology ${how}. Its state is kept, and these are its last figures.</p>
      ${topology.error && html`<pre>${topology.error}</pre>`}
    </div>
  `;
}
