// One page's own history.

import { COLOURS, Chart } from "../shared/chart.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { sum } from "../shared/sum.js";
import { Dialog, Figure, Pending, html } from "../shared/view.js";
import * as dates from "./dates.js";

const FIGURES = { uv: "Visitors", pv: "Page views", entries: "Entries", exits: "Exits" };

export function PageHistory({ path, choice, source, onClose }) {
  const live = useLive(path, () => source.pageHistory(choice, path), { paused: !source.isLive });
  return html`
    <${Dialog} title=${path} wide onClose=${onClose}>
      ${live.data ? html`<${History} ...${live.data} />` : html`<${Pending} live=${live} />`}
    <//>
  `;
}

function History({ chart, unit, period }) {
  const series = ["pv", "uv"].map((field, at) => ({
    label: FIGURES[field],
    values: chart[field],
    colour: COLOURS[at],
    isFilled: at === 0,
  }));
  return html`
    <div class="figures">
      ${Object.entries(FIGURES).map(
        ([field, title]) => html`<${Figure} label=${title} value=${format.count(sum(chart[field]))} />`,
      )}
    </div>
    <p class="note">By ${unit}, ${dates.range(period)}</p>
    <${Chart}
      label="History"
      times=${chart.times}
      series=${series}
      timeAxis=${dates.TIME_AXES[unit]}
      format=${format.count}
      tickFormat=${format.compact}
      scale="whole"
      height=${220}
    />
  `;
}
