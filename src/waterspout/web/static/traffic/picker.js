// Chooses the date range: a preset, any two days, or a step back or forth.

import { useState } from "preact/hooks";
import { Dialog, IconButton, Select, html } from "../shared/view.js";
import * as dates from "./dates.js";

const LABELS = {
  day: "Latest day",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  month: "Latest month",
  year: "Last 365 days",
  all: "All time",
};

export function RangePicker({ news: { preset, presets, view }, source, onChoose }) {
  const [isAsking, setAsking] = useState(false);
  const options = presets.map((name) => [name, name === "all" && source.isExcerpt ? "Whole range" : LABELS[name]]);
  const select = html`
    <${Select}
      label="Period"
      options=${preset ? options : [["", "Custom"], ...options]}
      value=${preset}
      onChange=${(period) => onChoose({ period })}
    />
  `;
  if (!source.isLive)
    return html`
      <span class="muted">${dates.range(view.period)}</span>
      ${select}
    `;

  return html`
    ${select}
    <div class="stepper">
      <${IconButton}
        icon="back"
        label="Previous period"
        disabled=${!view.earlier}
        onClick=${() => onChoose(view.earlier)}
      />
      <button title="Choose dates" aria-haspopup="dialog" onClick=${() => setAsking(true)}>
        ${dates.range(view.period)}
      </button>
      <${IconButton} icon="forward" label="Next period" disabled=${!view.later} onClick=${() => onChoose(view.later)} />
    </div>
    ${isAsking && html`<${DatesForm} period=${view.period} onChoose=${onChoose} onClose=${() => setAsking(false)} />`}
  `;
}

function DatesForm({ period, onChoose, onClose }) {
  const [initial] = useState(period);

  function submit(event) {
    event.preventDefault();
    const [since, until] = [...new FormData(event.target).values()].sort();
    onChoose({ since, until });
    event.target.closest("dialog").close();
  }

  return html`
    <${Dialog} title="Choose dates" onClose=${onClose}>
      <form class="form" onSubmit=${submit}>
        <label>
          From
          <input type="date" name="since" max="9999-12-31" required autofocus defaultValue=${initial.since} />
        </label>
        <label>
          To
          <input type="date" name="until" max="9999-12-31" required defaultValue=${initial.until} />
        </label>
        <div class="tools"><button class="primary">Show</button></div>
      </form>
    <//>
  `;
}
