// The live drawing of a topology. Dagre lays it out, again only when its shape or its room changes.

import { Graph as Layout, layout } from "dagre";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import * as format from "../shared/format.js";
import { sum } from "../shared/sum.js";
import { html } from "../shared/view.js";
import { Meter, groupingOf, isSpout, isStopped, peekLink } from "./parts.js";

const NODE = { width: 160, height: 92 };
const LABEL = { width: 96, height: 44 };
const LEAST_SCALE = 0.72;

export function Graph({ topology, bottleneck, chosen, linkTo, canPeek }) {
  const holder = useRef();
  const room = useWidth(holder);
  const { components } = topology;
  const edges = bundled(topology.edges);
  const shape = JSON.stringify([components.map((one) => one.name), edges.map((one) => [one.source, one.target])]);
  const [across, down] = useMemo(() => ["LR", "TB"].map((direction) => arrange(components, edges, direction)), [shape]);
  const drawing = across.width * LEAST_SCALE <= room || across.width <= down.width ? across : down;
  const zoom = Math.max(LEAST_SCALE, Math.min(1, room / drawing.width));
  const isLive = !isStopped(topology);

  return html`
    <div class="graph scroller" ref=${holder}>
      <div
        class="drawing ${drawing === across ? "" : "down"}"
        style=${{ width: `${drawing.width}px`, height: `${drawing.height}px`, zoom }}
      >
        <svg width=${drawing.width} height=${drawing.height} aria-hidden="true">
          <marker
            id="arrow"
            viewBox="0 0 10 10"
            refX="9"
            refY="5"
            markerWidth="9"
            markerHeight="9"
            markerUnits="userSpaceOnUse"
            orient="auto"
          >
            <path d="M0 0L10 5L0 10z" />
          </marker>
          ${edges.map(
            (edge, index) => html`
              <path
                class="wire ${isLive && edge.rate > 0 ? "flowing" : ""}"
                d=${drawing.edges[index].path}
                marker-end="url(#arrow)"
              />
            `,
          )}
        </svg>
        ${components.map(
          (one, index) => html`
            <${Node}
              key=${one.name}
              component=${one}
              box=${drawing.nodes[index]}
              href=${linkTo(one)}
              isLive=${isLive}
              isChosen=${one === chosen}
              isBottleneck=${one.name === bottleneck}
            />
          `,
        )}
        ${edges.map(
          (edge, index) => html`
            <${EdgeLabel}
              edge=${edge}
              box=${drawing.edges[index].box}
              isLive=${isLive}
              href=${canPeek ? peekLink(topology, edge) : null}
            />
          `,
        )}
      </div>
    </div>
  `;
}

function Node({ component, box, href, isLive, isChosen, isBottleneck }) {
  const measure = isSpout(component) ? "emitted" : "executed";
  return html`
    <a
      class="node ${isSpout(component) ? "spout" : ""} ${isBottleneck ? "bottleneck" : ""}"
      style=${box}
      href=${href}
      aria-current=${isChosen ? "true" : null}
      title="${component.name}: ${component.class}"
    >
      ${isBottleneck && html`<span class="flag">Bottleneck</span>`}
      <div>
        <b>${component.name}</b>
        <span class="muted" title="Executors">×${component.executors}</span>
      </div>
      <div class="muted"><small>${component.kind} · ${component.class}</small></div>
      <div>
        <span>
          ${isLive ? format.rate(component.rates[measure]) : `${format.compact(component[measure])} ${measure}`}
        </span>
        ${isLive && !isSpout(component) && html`<${Meter} share=${component.capacity} />`}
      </div>
    </a>
  `;
}

function EdgeLabel({ edge, box, href, isLive }) {
  const about = edge.stream === "default" ? groupingOf(edge) : `${edge.stream} · ${groupingOf(edge)}`;
  return html`
    <a class="edge" style=${box} href=${href} title=${edge.streams > 1 ? null : about}>
      <b>${isLive ? format.rate(edge.rate) : format.compact(edge.transferred)}</b>
      <small>${edge.streams > 1 ? `${edge.streams} streams` : about}</small>
    </a>
  `;
}

/** One edge for all the streams between two components. */
function bundled(edges) {
  return [...Map.groupBy(edges, (edge) => JSON.stringify([edge.source, edge.target])).values()].map((streams) => ({
    ...streams[0],
    streams: streams.length,
    rate: sum(streams, (edge) => edge.rate),
    transferred: sum(streams, (edge) => edge.transferred),
  }));
}

function arrange(components, edges, direction) {
  const graph = new Layout();
  graph.setGraph({ rankdir: direction, nodesep: 26, edgesep: 16, ranksep: 60, marginx: 20, marginy: 20 });
  // Dagre keeps ids as object keys, where a name such as "constructor" would do harm.
  const ids = new Map(components.map((one, index) => [one.name, `node ${index}`]));
  const wires = edges.map((edge) => ({ v: ids.get(edge.source), w: ids.get(edge.target) }));
  for (const id of ids.values()) graph.setNode(id, { ...NODE });
  for (const wire of wires) graph.setEdge(wire, { ...LABEL, labelpos: "c" });
  layout(graph);

  const isAcross = direction === "LR";
  const port = ({ x, y }, side) =>
    isAcross ? { x: x + (side * NODE.width) / 2, y } : { x, y: y + (side * NODE.height) / 2 };
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    nodes: [...ids.values()].map((id) => boxOf(graph.node(id))),
    edges: wires.map((wire) => {
      const edge = graph.edge(wire);
      // Across, the wire runs straight between the two lines of its label.
      const bends = edge.points
        .slice(1, -1)
        .flatMap((point) =>
          isAcross && point.x === edge.x
            ? [-1, 1].map((side) => ({ x: point.x + (side * LABEL.width) / 2, y: point.y }))
            : [point],
        );
      const points = [port(graph.node(wire.v), 1), ...bends, port(graph.node(wire.w), -1)];
      return { box: boxOf(edge), path: curveThrough(points, isAcross) };
    }),
  };
}

function boxOf({ x, y, width, height }) {
  return { left: `${x - width / 2}px`, top: `${y - height / 2}px`, width: `${width}px`, height: `${height}px` };
}

/** Leaves and meets each point in the direction of the flow. */
function curveThrough(points, isAcross) {
  const curves = points.slice(1).map((to, index) => {
    const from = points[index];
    const [x, y] = [(from.x + to.x) / 2, (from.y + to.y) / 2];
    return `C${isAcross ? [x, from.y, x, to.y] : [from.x, y, to.x, y]} ${to.x},${to.y}`;
  });
  return `M${points[0].x},${points[0].y}${curves.join("")}`;
}

function useWidth(element) {
  const [width, setWidth] = useState(innerWidth);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return width;
}
