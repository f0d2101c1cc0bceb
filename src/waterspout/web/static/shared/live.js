import { useEffect, useRef, useState } from "preact/hooks";

const RETRY_SECONDS = 2;

/**
 * Calls `load(previous)` again and again while the page is visible, and starts afresh when `key` changes.
 *
 * Gives `{ data, error, isStale, refresh }`. The last data stays through an error, and, marked as stale, until the
 * first answer for a new key, so that the page never jumps. Nothing is refreshed under text that is being selected.
 */
export function useLive(key, load, { seconds = 1, paused = false } = {}) {
  const [state, setState] = useState({});
  const latest = useRef();
  const refresh = useRef();
  latest.current = { load, paused };

  useEffect(() => {
    let data;
    let timer;
    let round = 0;

    async function poll(isAskedFor) {
      const thisRound = ++round;
      const isWanted = () => isAskedFor || !data || !(document.hidden || latest.current.paused || isSelecting());
      const startedAt = performance.now();
      let restSeconds = seconds;
      clearTimeout(timer);
      if (isWanted()) {
        try {
          const fresh = await latest.current.load(data);
          if (thisRound === round && isWanted()) setState({ key, data: (data = fresh) });
        } catch (error) {
          restSeconds = RETRY_SECONDS;
          if (thisRound === round) setState({ key, data, error: error.message });
        }
      }
      // A slow answer earns the server as long a rest.
      if (thisRound === round) timer = setTimeout(poll, Math.max(restSeconds * 1000, performance.now() - startedAt));
    }

    refresh.current = () => poll(true);
    poll(true);
    return () => {
      round++;
      clearTimeout(timer);
    };
  }, [key]);

  return { data: state.data, error: state.error, isStale: state.key !== key, refresh: () => refresh.current() };
}

export function isSelecting() {
  return !getSelection().isCollapsed;
}
