// Which lists the dashboard has, and on which card. In each, the first column sets the length of the bars.

import { plural } from "../shared/format.js";
import { sum } from "../shared/sum.js";
import * as dates from "./dates.js";

const VISITORS = ["uv", "Visitors"];
const VIEWS = ["pv", "Views"];
const VISITS = ["visits", "Visits"];
const HITS = ["hits", "Requests"];
const DEPTH_LIMITS = [1, 2, 3, 5, 10, 20, 50, 100, Infinity];
const STATUS_NAMES = {
  200: "OK",
  204: "No content",
  206: "Partial content",
  301: "Moved permanently",
  302: "Found",
  304: "Not modified",
  307: "Temporary redirect",
  308: "Permanent redirect",
  400: "Bad request",
  401: "Unauthorized",
  403: "Forbidden",
  404: "Not found",
  405: "Method not allowed",
  429: "Too many requests",
  499: "Client left",
  500: "Server error",
  502: "Bad gateway",
  503: "Unavailable",
  504: "Gateway timeout",
};

/** `filterOf(row)` gives what a click on the row adds to the address. In an export it needs `worksInExports` too. */
const list = (field, tab, subject, columns, more) => ({
  field,
  tab,
  subject,
  columns,
  rowsOf: (view) => view[field],
  nameOf: (row) => row.name,
  ...more,
});
const byPath = { nameOf: (row) => row.path };
const ofPages = { ...byPath, filterOf: (row) => ({ page: row.path }), worksInExports: true };
const newestFirst = (field) => (view) => view[field].toReversed();

export const CARDS = {
  Pages: [
    list("pages", "Top", "Page", [VIEWS, VISITORS], ofPages),
    list("entry_pages", "Entry", "Entry page", [VISITS, VISITORS], ofPages),
    list("exit_pages", "Exit", "Exit page", [VISITS, VISITORS], ofPages),
  ],
  Referrers: [list("referrers", "Referrers", "Referrer", [VIEWS, VISITORS])],
  Parameter: [list("params", "Parameter", "Value", [VIEWS, VISITORS])],
  Sites: [
    list("sites", "Sites", "Site", [VIEWS, VISITORS], {
      rowsOf: (view) => (view.sites.length > 1 ? view.sites : []),
      nameOf: (row) => row.site,
      filterOf: (row) => ({ site: row.site }),
    }),
  ],
  Devices: [
    list("browsers", "Browsers", "Browser", [VIEWS, VISITORS]),
    list("systems", "Systems", "System", [VIEWS, VISITORS]),
    list("devices", "Kinds", "Device", [VIEWS, VISITORS]),
  ],
  Depth: [
    list("depths", "Histogram", "In one day", [VISITORS], { rowsOf: (view) => binned(view.depths) }),
    list("visitors", "Busiest visitors", "Visitor", [VIEWS], {
      nameOf: (row) => `${row.visitor} · ${dates.day(row.date)}`,
    }),
  ],
  Responses: [
    list("statuses", "Status codes", "Status", [HITS], {
      nameOf: ({ status }) => `${status} ${STATUS_NAMES[status] ?? ""}`,
    }),
    list("not_found", "404s", "Missing page", [HITS], byPath),
  ],
  Bots: [list("bots", "Bots", "Bot", [HITS])],
  Totals: [
    list("days", "Days", "Day", [VIEWS, VISITORS, VISITS], {
      rowsOf: newestFirst("days"),
      nameOf: (row) => dates.day(row.date),
      filterOf: (row) => ({ period: null, since: row.date, until: row.date }),
    }),
    list("months", "Months", "Month", [VIEWS, VISITORS, VISITS], {
      rowsOf: newestFirst("months"),
      nameOf: (row) => dates.month(row.month),
    }),
  ],
};

function binned(depths) {
  const deepest = depths.at(-1)?.depth ?? 0;
  return DEPTH_LIMITS.flatMap((limit, at) => {
    const [least, most] = [(DEPTH_LIMITS[at - 1] ?? 0) + 1, Math.min(limit, deepest)];
    if (least > most) return [];
    const inside = depths.filter(({ depth }) => depth >= least && depth <= most);
    const name = least === most ? plural(most, "view") : `${least}–${plural(most, "view")}`;
    return { name, uv: sum(inside, (row) => row.uv) };
  });
}
