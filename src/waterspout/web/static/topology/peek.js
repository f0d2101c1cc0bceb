// A few of the latest tuples of any stream.

import { useState } from "preact/hooks";
import { get } from "../shared/api.js";
import { useLive } from "../shared/live.js";
import { useRoute } from "../shared/route.js";
import { Card, Check, Empty, Pending, Select, Table, html } from "../shared/view.js";
import { apiOf, isStopped } from "./parts.js";

export function Peek({ topology }) {
  const { parameters, adjust } = useRoute();
  const [isLive, setLive] = useState(true);
  const streams = topology.components.flatMap((one) =>
    Object.keys(one.streams).map((stream) => ({ component: one.name, stream })),
  );
  if (isStopped(topology) || !streams.length) {
    return html`
      <${Card} title="Latest tuples">
        <${Empty} title="Nothing to peek at">Only a running topology has live tuples.<//>
      <//>
    `;
  }

  const index = Math.max(
    0,
    streams.findIndex((one) => one.component === parameters.component && one.stream === parameters.stream),
  );
  const options = streams.map(({ component, stream }, at) => [
    at,
    stream === "default" ? component : `${component} · ${stream}`,
  ]);
  const tools = html`
    <div class="tools">
      <${Select} label="Stream" options=${options} value=${index} onChange=${(at) => adjust(streams[at])} />
      <${Check} label="Live" isOn=${isLive} onChange=${setLive} />
    </div>
  `;
  return html`
    <${Card} title="Latest tuples" tools=${tools}>
      <${Tuples} name=${topology.name} stream=${streams[index]} isLive=${isLive} />
    <//>
  `;
}

function Tuples({ name, stream, isLive }) {
  const live = useLive(JSON.stringify(stream), () => get(`${apiOf(name)}/peek`, stream), {
    seconds: 2,
    paused: !isLive,
  });
  if (!live.data) return html`<${Pending} live=${live} />`;
  if (!live.data.tuples.length)
    return html`<${Empty} title="No tuples yet">Nothing has been emitted on this stream.<//>`;

  const columns = [
    { title: "Task", cell: (tuple) => tuple.task },
    ...live.data.fields.map((title, at) => ({
      title,
      kind: "wide",
      cell: (tuple) => html`<code>${tuple.values[at]}</code>`,
    })),
  ];
  return html`<${Table} label="Tuples" columns=${columns} rows=${live.data.tuples} />`;
}
