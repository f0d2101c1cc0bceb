// Where a served dashboard gets its figures. exported.js has the same calls for a file.

import { get } from "../shared/api.js";

export function servedSource(base) {
  return {
    isLive: true,
    /** The server sends the view again only when it has changed. */
    news: async (choice, earlier) => ({ ...earlier, ...(await get(base, { ...choice, seen: earlier?.version })) }),
    pageHistory: (choice, path) => get(`${base}/page`, { ...choice, path }),
  };
}
