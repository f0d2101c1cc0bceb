// The log viewer. It follows the end of the log, and stands still once the reader scrolls up.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { get } from "../shared/api.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { useRoute } from "../shared/route.js";
import { Card, Check, Empty, Pending, Search, Select, html } from "../shared/view.js";
import { ComponentFilter, apiOf, sourceOf } from "./parts.js";

const KEPT_RECORDS = 1000;
const LEVELS = [
  ["", "All levels"],
  ["INFO", "Info and above"],
  ["WARNING", "Warnings and errors"],
  ["ERROR", "Errors"],
];
const TONES = { WARNING: "warning", STDERR: "warning", ERROR: "bad", CRITICAL: "bad" };

let nextRecordKey = 0;

export function Logs({ topology }) {
  const { parameters, adjust } = useRoute();
  const { component, task, worker, level, search } = parameters;
  const filters = { component, task, worker, level, search };
  const [isFollowing, setFollowing] = useState(true);

  async function load(earlier = { records: [] }) {
    const { records, cursor, is_cut } = await get(`${apiOf(topology.name)}/logs`, {
      ...filters,
      after: earlier.cursor,
    });
    const keyed = records.map((record) => ({ ...record, key: nextRecordKey++ }));
    // What is shown has no gap: where the log has outrun the page, the older records go.
    if (is_cut) return { cursor, records: keyed };
    return { cursor, records: records.length ? [...earlier.records, ...keyed].slice(-KEPT_RECORDS) : earlier.records };
  }
  const live = useLive(JSON.stringify(filters), load, { paused: !isFollowing });
  const records = live.data?.records;

  const pane = useRef();
  useLayoutEffect(() => setFollowing(true), [JSON.stringify(filters)]);
  useLayoutEffect(() => {
    if (isFollowing) pane.current.scrollTop = pane.current.scrollHeight;
  }, [records, isFollowing]);
  const onScroll = ({ target }) => setFollowing(target.scrollHeight - target.scrollTop - target.clientHeight < 8);

  const tools = html`
    <div class="tools">
      <${Search} label="Search the log" value=${search} onChange=${(text) => adjust({ search: text })} />
      <${ComponentFilter} topology=${topology} value=${component} onChange=${(name) => adjust({ component: name })} />
      <${Select} label="Level" options=${LEVELS} value=${level} onChange=${(least) => adjust({ level: least })} />
      ${["task", "worker"].map(
        (name) =>
          filters[name] &&
          html`
            <button title="Remove this filter" onClick=${() => adjust({ [name]: null })}>
              ${name} ${filters[name]} ×
            </button>
          `,
      )}
      <${Check} label="Follow" isOn=${isFollowing} onChange=${setFollowing} />
    </div>
  `;
  return html`
    <${Card} title="Logs" tools=${tools}>
      <div
        class="log"
        role="log"
        aria-live="off"
        aria-label="Log records"
        tabindex="0"
        ref=${pane}
        onScroll=${onScroll}
      >
        ${!records && html`<${Pending} live=${live} />`}
        ${records?.length === 0 && html`<${Empty} title="No records match" />`}
        ${records?.map((record) => html`<${Record} key=${record.key} record=${record} search=${search} />`)}
      </div>
    <//>
  `;
}

function Record({ record, search }) {
  return html`
    <div class="record">
      <time>${format.moment(record.time)}</time>
      <span class="level ${TONES[record.level] ?? "muted"}">${record.level.toLowerCase()}</span>
      <span class="source" title=${sourceOf(record)}>${sourceOf(record)}</span>
      <pre>${search ? marked(record.message, search) : record.message}</pre>
    </div>
  `;
}

function marked(text, search) {
  const pattern = new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, index) => (index % 2 ? html`<mark>${part}</mark>` : part));
}
