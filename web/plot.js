// One point per take: prompt match against quality.

import { html, setText } from "./dom.js";
import { alphasOf, marksOf, sideName, titleOf, weightOf } from "./ranking.js";

/**
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {{name: string, digits: number, of: (take: Take) => number}} Axis
 */

/**
 * One side of the outermost slider: a raw score where it is a single reward, else its own mix.
 * @param {import("./ranking.js").Result} result @param {import("./ranking.js").Alphas} alphas @param {boolean} promptSide
 * @returns {Axis}
 */
function sideAxis(result, alphas, promptSide) {
  const [slider] = alphasOf(result).keys();
  const terms = result.terms.filter((term) => term.shares.at(-1)?.prompt_side === promptSide);
  const name = sideName(result, slider, promptSide);
  if (terms.length === 1) return { name, digits: 2, of: (take) => take.scores[terms[0].label] };
  const weights = result.terms.map((term) => (terms.includes(term) ? weightOf(term.shares.slice(0, -1), alphas) : 0));
  return { name, digits: 1, of: (take) => take.parts.reduce((sum, part, i) => sum + part * weights[i], 0) };
}

/** @param {import("./ranking.js").Result} result @param {import("./ranking.js").Alphas} alphas @returns {[Axis, Axis]} */
function axes(result, alphas) {
  if (result.terms.length > 1) return [sideAxis(result, alphas, true), sideAxis(result, alphas, false)];
  const { label } = result.terms[0];
  return [
    { name: "take", digits: 0, of: (take) => take.number },
    { name: label.toUpperCase(), digits: 2, of: (take) => take.scores[label] },
  ];
}

const MEANINGS = { CLAP: "prompt match (CLAP)", PQ: "quality (PQ)" };

const MOST_POINTS = 2000;

export class Plot {
  /** By take id. @type {Map<string, HTMLElement>} */
  points = new Map();
  /** @type {Take[]} */
  takes = [];

  /** @param {(id: string) => void} onPlay */
  constructor(onPlay) {
    this.onPlay = onPlay;
    this.labels = ["x", "y"].map((axis) => html("div", { class: `score-axis score-axis-${axis}` }, html("span"), html("span"), html("span")));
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
    for (const take of this.takes) if (!this.points.has(take.id)) this.points.set(take.id, this.field.appendChild(this.buildPoint(take)));
  }

  /** @param {Take} take */
  buildPoint(take) {
    const scores = Object.entries(take.scores).map(([label, score]) => `${label.toUpperCase()} ${score.toFixed(3)}`);
    const title = `${titleOf(take)}: ${[...scores, ...marksOf(take)].join(", ")}`;
    const point = html("div", { class: "score-point", "data-take": take.number, "data-label": take.name ? "" : take.number, title });
    point.classList.toggle("score-weak", take.weakMatch);
    point.addEventListener("click", () => this.onPlay(take.id));
    return point;
  }

  /** @param {import("./ranking.js").Result} result @param {import("./ranking.js").Alphas} alphas */
  place(result, alphas) {
    axes(result, alphas).forEach((axis, index) => {
      const values = this.takes.map(axis.of);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      this.takes.forEach((take, i) => {
        const share = high > low ? (values[i] - low) / (high - low) : 0.5;
        this.points.get(take.id)?.style.setProperty(index ? "bottom" : "left", `${(100 * share).toFixed(1)}%`);
      });
      const name = MEANINGS[/** @type {keyof typeof MEANINGS} */ (axis.name)] ?? axis.name;
      const texts = [low.toFixed(axis.digits), `${name} →`, high.toFixed(axis.digits)];
      texts.forEach((text, i) => setText(this.labels[index].children[i], text));
    });
  }
}
