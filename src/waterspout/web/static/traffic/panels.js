// The cards under the chart: ranked lists with bars.

import { useState } from "preact/hooks";
import * as format from "../shared/format.js";
import { useRoute } from "../shared/route.js";
import { Card, Dialog, Empty, Pending, Search, Switch, html } from "../shared/view.js";
import { CARDS } from "./lists.js";

const SHOWN_ROWS = 9;
const LONG_TAIL = "(other)";

export function Panels({ view, ...rest }) {
  // A log without referrers or agents gets no empty cards for them.
  const cards = Object.entries(CARDS)
    .map(([title, lists]) => ({ title, lists: lists.filter((list) => list.rowsOf(view).length) }))
    .filter((card) => card.lists.length);
  return html`
    <div class="pair panels">
      ${cards.map((card) => html`<${Panel} key=${card.title} view=${view} ...${card} ...${rest} />`)}
    </div>
  `;
}

function Panel({ title, lists, view, isLive, useLongView }) {
  const [field, setField] = useState();
  const [isExpanded, setExpanded] = useState(false);
  const list = lists.find((one) => one.field === field) ?? lists[0];
  const rows = list.rowsOf(view);
  const tabs = Object.fromEntries(lists.map((one) => [one.field, one.tab]));
  return html`
    <${Card}
      title=${title}
      tools=${
        lists.length > 1 && html`<${Switch} label=${title} options=${tabs} value=${list.field} onChange=${setField} />`
      }
    >
      <${Bars} list=${list} rows=${rows.slice(0, SHOWN_ROWS)} isLive=${isLive} />
      ${
        rows.length > SHOWN_ROWS &&
        html`<button class="more" aria-haspopup="dialog" onClick=${() => setExpanded(true)}>Show more</button>`
      }
      ${
        isExpanded &&
        html`
          <${Dialog}
            title=${lists.length > 1 ? `${title}: ${list.tab}` : title}
            wide
            onClose=${() => setExpanded(false)}
          >
            <${LongList} list=${list} isLive=${isLive} useLongView=${useLongView} />
          <//>
        `
      }
    <//>
  `;
}

function LongList({ list, isLive, useLongView }) {
  const [search, setSearch] = useState("");
  const live = useLongView();
  if (!live.data) return html`<${Pending} live=${live} />`;

  const all = list.rowsOf(live.data.view);
  const rows = all.filter((row) => list.nameOf(row).toLowerCase().includes(search.toLowerCase()));
  return html`
    <div class="form">
      <${Search} label="Search these ${format.count(all.length)}" value=${search} onChange=${setSearch} />
    </div>
    ${
      rows.length
        ? html`<${Bars} list=${list} rows=${rows} isLive=${isLive} />`
        : html`<${Empty} title="None of them matches" />`
    }
  `;
}

function Bars({ list, rows, isLive }) {
  const { linkWith } = useRoute();
  const [[ranking]] = list.columns;
  const most = Math.max(1, ...rows.map((row) => row[ranking]));

  function line(row) {
    const name = list.nameOf(row);
    const isLink = list.filterOf && name !== LONG_TAIL && (isLive || list.worksInExports);
    return html`
      <tr key=${name}>
        <td>
          <div class="share" title=${name}>
            <i style=${{ width: `${(100 * row[ranking]) / most}%` }}></i>
            <a href=${isLink ? linkWith(list.filterOf(row)) : null}>${name || "(none)"}</a>
          </div>
        </td>
        ${list.columns.map(([field]) => html`<td class="number">${format.count(row[field])}</td>`)}
      </tr>
    `;
  }

  return html`
    <table class="bars ${list.field}">
      <thead>
        <tr>
          <th scope="col">${list.subject}</th>
          ${list.columns.map(([, title]) => html`<th scope="col" class="number">${title}</th>`)}
        </tr>
      </thead>
      <tbody>
        ${rows.map(line)}
      </tbody>
    </table>
  `;
}
