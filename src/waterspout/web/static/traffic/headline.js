// The headline figures against the previous period, and the chart of the one that is chosen.

import { useState } from "preact/hooks";
import { COLOURS, Chart } from "../shared/chart.js";
import * as format from "../shared/format.js";
import { html } from "../shared/view.js";
import * as dates from "./dates.js";

const MOST_SHOWN_IN_FULL = 9_999_999;

const amount = (field, title) => ({
  title,
  field,
  format: (value) => (value > MOST_SHOWN_IN_FULL ? format.compact(value) : format.count(value)),
  tickFormat: format.compact,
  scale: "whole",
});
const perVisit = (field, title, write) => ({ title, field, format: write, isPerVisit: true });

const METRICS = [
  amount("uv", "Visitors"),
  amount("visits", "Visits"),
  amount("pv", "Page views"),
  perVisit("pv", "Views per visit", format.decimal),
  { ...perVisit("bounces", "Bounce rate", format.percent), isLowerBetter: true },
  perVisit("visit_seconds", "Visit duration", format.duration),
];

export function Headline({ view, onChoose }) {
  const [wanted, setWanted] = useState(METRICS[0]);
  // Visits are not counted by the hour.
  const canPlot = (metric) => metric.field in view.chart && (!metric.isPerVisit || "visits" in view.chart);
  const chosen = canPlot(wanted) ? wanted : METRICS[0];

  const series = [
    {
      label: dates.range(view.period),
      values: untilNow(view, plot(chosen, view.chart)),
      colour: COLOURS[0],
      isFilled: true,
    },
  ];
  const hasEarlier = view.earlier && view.previous?.pv > 0;
  if (hasEarlier && view.earlier_chart) {
    const values = plot(chosen, view.earlier_chart);
    series.push({
      label: dates.range(view.earlier),
      values: view.chart.times.map((_, at) => values[at] ?? null),
      isDashed: true,
    });
  }

  function showDay(time) {
    const day = new Date(time * 1000).toISOString().slice(0, 10);
    onChoose({ since: day, until: day });
  }

  return html`
    <section class="card" aria-label="Headline figures">
      <div class="figures">
        ${METRICS.map(
          (metric) => html`
            <button
              class="figure"
              aria-pressed=${metric === chosen}
              disabled=${!canPlot(metric)}
              onClick=${() => setWanted(metric)}
            >
              <span>${metric.title}</span>
              <b>${metric.format(valueOf(metric, view.totals))}</b>
              ${hasEarlier && html`<${Change} metric=${metric} view=${view} />`}
            </button>
          `,
        )}
      </div>
      <p class="note">
        <b>${chosen.title} by ${view.unit}</b>
        ${chosen.field === "uv" && view.period_days > 1 && "· over several days, visitors are the sum of each day's"}
      </p>
      <${Chart}
        label="${chosen.title} by ${view.unit}"
        times=${view.chart.times}
        series=${series}
        timeAxis=${dates.TIME_AXES[view.unit]}
        format=${chosen.format}
        tickFormat=${chosen.tickFormat}
        scale=${chosen.scale}
        height=${260}
        onPick=${onChoose && view.unit === "day" ? showDay : null}
      />
    </section>
  `;
}

function Change({ metric, view }) {
  const [now, before] = [view.totals, view.previous].map((totals) => valueOf(metric, totals));
  // Where counting began within the previous period, its sums are no fair measure.
  if (view.earlier_days < view.period_days && !metric.isPerVisit) {
    return html`<span>${metric.format(before)} in the ${format.plural(view.earlier_days, "day")} before</span>`;
  }
  const change = before ? now / before - 1 : 0;
  const tone = change > 0 === !metric.isLowerBetter ? "good" : "bad";
  return html`
    <span title="Against ${dates.range(view.earlier)}">
      ${
        change !== 0 &&
        html`<strong class=${tone}>${change > 0 ? "↑" : "↓"} ${format.percent(Math.abs(change))}</strong>`
      }
      ${` from ${metric.format(before)}`}
    </span>
  `;
}

function valueOf({ field, isPerVisit }, totals) {
  if (!isPerVisit) return totals[field];
  return totals.visits ? totals[field] / totals.visits : null;
}

function plot(metric, chart) {
  return chart[metric.field].map((value, at) => valueOf(metric, { visits: chart.visits?.[at], [metric.field]: value }));
}

/** The hours after the log's last line have not happened yet: they are a gap, not a fall to nothing. */
function untilNow(view, values) {
  const last = view.is_latest ? view.chart.pv.findLastIndex(Boolean) : Infinity;
  return values.map((value, at) => (at > last ? null : value));
}
