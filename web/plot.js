// One point per take: prompt match against quality.

import { html, setText } from "./dom.js";
import { alphasOf, marksOf, sideName, weightOf } from "./ranking.js";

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

export class Plot {
  /** @param {import("./ranking.js").Result} result @param {(take: Take) => void} onPlay */
  constructor(result, onPlay) {
    this.result = result;
    /** @type {Map<Take, HTMLElement>} */
    this.points = new Map();
    for (const take of result.takes.filter((take) => !take.rejection)) {
      const scores = Object.entries(take.scores).map(([label, score]) => `${label.toUpperCase()} ${score.toFixed(3)}`);
      const title = `Take ${take.number}: ${[...scores, ...marksOf(take)].join(", ")}`;
      const point = html("div", { class: "score-point", "data-take": take.number, title });
      point.classList.toggle("score-weak", take.weakMatch);
      point.addEventListener("click", () => onPlay(take));
      this.points.set(take, point);
    }
    this.labels = ["x", "y"].map((axis) => html("div", { class: `score-axis score-axis-${axis}` }, html("span"), html("span"), html("span")));
    const field = html("div", { class: "score-field" }, html("div", {}, ...this.points.values()));
    this.element = html("div", { class: "score-plot" }, field, ...this.labels);
  }

  /** @param {import("./ranking.js").Alphas} alphas */
  place(alphas) {
    axes(this.result, alphas).forEach((axis, index) => {
      const values = [...this.points.keys()].map(axis.of);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      [...this.points.values()].forEach((point, i) => {
        const share = high > low ? (values[i] - low) / (high - low) : 0.5;
        point.style[index ? "bottom" : "left"] = `${100 * share}%`;
      });
      const name = MEANINGS[/** @type {keyof MEANINGS} */ (axis.name)] ?? axis.name;
      const texts = [low.toFixed(axis.digits), `${name} →`, high.toFixed(axis.digits)];
      texts.forEach((text, i) => setText(this.labels[index].children[i], text));
    });
  }
}
