// Starts the served page: the whole UI, or one traffic dashboard.

import { render } from "preact";
import { get, keepToken } from "./shared/api.js";
import { Frame } from "./shared/frame.js";
import { useLive } from "./shared/live.js";
import { link, useRoute } from "./shared/route.js";
import { Empty, Pending, html, settings } from "./shared/view.js";
import { TopologyList } from "./topology/list.js";
import { TopologyPage } from "./topology/page.js";
import { Dashboard } from "./traffic/dashboard.js";
import { servedSource } from "./traffic/served.js";

function Ui() {
  const [section, name, tab] = useRoute().path;
  const role = useLive("role", () => get("api/role"), { seconds: 5 });
  const canSteer = role.data === "operator";

  function page() {
    if (!role.data) return html`<${Pending} live=${role} />`;
    if (!section) return html`<${TopologyList} />`;
    if (section === "topologies" && name) {
      return html`<${TopologyPage} key=${name} name=${name} tab=${tab} canSteer=${canSteer} />`;
    }
    if (section === "traffic" && name) {
      const source = servedSource(`api/traffic/${encodeURIComponent(name)}`);
      return html`<${Dashboard} key=${name} title=${name} source=${source} />`;
    }
    return html`<${Empty} title="There is no such page"><a href="#/">Show all topologies</a><//>`;
  }

  const crumb = name && html`<a class="muted" href=${link(["topologies", name])}>${name}</a>`;
  return html`<${Frame} home="#/" crumb=${crumb} note=${role.data === "reader" && "Read-only"}>${page()}<//>`;
}

function DashboardAlone() {
  return html`<${Frame}><${Dashboard} title=${settings.title} source=${servedSource("api/traffic")} /><//>`;
}

keepToken();
render(html`<${settings.page === "ui" ? Ui : DashboardAlone} />`, document.body);
