// With three or more rewards, a slider for the weight of each. They set the α of every composite.

import { html, setText } from "./dom.js";
import { alphasFor, weightOf } from "./ranking.js";

/** @typedef {import("./ranking.js").Alphas} Alphas */

export class Weights {
  /** @type {number[]} */
  weights = [];
  /** As a drag began, so that the others keep their proportions even past 0. @type {number[] | undefined} */
  before;

  /** @param {import("./ranking.js").Result} result @param {(alphas: Alphas) => void} onAlphas */
  constructor(result, onAlphas) {
    this.terms = result.terms;
    this.rows = result.terms.map(({ label }, index) => {
      const name = label.toUpperCase();
      const slider = /** @type {HTMLInputElement} */ (html("input", { type: "range", min: 0, max: 100, "aria-label": `Weight of ${name}` }));
      slider.addEventListener("input", () => onAlphas(alphasFor(this.terms, this.withWeight(index, slider.valueAsNumber / 100))));
      slider.addEventListener("change", () => (this.before = undefined));
      return { name: html("span", {}, name), slider, value: html("span") };
    });
    this.element = html("div", { class: "score-weights" }, ...this.rows.flatMap(({ name, slider, value }) => [name, slider, value]));
  }

  /** @param {number} index @param {number} weight */
  withWeight(index, weight) {
    const before = (this.before ??= this.weights);
    const rest = 1 - before[index];
    return before.map((old, i) => (i === index ? weight : (1 - weight) * (rest > 1e-9 ? old / rest : 1 / (before.length - 1))));
  }

  /** @param {Alphas} alphas @param {boolean} movable */
  show(alphas, movable) {
    this.weights = this.terms.map((term) => weightOf(term.shares, alphas));
    this.rows.forEach(({ slider, value }, index) => {
      const percent = String(Math.round(100 * this.weights[index]));
      Object.assign(slider, { value: percent, disabled: !movable });
      setText(value, `${percent}%`);
    });
  }
}
