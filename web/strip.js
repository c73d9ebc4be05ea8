// A strip along one α that shows which take wins where, and sets that slider.

import { html, setText } from "./dom.js";
import { ALPHA_STEPS, labelOf, shortened, sideName, titleOf, winnersAlong } from "./ranking.js";

export class Strip {
  /** @type {{others: string, winners: ReturnType<typeof winnersAlong>} | undefined} */
  known;

  /** @param {import("./ranking.js").Result} result @param {string} slider @param {(alpha: number) => void} onAlpha */
  constructor(result, slider, onAlpha) {
    this.result = result;
    this.drawn = "";
    this.slider = slider;
    this.stretches = html("div", { class: "score-stretches" });
    this.thumb = html("div", { class: "score-thumb" });
    this.value = html("b");
    this.track = html("div", { class: "score-track" }, this.stretches, this.thumb);
    const ends = [false, true].map((promptSide) => sideName(result, slider, promptSide));
    const legend = html("div", { class: "score-legend" }, html("span", {}, `← ${ends[0]}`), this.value, html("span", {}, `${ends[1]} →`));
    this.element = html("div", { class: "score-strip", "data-slider": slider }, this.track, legend);

    /** @param {PointerEvent} event */
    const follow = (event) => {
      const { left, width } = this.track.getBoundingClientRect();
      const position = Math.floor(((event.clientX - left) / width) * (ALPHA_STEPS + 1));
      onAlpha(Math.min(Math.max(position, 0), ALPHA_STEPS) / ALPHA_STEPS);
    };
    this.track.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.track.setPointerCapture(event.pointerId);
      follow(event);
    });
    this.track.addEventListener("pointermove", (event) => {
      if (this.track.hasPointerCapture(event.pointerId)) follow(event);
    });
  }

  /** @param {import("./ranking.js").Result} result */
  update(result) {
    this.result = result;
    this.known = undefined;
  }

  /** They change only when another slider moves. @param {import("./ranking.js").Alphas} alphas */
  winners(alphas) {
    const others = String([...alphas].filter(([slider]) => slider !== this.slider));
    if (this.known?.others !== others) this.known = { others, winners: winnersAlong(this.result, alphas, this.slider) };
    return this.known.winners;
  }

  /**
   * @param {ReturnType<typeof winnersAlong>} winners
   * @param {number} alpha @param {boolean} movable @param {(take: import("./ranking.js").Take) => string} colourOf
   */
  show(winners, alpha, movable, colourOf) {
    const drawn = String(winners.map(({ take, last }) => [take.id, last]));
    if (drawn !== this.drawn) this.draw(winners, colourOf);
    this.drawn = drawn;
    this.thumb.style.left = `${(100 * (alpha * ALPHA_STEPS + 0.5)) / (ALPHA_STEPS + 1)}%`;
    this.element.classList.toggle("score-fixed", !movable);
    setText(this.value, `α ${alpha.toFixed(2)}${movable ? "" : ", set by its wire"}`);
  }

  /** @param {ReturnType<typeof winnersAlong>} winners @param {(take: import("./ranking.js").Take) => string} colourOf */
  draw(winners, colourOf) {
    const stretches = winners.map(({ take, first, last }) => {
      const title = `${titleOf(take)} wins from α ${(first / ALPHA_STEPS).toFixed(2)} to ${(last / ALPHA_STEPS).toFixed(2)}`;
      const style = `flex-grow: ${last - first + 1}; --take: ${colourOf(take)}`;
      return html("div", { title, style, "data-take": take.number }, last - first > 6 ? shortened(labelOf(take), Math.max(4, Math.floor((last - first) / 4))) : "");
    });
    this.stretches.replaceChildren(...stretches);
  }
}
