// Activate, deactivate, rebalance, kill and start. Each button waits until its order is in effect.

import { useState } from "preact/hooks";
import { post } from "../shared/api.js";
import { plural } from "../shared/format.js";
import { Dialog, html } from "../shared/view.js";
import { apiOf, isStopped } from "./parts.js";

export function Controls({ topology, onDone }) {
  const [Form, setForm] = useState(null);
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState(null);

  function show(form) {
    setForm(() => form);
    setError(null);
  }

  async function send(action, order) {
    if (isBusy) return;
    setBusy(true);
    try {
      await post(`${apiOf(topology.name)}/${action}`, order);
      await onDone();
      show(null);
    } catch (refusal) {
      setError(refusal.message);
    }
    setBusy(false);
  }

  const [action, label] = isStopped(topology)
    ? ["start", "Start"]
    : topology.status === "inactive"
      ? ["activate", "Activate"]
      : ["deactivate", "Deactivate"];
  const close = () => show(null);
  return html`
    <div class="tools" aria-busy=${isBusy}>
      <button class=${action !== "deactivate" && "primary"} onClick=${() => send(action)}>${label}</button>
      ${
        !isStopped(topology) &&
        html`
          <button onClick=${() => show(Rebalance)}>Rebalance</button>
          <button class="danger" onClick=${() => show(Kill)}>Kill</button>
        `
      }
    </div>
    ${Form && html`<${Form} topology=${topology} send=${send} isBusy=${isBusy} error=${error} onClose=${close} />`}
    ${
      !Form &&
      error &&
      html` <${Dialog} title="That didn't work" onClose=${close}><pre class="form bad" role="alert">${error}</pre><//> `
    }
  `;
}

function Rebalance({ topology, send, ...rest }) {
  // The form keeps the counts that it opened with, while the status goes on changing.
  const [{ workers, components }] = useState(topology);

  function submit(numberIn) {
    const changed = components
      .map(({ name }, index) => [name, numberIn(`executors-${index}`)])
      .filter(([, count], index) => count !== components[index].executors);
    send("rebalance", { workers: numberIn("workers"), executors: Object.fromEntries(changed) });
  }

  return html`
    <${Order} title="Rebalance ${topology.name}" verb="Rebalance" onSubmit=${submit} ...${rest}>
      <p class="muted">The topology drains, takes a checkpoint and resumes in its new shape with all its state.</p>
      <label>
        <b>Workers</b>
        <input type="number" name="workers" min="1" autofocus defaultValue=${workers.length || ""} />
      </label>
      <b>Executors</b>
      ${components.map(
        (one, index) => html`
          <label>
            <span>
              ${one.name}
              <span class="muted">· ${plural(one.tasks, "task")}</span>
            </span>
            <input type="number" name="executors-${index}" min="1" required defaultValue=${one.executors} />
          </label>
        `,
      )}
    <//>
  `;
}

function Kill({ topology, send, ...rest }) {
  const submit = (numberIn) => send("kill", { wait_seconds: numberIn("wait") });
  return html`
    <${Order} title="Kill ${topology.name}?" verb="Kill" tone="danger" onSubmit=${submit} ...${rest}>
      <p class="muted">It drains, takes a checkpoint and stops. Its state is kept, so it can be started again.</p>
      <label>
        Seconds to wait before stopping it by force
        <input type="number" name="wait" min="0" placeholder="auto" />
      </label>
    <//>
  `;
}

function Order({ title, verb, tone, isBusy, error, onSubmit, onClose, children }) {
  function submit(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    onSubmit((name) => (form.get(name) === "" ? null : Number(form.get(name))));
  }
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <form class="form" onSubmit=${submit}>
        ${children} ${error && html`<p class="bad" role="alert">${error}</p>`}
        <div class="tools" aria-busy=${isBusy}>
          <button type="button" onClick=${(event) => event.target.closest("dialog").close()}>
            ${isBusy ? "Hide" : "Cancel"}
          </button>
          <button class="primary ${tone}">${isBusy ? "Draining…" : verb}</button>
        </div>
      </form>
    <//>
  `;
}
