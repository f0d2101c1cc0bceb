// The small parts that all pages are made of. Whatever is put into an `html` template becomes text, never markup.

import htm from "htm";
import { h } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";

const build = htm.bind(h);
const spacedTemplates = new WeakMap();

/** A line break counts as a space, as in HTML. Left alone, htm would drop it and join two words. */
export function html(template, ...values) {
  if (!spacedTemplates.has(template))
    spacedTemplates.set(
      template,
      template.map((part) => part.replace(/\s*\n\s*/g, " ")),
    );
  return build(spacedTemplates.get(template), ...values);
}

export const settings = JSON.parse(document.getElementById("settings").textContent);

const ICONS = {
  back: "M15 5l-7 7 7 7",
  close: "M6 6l12 12M18 6L6 18",
  forward: "M9 5l7 7-7 7",
  logo: "M3 4h18M6 9.3h13M10 14.7h7M10 20h3",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.4 1.4M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
};

export function Icon({ name }) {
  return html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;
}

export function IconButton({ icon, label, ...rest }) {
  return html`
    <button type="button" class="square" aria-label=${label} title=${label} ...${rest}><${Icon} name=${icon} /></button>
  `;
}

export function Card({ title, tools, children }) {
  const id = useId();
  return html`
    <section class="card" aria-labelledby=${id}>
      <header>
        <h2 id=${id}>${title}</h2>
        ${tools}
      </header>
      ${children}
    </section>
  `;
}

export function Figure({ label, value, children }) {
  return html`<div class="figure"><span>${label}</span><b>${value}</b><span>${children}</span></div>`;
}

export function Empty({ title, children }) {
  return html`
    <div class="empty">
      <strong>${title}</strong>
      <p>${children}</p>
    </div>
  `;
}

/** Stands in for data that has not come. */
export function Pending({ live }) {
  if (live.error) return html`<${Empty} title="This can't be shown">${live.error}<//>`;
  return html`<div class="empty loading" role="status">Loading…</div>`;
}

/** Floats over data that is no longer being refreshed. */
export function Outdated({ live }) {
  return (
    live.error && html`<p class="toast" role="alert">${live.error} Showing the last figures, and trying again.</p>`
  );
}

/** `options` maps each value to its label. */
export function Switch({ label, options, value, onChange }) {
  return html`
    <div class="switch" role="group" aria-label=${label}>
      ${Object.entries(options).map(
        ([option, text]) => html`
          <button type="button" aria-pressed=${option === value} onClick=${() => onChange(option)}>${text}</button>
        `,
      )}
    </div>
  `;
}

/** `options` are pairs of value and label. */
export function Select({ label, options, value, onChange }) {
  return html`
    <select aria-label=${label} value=${value ?? ""} onChange=${(event) => onChange(event.target.value)}>
      ${options.map(([option, text]) => html`<option key=${option} value=${option}>${text}</option>`)}
    </select>
  `;
}

export function Check({ label, isOn, onChange }) {
  return html`
    <label class="check">
      <input type="checkbox" checked=${isOn} onChange=${() => onChange(!isOn)} />
      ${label}
    </label>
  `;
}

/** Reports its text once typing pauses. */
export function Search({ label, value = "", onChange }) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  useEffect(() => {
    const timer = text !== value && setTimeout(() => onChange(text), 250);
    return () => clearTimeout(timer);
  }, [text]);
  return html`
    <input
      type="search"
      aria-label=${label}
      placeholder=${label}
      value=${text}
      onInput=${(event) => setText(event.target.value)}
    />
  `;
}

/** Each column is `{ title, cell(row), kind, hint }`, where `kind` is "number", "wide" or nothing. */
export function Table({ label, columns, rows, keyOf }) {
  return html`
    <div class="scroller" tabindex="0" role="group" aria-label=${label}>
      <table>
        <thead>
          <tr>
            ${columns.map(({ title, kind, hint }) => html`<th scope="col" class=${kind} title=${hint}>${title}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${rows.map(
            (row, index) => html`
              <tr key=${keyOf?.(row) ?? index}>
                ${columns.map(({ cell, kind }) => html`<td class=${kind}>${cell(row)}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
  `;
}

/** Open for as long as it is rendered. */
export function Dialog({ title, wide, onClose, children }) {
  const dialog = useRef();
  const id = useId();
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  return html`
    <dialog ref=${dialog} class=${wide && "wide"} aria-labelledby=${id} closedby="any" onClose=${onClose}>
      <header>
        <h2 id=${id}>${title}</h2>
        <${IconButton} icon="close" label="Close" onClick=${close} />
      </header>
      ${children}
    </dialog>
  `;
}

export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · Waterspout`;
  }, [title]);
}
