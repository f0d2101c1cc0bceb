// The traffic dashboard. `source` gives its figures, from the server or from an exported file.

import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { link, useRoute } from "../shared/route.js";
import { Empty, Outdated, Pending, Select, html, useTitle } from "../shared/view.js";
import * as dates from "./dates.js";
import { Headline } from "./headline.js";
import { PageHistory } from "./history.js";
import { Panels } from "./panels.js";
import { RangePicker } from "./picker.js";

export function Dashboard({ title, source }) {
  useTitle(title);
  const { path, parameters, go } = useRoute();
  const { period, since, until, site, page } = parameters;
  const choice = { period, since, until, site };
  const live = useNews(source, choice);
  if (!live.data) {
    const mayBeToBlame = live.error && Object.values(choice).some(Boolean);
    return html`
      <${Pending} live=${live} />
      ${mayBeToBlame && html`<a class="way-out" href=${link(path)}>Back to the usual range</a>`}
    `;
  }

  const { view, sites, recent_visitors: recent } = live.data;
  const choose = (range) => go({ period: null, since: null, until: null, ...range });
  const siteOptions = [["", "All sites"], ...sites.map((name) => [name, name])];
  return html`
    <div class="heading">
      <h1>${title}</h1>
      ${
        source.isLive &&
        html`
          <span class="recent dot ${recent ? "good" : "muted"}">
            ${format.plural(recent, "visitor")} in the last 5 minutes
          </span>
        `
      }
      <div class="tools">
        ${
          (sites.length > 1 || site) &&
          source.isLive &&
          html`
            <${Select} label="Site" options=${siteOptions} value=${site} onChange=${(name) => go({ site: name })} />
          `
        }
        <${RangePicker} news=${live.data} source=${source} onChoose=${choose} />
      </div>
    </div>
    <div class="report" aria-busy=${live.isStale}>
      ${
        view.totals.pv
          ? html`<${Headline} view=${view} onChoose=${source.isLive ? choose : null} />`
          : html`<div class="card"><${NoViews} view=${view} isLive=${source.isLive} /></div>`
      }
      <${Panels} view=${view} isLive=${source.isLive} useLongView=${() => useNews(source, { ...choice, top: 500 })} />
      <${Footnotes} view=${view} />
    </div>
    ${
      page &&
      html`<${PageHistory} path=${page} choice=${choice} source=${source} onClose=${() => go({ page: null })} />`
    }
    <${Outdated} live=${live} />
  `;
}

function useNews(source, choice) {
  return useLive(JSON.stringify(choice), (earlier) => source.news(choice, earlier), {
    seconds: 0.4,
    paused: !source.isLive,
  });
}

function NoViews({ view, isLive }) {
  if (view.lines.counted) return html`<${Empty} title="No page views in this range">${dates.range(view.period)}<//>`;
  if (view.lines.read)
    return html`<${Empty} title="No page views yet">None of the lines read so far counts as one.<//>`;
  return html`
    <${Empty} title="No lines have been read">${isLive && "They show here as soon as they are counted."}<//>
  `;
}

function Footnotes({ view }) {
  const { read, counted, filtered, rejected } = view.lines;
  return html`
    <footer>
      <p>
        ${format.plural(read, "line")} read in all: ${format.count(counted)} counted, ${format.count(filtered)}
        filtered, ${format.count(rejected)} rejected.
      </p>
      ${
        view.future_pv > 0 &&
        html`<p>Left out, since dated in the future: ${format.plural(view.future_pv, "page view")}.</p>`
      }
      ${view.rules && html`<p>Counted with <code>${view.rules}</code></p>`}
      ${view.notes.map((note) => html`<p>${note}</p>`)}
    </footer>
  `;
}
