// What the page shows is kept in the URL's fragment, like "#/topologies/word-count/logs?search=timeout".

import { useEffect, useState } from "preact/hooks";
import { queryString } from "./api.js";

export function link(path, parameters = {}) {
  return `#/${path.map(encodeURIComponent).join("/")}${queryString(parameters)}`;
}

export function useRoute() {
  const [, setHash] = useState(location.hash);
  useEffect(() => {
    const update = () => setHash(location.hash);
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);

  const [, where, query] = location.hash.match(/^#?([^?]*)(.*)/);
  const path = where.split("/").filter(Boolean).map(decoded);
  const parameters = Object.fromEntries(new URLSearchParams(query));
  const linkWith = (changes) => link(path, { ...parameters, ...changes });
  return {
    path,
    parameters,
    linkWith,
    go: (changes) => location.assign(linkWith(changes)),
    /** Like `go`, but the Back button skips it. */
    adjust: (changes) => location.replace(linkWith(changes)),
  };
}

// Unlike decodeURIComponent, this never throws.
function decoded(part) {
  return new URLSearchParams(`part=${part}`).get("part");
}
