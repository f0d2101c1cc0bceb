// Errors with their tracebacks, and dead letters.

import { useState } from "preact/hooks";
import { get } from "../shared/api.js";
import * as format from "../shared/format.js";
import { useLive } from "../shared/live.js";
import { Card, Empty, Pending, Table, html } from "../shared/view.js";
import { apiOf, sourceOf } from "./parts.js";

const LETTER_COLUMNS = [
  { title: "Time", cell: (letter) => format.moment(letter.time) },
  { title: "Task", cell: sourceOf },
  { title: "Reason", cell: (letter) => letter.reason, kind: "wide" },
  { title: "Tuple", cell: (letter) => html`<code>${letter.value}</code>`, kind: "wide" },
];

/** Newest first. */
export function errorsOf(topology) {
  const ofComponents = topology.components.flatMap((one) =>
    one.last_errors.map((error) => ({ ...error, component: one.name })),
  );
  return [...topology.last_errors, ...ofComponents].sort((a, b) => b.time - a.time);
}

export function Errors({ topology }) {
  // The list stands still while a traceback is open, or newer errors would push it away.
  const [held, setHeld] = useState(null);
  const errors = held ?? errorsOf(topology);
  const onToggle = ({ target }) => setHeld(target.parentElement.querySelector("details[open]") ? errors : null);

  const note = held ? "Paused while one is open" : "The last ten of each component";
  return html`
    <${Card} title="Errors and warnings" tools=${html`<span class="muted">${note}</span>`}>
      ${
        !errors.length && html`<${Empty} title="No errors">What a component raises or logs as a warning shows here.<//>`
      }
      <div>
        ${errors.map(
          (error) => html`
            <details class="error" key="${error.time} ${error.task}" onToggle=${onToggle}>
              <summary>
                <span class="tag ${error.level === "WARNING" ? "warning" : "bad"}">${error.level.toLowerCase()}</span>
                <b>${sourceOf(error)}</b>
                <span class="gist">${gistOf(error.message)}</span>
                <time class="muted">${format.moment(error.time)}</time>
              </summary>
              <pre>${error.message}</pre>
            </details>
          `,
        )}
      </div>
    <//>
  `;
}

/** The line that names the exception, or else the first. */
function gistOf(message) {
  const lines = message.split("\n");
  return lines.find((line, index) => /^\S/.test(line) && lines[index - 1]?.startsWith("  ")) ?? lines[0];
}

export function DeadLetters({ topology }) {
  // Letters are read, not watched: newer ones wait for a click.
  const [shownCount, setShownCount] = useState(topology.dead_letters);
  if (!shownCount && topology.dead_letters) setShownCount(topology.dead_letters);
  const live = useLive(shownCount, () => get(`${apiOf(topology.name)}/dead-letters`), { paused: true });
  if (!live.data) return html`<${Pending} live=${live} />`;

  const newer = topology.dead_letters - shownCount;
  const tools = html`
    <div class="tools">
      ${
        shownCount > live.data.length &&
        html`<span class="muted">The newest ${live.data.length} of ${format.count(shownCount)}</span>`
      }
      <button disabled=${newer <= 0} onClick=${() => setShownCount(topology.dead_letters)}>
        ${newer > 0 ? `Show ${format.count(newer)} newer` : "Up to date"}
      </button>
    </div>
  `;
  return html`
    <${Card} title="Dead letters" tools=${live.data.length > 0 && tools}>
      ${
        live.data.length
          ? html`<${Table} label="Dead letters" columns=${LETTER_COLUMNS} rows=${live.data} />`
          : html`
              <${Empty} title="No dead letters">
                A bolt with
                <code>on_error = "skip"</code>
                sets aside here each tuple that raises.
              <//>
            `
      }
    <//>
  `;
}
