// The bar above every page, and the choice of light or dark.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { isSelecting } from "./live.js";
import { stored } from "./stored.js";
import { Icon, IconButton, html } from "./view.js";

const chosenTheme = stored("theme");

export function Frame({ home, crumb, note, isLive = true, children }) {
  return html`
    <header class="bar">
      <nav aria-label="Where you are">
        <a class="brand" href=${home}>
          <${Icon} name="logo" />
          <span>Waterspout</span>
        </a>
        ${crumb && html`<span class="crumb">${crumb}</span>`}
      </nav>
      ${note && html`<span class="tag">${note}</span>`}
      <${ThemeButton} />
    </header>
    <main>${children}</main>
    ${isLive && html`<${PauseNotice} />`}
  `;
}

function PauseNotice() {
  const [isPaused, setPaused] = useState(false);
  useEffect(() => {
    const update = () => setPaused(isSelecting());
    document.addEventListener("selectionchange", update);
    return () => document.removeEventListener("selectionchange", update);
  }, []);
  return isPaused && html`<p class="toast">Paused while text is selected</p>`;
}

function ThemeButton() {
  const [theme, setTheme] = useState(chosenTheme.get() ?? "");
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme;
  }, [theme]);

  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (theme || systemTheme) === "dark" ? "light" : "dark";
  function toggle() {
    // Going back to the system's theme means following the system again.
    chosenTheme.set(other === systemTheme ? "" : other);
    setTheme(chosenTheme.get());
  }
  return html`
    <${IconButton} icon=${other === "dark" ? "moon" : "sun"} label=${`Switch to ${other}`} onClick=${toggle} />
  `;
}
