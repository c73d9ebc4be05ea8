// One point per take: one reward against another.

import { html, setText } from "./dom.js";
import { EAR, marksOf, titleOf } from "./ranking.js";

/** @typedef {import("./ranking.js").Take} Take */

const MEANINGS = new Map([
  ["clap", "prompt match (CLAP)"],
  ["pq", "quality (PQ)"],
  ["like", "like the reference"],
  ["avoid", "free of what to avoid"],
  ["timing", "timing"],
  [EAR, "your ear"],
]);
const DIRECTIONS = ["like", "avoid", "timing"];
const MOST_POINTS = 2000;

/** @param {string} label */
const meaningOf = (label) => MEANINGS.get(label) ?? label.toUpperCase();

/** The labels along x and y: those that were chosen, if these rewards have them. One alone runs along y. @param {string[]} labels @param {unknown} chosen */
export function axesOf(labels, chosen) {
  if (labels.length < 3) return labels;
  if (Array.isArray(chosen) && chosen.length === 2 && chosen.every((label) => labels.includes(label))) return /** @type {string[]} */ (chosen);
  const judges = labels.filter((label) => label !== EAR);
  return [judges.slice(0, -1).find((label) => DIRECTIONS.includes(label)) ?? judges[0], judges[judges.length - 1]];
}

export class Plot {
  /** By take id. @type {Map<string, HTMLElement>} */
  points = new Map();
  /** @type {Take[]} */
  takes = [];
  /** @type {string[]} */
  axes = [];

  /** @param {string[]} rewards  Their labels. @param {(id: string) => void} onPlay @param {(axes: string[]) => void} onAxes */
  constructor(rewards, onPlay, onAxes) {
    this.onPlay = onPlay;
    const choose = (/** @type {string} */ axis) => html("select", { "aria-label": `The ${axis} axis` }, ...rewards.map((value) => html("option", { value }, meaningOf(value))));
    this.names = ["x", "y"].map((axis) => (rewards.length > 2 ? choose(axis) : html("span")));
    this.names.forEach((name, i) =>
      name.addEventListener("change", () => {
        const chosen = /** @type {HTMLSelectElement} */ (name).value;
        onAxes(this.axes.map((label, j) => (i === j ? chosen : label === chosen ? this.axes[i] : label))); // the other's swaps them
      }),
    );
    this.labels = ["x", "y"].map((axis, i) => html("div", { class: `score-axis score-axis-${axis}` }, html("span"), this.names[i], html("span")));
    this.field = html("div");
    this.element = html("div", { class: "score-plot" }, html("div", { class: "score-field" }, this.field), ...this.labels);
  }

  /** Of a large library, only the best are drawn. @param {Take[]} bestFirst */
  update(bestFirst) {
    this.takes = bestFirst.slice(0, MOST_POINTS);
    const ids = new Set(this.takes.map((take) => take.id));
    for (const [id, point] of this.points) {
      if (ids.has(id)) continue;
      point.remove();
      this.points.delete(id);
    }
    for (const take of this.takes) {
      if (!this.points.has(take.id)) this.points.set(take.id, this.field.appendChild(this.buildPoint(take)));
      this.points.get(take.id)?.classList.toggle("score-weak", take.weakMatch);
    }
  }

  /** @param {Take} take */
  buildPoint(take) {
    const scores = Object.entries(take.scores).map(([label, score]) => `${label.toUpperCase()} ${score.toFixed(3)}`);
    const title = `${titleOf(take)}: ${[...scores, ...marksOf(take)].join(", ")}`;
    const point = html("div", { class: "score-point", "data-take": take.number, "data-label": take.name ? "" : take.number, title });
    point.addEventListener("click", () => this.onPlay(take.id));
    return point;
  }

  /** @param {string[]} axes */
  place(axes) {
    this.axes = axes;
    (axes.length > 1 ? axes : ["", ...axes]).forEach((label, index) => {
      const values = this.takes.map((take) => (label ? take.scores[label] : take.number));
      const [low, high] = [Math.min(...values), Math.max(...values)];
      this.takes.forEach((take, i) => {
        const share = high > low ? (values[i] - low) / (high - low) : 0.5;
        this.points.get(take.id)?.style.setProperty(index ? "bottom" : "left", `${(100 * share).toFixed(1)}%`);
      });
      const [first, name, last] = this.labels[index].children;
      setText(first, low.toFixed(label ? 2 : 0));
      setText(last, high.toFixed(label ? 2 : 0));
      if (name instanceof HTMLSelectElement) name.value = label;
      else setText(name, `${label ? meaningOf(label) : "take"} →`);
    });
  }
}
