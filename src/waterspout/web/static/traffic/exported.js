// Starts the dashboard of an exported file, whose figures are in the page.

import { render } from "preact";
import { Frame } from "../shared/frame.js";
import { html, settings } from "../shared/view.js";
import { Dashboard } from "./dashboard.js";

const histories = new Map(settings.histories);
const presets = Object.keys(settings.views);

const source = {
  isLive: false,
  isExcerpt: settings.is_excerpt,
  news({ period }) {
    const preset = presets.includes(period) ? period : "all";
    return { preset, presets, sites: [], view: settings.views[preset] };
  },
  pageHistory(_, path) {
    if (!histories.has(path)) throw new Error("This file has no history of that page.");
    return histories.get(path);
  },
};

const exportedAt = new Date(settings.exported_at * 1000).toLocaleString("en-GB", {
  dateStyle: "medium",
  timeStyle: "short",
});
const dashboard = html`<${Dashboard} title=${settings.title} source=${source} />`;
render(html`<${Frame} note="Exported ${exportedAt}" isLive=${false}>${dashboard}<//>`, document.body);
