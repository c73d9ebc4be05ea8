// The audition panel: a plot, a strip per α and a list, kept in step with its surroundings.

import { button, html, setText } from "./dom.js";
import { List } from "./list.js";
import { Plot } from "./plot.js";
import { alphasOf, bestByRound, rank } from "./ranking.js";
import { Strip } from "./strip.js";

/**
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {import("./ranking.js").Result} Result
 * @typedef {{version: number, take: string, sound: string, search?: string | null, holds?: boolean}} Pick  As in score_audio/takes/picks.py.
 *
 * @typedef {object} Surroundings  All that the panel knows of the graph.
 * @property {() => Result | undefined} result
 * @property {(slider: string) => {value: number} | undefined} slider  Undefined if out of reach.
 * @property {(slider: string, alpha: number) => void} setAlpha
 * @property {() => Pick | null} pick
 * @property {(pick: Pick | null) => void} setPick  In the workflow and in the take store.
 * @property {() => void} run
 */

export const PICK_VERSION = 2;

// Okabe and Ito's palette, which colour-blind people can tell apart.
const COLOURS = ["#56b4e9", "#e69f00", "#2bb88f", "#cc79a7", "#d8c92f", "#f07b3c", "#8f9bff"];

export class Panel {
  /** @type {Result | undefined} */
  result;
  /** @type {{plot: Plot, list: List, strips: Strip[]} | undefined} */
  parts;
  /** @type {Take | undefined} */
  cursor;
  /** @type {Map<Take, string>} */
  colours = new Map();
  shown = { order: "", marks: "" };

  /** @param {Surroundings} surroundings @param {import("./player.js").Player} player */
  constructor(surroundings, player) {
    this.surroundings = surroundings;
    this.player = player;
    this.title = html("span", { class: "score-title" });
    this.output = html("b", { class: "score-output" });
    this.clear = button("Clear pick", "Go back to the winner", () => surroundings.setPick(null));
    this.again = button("Search again", "Run a new search at this α. Your pick is kept.", () => this.searchAgain());
    this.body = html("div", { class: "score-body" });
    this.rise = html("div", { class: "score-rise" });
    this.notice = html("span", { role: "status" });
    this.footer = html("div", { class: "score-notice" }, this.notice, this.again);
    this.remarks = html("div", { class: "score-remarks", role: "note" });
    const header = html("div", { class: "score-top" }, this.title, this.output, this.clear);
    const frame = html("div", { class: "score-frame" }, header, this.remarks, this.body, this.footer);
    this.element = html("div", { class: "score-panel", tabindex: 0, "data-capture-wheel": "true" }, frame);
    this.element.addEventListener("keydown", (event) => this.onKey(event));
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) event.stopPropagation(); // or the node would be dragged
    });
    this.element.addEventListener("click", () => this.element.focus({ preventScroll: true }), true);
    this.build();
  }

  /** Call on every frame: it redraws only what has changed. */
  refresh() {
    const result = this.surroundings.result();
    if (result !== this.result) {
      this.result = result;
      this.build();
    }
    const sliders = [...(result ? alphasOf(result) : [])].map(([slider, ran]) => {
      const live = this.surroundings.slider(slider)?.value;
      return { slider, alpha: live ?? ran, movable: live !== undefined, moved: (live ?? ran) !== ran };
    });
    const order = JSON.stringify(sliders);
    if (order !== this.shown.order) this.reorder(sliders);
    const playing = this.player.playing(this);
    const marks = JSON.stringify([order, this.surroundings.pick(), playing, this.cursor?.id, this.player.failed(this)]);
    if (marks !== this.shown.marks) this.mark(playing, sliders.some((slider) => slider.moved));
    this.shown = { order, marks };
    if (playing && this.cursor) this.parts?.list.rows.get(this.cursor)?.style.setProperty("--played", `${100 * this.player.progress}%`);
  }

  build() {
    const { result } = this;
    this.player.stop(this);
    this.shown = { order: "", marks: "" };
    this.cursor = this.parts = undefined;
    this.colours.clear();
    this.title.title = result?.prompt ?? "";
    setText(this.title, result?.prompt ?? "");
    this.remarks.replaceChildren(...(result?.remarks ?? []).map((remark) => html("div", {}, remark)));
    if (!result) {
      this.body.replaceChildren(html("div", { class: "score-empty" }, "Run the workflow to hear its takes."));
      return;
    }
    const plot = new Plot(result, (take) => this.play(take));
    const list = new List(result, {
      play: (take) => this.play(take),
      toggle: (take) => this.toggle(take),
      pick: (take) => this.togglePick(take),
    });
    const strips = [...alphasOf(result).keys()].map(
      (slider) => new Strip(result, slider, (alpha) => this.surroundings.setAlpha(slider, alpha)),
    );
    this.parts = { plot, list, strips };
    const map = html("div", { class: "score-map" }, plot.element, ...strips.map((strip) => strip.element), this.rise);
    this.body.replaceChildren(map, list.element);
  }

  /** @param {{slider: string, alpha: number, movable: boolean}[]} sliders */
  reorder(sliders) {
    const { result, parts } = this;
    if (!result || !parts) return;
    const alphas = new Map(sliders.map(({ slider, alpha }) => [slider, alpha]));
    const ranked = rank(result, alphas);
    parts.list.sort(ranked);
    parts.plot.place(alphas);
    const contenders = new Set([ranked[0].take]);
    parts.strips.forEach((strip, index) => {
      const winners = strip.winners(alphas);
      for (const { take } of winners) contenders.add(take);
      strip.show(winners, sliders[index].alpha, sliders[index].movable, (take) => this.colourOf(take));
    });
    this.forEachElement((element, take) => {
      element.classList.toggle("score-winner", take === ranked[0].take);
      element.classList.toggle("score-contender", contenders.has(take));
      if (contenders.has(take)) element.style.setProperty("--take", this.colourOf(take));
    });
    const rise = parts.list.evolved ? bestByRound(ranked) : [];
    const steps = rise.map((reward) => reward.toFixed(2));
    const told = steps.length > 4 ? `over ${steps.length - 1} rounds: ${steps[0]} → ${steps.at(-1)}` : `by round: ${steps.join(" → ")}`;
    setText(this.rise, steps.length ? `Best reward ${told}` : "");
  }

  /** @param {string | null} playing @param {boolean} alphaMoved */
  mark(playing, alphaMoved) {
    const { result } = this;
    const pick = this.surroundings.pick();
    const picked = pick?.sound === result?.sound ? result?.takes.find((take) => take.id === pick?.take) : undefined;
    this.forEachElement((element, take) => {
      element.classList.toggle("score-picked", take === picked);
      element.classList.toggle("score-playing", take.id === playing);
      element.classList.toggle("score-cursor", take === this.cursor);
    });
    for (const [take, row] of this.parts?.list.rows ?? []) {
      row.ariaSelected = String(take === this.cursor);
      const label = row.querySelector(".score-pick");
      if (label) setText(label, take === picked ? "Picked" : "Pick");
    }
    const winner = this.parts?.list.order[0];
    setText(this.output, picked ? `Picked: ${picked.number}` : pick ? "A take is picked" : winner ? `Winner: ${winner.number}` : "");
    this.clear.hidden = !pick;

    const stale = this.parts?.list.evolved && (alphaMoved || result?.recalled);
    const waiting = !result && Boolean(pick?.holds && pick.search);
    let notice = "";
    if (this.player.failed(this)) notice = "This preview is gone. Change a setting and run again, or restart ComfyUI.";
    else if (result?.dropped && !pick) notice = "Your pick was dropped: the prompt, the settings or the audio changed.";
    else if (waiting) notice = "Run brings back your pick and the takes beside it, without a search.";
    else if (stale) notice = "These takes evolved under another α. A new run may find better.";
    else if (alphaMoved && result && result.variations.length > 1) notice = "The variations are chosen again on the next run.";
    setText(this.notice, notice);
    this.footer.hidden = !notice;
    this.again.hidden = !(waiting || stale);
  }

  /** @param {(element: HTMLElement, take: Take) => void} visit */
  forEachElement(visit) {
    this.parts?.plot.points.forEach(visit);
    this.parts?.list.rows.forEach(visit);
  }

  /** A take keeps its colour however the sliders move. @param {Take} take */
  colourOf(take) {
    if (!this.colours.has(take)) this.colours.set(take, COLOURS[this.colours.size % COLOURS.length]);
    return /** @type {string} */ (this.colours.get(take));
  }

  /** @param {Take} take */
  play(take) {
    this.cursor = take;
    this.parts?.list.reveal(take);
    this.player.play(this, take);
  }

  /** @param {Take} take */
  toggle(take) {
    if (this.player.playing(this) === take.id) this.player.stop(this);
    else this.play(take);
  }

  /** @param {Take} take */
  togglePick(take) {
    if (!this.result || take.rejection) return;
    const { sound, search } = this.result;
    const already = this.surroundings.pick()?.take === take.id;
    this.surroundings.setPick(already ? null : { version: PICK_VERSION, take: take.id, sound, search, holds: true });
  }

  searchAgain() {
    const pick = this.surroundings.pick();
    if (pick) this.surroundings.setPick({ ...pick, holds: false });
    this.surroundings.run();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const order = this.parts?.list.order;
    if (!order || event.target !== this.element || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const current = this.cursor ?? order[0];
    if (step) this.play(this.cursor ? (order[order.indexOf(current) + step] ?? current) : current);
    else if (event.key === " ") this.toggle(current);
    else if (event.key === "Enter") this.togglePick(current);
    else return;
    event.preventDefault();
    event.stopPropagation(); // the canvas has its own uses for these keys
  }
}
