// The ranked list: one row per take, with its waveform and raw scores. Only rows near the view exist.

import { button, html, setText, svg } from "./dom.js";
import { ASKED_FOR, labelOf, marksOf, shortened, titleOf } from "./ranking.js";

/**
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {import("./ranking.js").Result} Result
 *
 * @typedef {object} Actions  By take id, since a take is sent anew each time more arrive.
 * @property {(id: string) => void} play
 * @property {(id: string) => void} toggle
 * @property {(id: string) => void} pick
 * @property {(id: string) => void} star
 * @property {(id: string, sign: number) => void} thumb
 * @property {(id: string) => void} more
 * @property {(id: string, event: DragEvent) => void} drag
 * @property {(element: HTMLElement, id: string) => void} decorate
 * @property {(id: string) => {isPicked: boolean, isStarred: boolean, thumb: number, variation: number}} stateOf
 */

const ROW_HEIGHT = 32; // as in panel.css
const SPARE_ROWS = 6;

/** Hits as lines, and a recording as its outline. @param {import("./ranking.js").Guide} guide @param {number} perSecond  Of the waveform's points. */
function drawnGuide({ hits, levels, end }, perSecond) {
  const outline = levels.map((level, i) => `${(perSecond * end * (i + 0.5)) / levels.length} ${-level}`);
  const lines = hits.map((hit) => `M${hit * perSecond} -100v200`);
  return svg("path", { class: "score-guide", d: levels.length ? `M${outline.join("L")}` : lines.join("") });
}

/** @param {Take} take @param {Result} result */
function waveform({ waveform: peaks, seconds }, { edit, guide }) {
  const bars = peaks.map((peak, x) => `M${x + 0.5} ${-Math.max(peak, 3)}v${2 * Math.max(peak, 3)}`);
  const frame = { viewBox: `0 -100 ${peaks.length} 200`, preserveAspectRatio: "none" };
  const attributes = { class: "score-wave", draggable: "true", title: "Click to play, or drag it into a folder" };
  const wave = html("div", attributes, svg("svg", frame, svg("path", { d: bars.join("") }), ...(guide ? [drawnGuide(guide, peaks.length / seconds)] : [])));
  if (edit && edit.end - edit.start < 1) {
    wave.append(html("div", { class: "score-region", style: `left: ${100 * edit.start}%; width: ${100 * (edit.end - edit.start)}%` }));
  }
  return wave;
}

/** Whether α steered which takes were made. @param {Result} result */
export function isEvolved(result) {
  return result.takes.some((take) => take.round > 0);
}

/** @param {Take} take @param {Result} result */
function lineage(take, result) {
  if (take.round === ASKED_FOR) return `more of ${take.parent}`;
  if (take.round < 0) return "earlier run";
  if (result.method === null) return take.rejection ? "" : `${take.seconds.toFixed(1)} s`;
  return take.round ? `round ${take.round}${take.parent ? `, from ${take.parent}` : ""}` : "";
}

export class List {
  topRow = 0;
  rowsInView = 0;
  isPointedAt = false;
  /** By take id. @type {Map<string, HTMLElement>} */
  rows = new Map();
  /** As shown. @type {Take[]} */
  order = [];
  /** As ranked, with the rejected last. @type {Take[]} */
  ranked = [];
  /** @type {Map<string, number>} */
  rewards = new Map();
  /** By family. @type {Map<string, Take>} */
  leaders = new Map();
  /** Of the scores that are shown, which are those of the plot. @type {string[]} */
  labels = [];

  /** @param {Result} result @param {Actions} actions */
  constructor(result, actions) {
    this.result = result;
    this.actions = actions;
    this.mixed = result.terms.length > 1;
    this.headings = [...new Set(result.terms.map((term) => term.label))].slice(0, 2).map(() => html("span", { class: "score-number" }));
    const header = html(
      "div",
      { class: "score-row score-header" },
      html("span", { class: "score-name" }, result.method === null ? "file" : "take"),
      html("span", { class: "score-wave" }),
      ...this.headings,
      ...(this.mixed ? [html("span", { class: "score-number" }, result.byRank ? "place" : "reward")] : []),
    );
    this.body = html("div", { role: "listbox", "aria-label": "Takes, best first" });
    this.element = html("div", { class: "score-list" }, header, this.body);
    this.element.classList.toggle("score-named", result.method === null);
    this.element.addEventListener("scroll", () => this.followView());
    this.element.addEventListener("pointerenter", () => (this.isPointedAt = true));
    this.element.addEventListener("pointerleave", () => {
      this.isPointedAt = false;
      this.order = this.ranked;
      this.render();
    });
    new ResizeObserver(() => this.followView()).observe(this.element);
  }

  /** @param {Take} take */
  buildRow(take) {
    const { id } = take;
    const row = html("div", { class: "score-row", role: "option", "data-take": take.number });
    const name = html("span", { class: "score-name" }, html("b", {}, shortened(labelOf(take), 22)), html("small"));
    if (take.rejection) {
      row.classList.add("score-rejected");
      row.append(name, html("span", { class: "score-wave" }, `rejected: ${take.rejection}`));
      return row;
    }
    const buttons = {
      play: button("", `Play ${titleOf(take)} (space)`, () => this.actions.toggle(id)),
      up: button("", `Rank takes like ${titleOf(take)} higher (U)`, () => this.actions.thumb(id, 1)),
      down: button("", `Rank takes like ${titleOf(take)} lower (D)`, () => this.actions.thumb(id, -1)),
      more: button("", `More like this: make four new takes from ${titleOf(take)} (M)`, () => this.actions.more(id)),
      star: button("", `Keep ${titleOf(take)} for good (S)`, () => this.actions.star(id)),
      pick: button("", `Make ${titleOf(take)} the output, whatever α says (enter)`, () => this.actions.pick(id)),
    };
    // The panel takes the keys.
    for (const [role, element] of Object.entries(buttons)) Object.assign(element, { className: `score-${role}`, tabIndex: -1 });
    const scores = this.headings.map(() => html("span", { class: "score-number score-raw" }));
    const reward = this.mixed ? [html("span", { class: "score-number score-reward" })] : [];
    row.append(buttons.play, name, waveform(take, this.result), ...scores, ...reward);
    row.append(html("span", { class: "score-actions" }, buttons.up, buttons.down, buttons.more, buttons.star), buttons.pick);
    row.addEventListener("click", () => this.actions.play(id));
    row.addEventListener("dragstart", (event) => this.actions.drag(id, event));
    return row;
  }

  /** @param {HTMLElement} row @param {Take} take */
  fillRow(row, take) {
    const { isPicked, isStarred, thumb, variation } = this.actions.stateOf(take.id);
    const leader = this.leaders.get(take.family) ?? take;
    const likeness = leader.id === take.id ? "" : `like ${leader.number}`;
    const notes = [variation ? `variation ${variation}` : "", likeness, ...marksOf(take), lineage(take, this.result)].filter(Boolean).join(" · ");
    const texts = { small: notes, ".score-reward": this.rewardText(take), ".score-pick": isPicked ? "Picked" : "Pick", ".score-star": isStarred ? "★" : "☆" };
    for (const [selector, text] of Object.entries(texts)) {
      const part = row.querySelector(selector);
      if (part) setText(part, text);
    }
    row.querySelectorAll(".score-raw").forEach((cell, i) => setText(cell, take.scores[this.labels[i]].toFixed(this.labels[i].startsWith("clap") ? 3 : 2)));
    row.classList.toggle("score-weak", take.weakMatch);
    if (notes) this.element.classList.add("score-noted");
    row.querySelector(".score-name")?.setAttribute("title", `${labelOf(take)}\n${notes}`);
    for (const [role, isOn] of Object.entries({ star: isStarred, up: thumb > 0, down: thumb < 0 })) {
      const part = row.querySelector(`.score-${role}`);
      if (part && part.ariaPressed !== String(isOn)) part.ariaPressed = String(isOn);
    }
    this.actions.decorate(row, take.id);
    row.ariaSelected = String(row.classList.contains("score-cursor"));
  }

  /** Rank aggregation counts up from the worst take, while people count places from the best. @param {Take} take */
  rewardText(take) {
    const reward = this.rewards.get(take.id) ?? 0;
    return this.result.byRank ? (this.rewards.size + 1 - reward).toFixed(1) : `${reward > 0 ? "+" : ""}${reward.toFixed(2)}`;
  }

  /**
   * @param {Result} result @param {import("./ranking.js").Ranked[]} ranked
   * @param {boolean} isArrival  New takes then wait at the end while the pointer is on the list.
   */
  sort(result, ranked, isArrival) {
    this.result = result;
    this.rewards = new Map(ranked.map(({ take, reward }) => [take.id, reward]));
    this.leaders = new Map([...ranked].reverse().map(({ take }) => [take.family, take]));
    this.ranked = [...ranked.map((entry) => entry.take), ...result.takes.filter((take) => take.rejection)];
    const places = new Map(isArrival && this.isPointedAt ? this.order.map((take, place) => [take.id, place]) : []);
    const placeOf = (/** @type {Take} */ take) => places.get(take.id) ?? places.size;
    this.order = places.size ? [...this.ranked].sort((a, b) => placeOf(a) - placeOf(b)) : this.ranked;
  }

  /** @param {string[]} labels */
  showScores(labels) {
    this.labels = labels;
    this.headings.forEach((heading, i) => setText(heading, labels[i].toUpperCase()));
  }

  /** Padding stands in for the rows that are out of view. */
  render() {
    const first = Math.max(0, this.topRow - SPARE_ROWS);
    const near = this.order.slice(first, this.topRow + this.rowsInView + SPARE_ROWS);
    const rows = new Map(near.map((take) => [take.id, this.rows.get(take.id) ?? this.buildRow(take)]));
    for (const [id, row] of this.rows) if (!rows.has(id)) row.remove();
    this.rows = rows;
    let expected = this.body.firstElementChild;
    for (const take of near) {
      const row = /** @type {HTMLElement} */ (rows.get(take.id));
      this.fillRow(row, take);
      if (row === expected) expected = row.nextElementSibling;
      else this.body.insertBefore(row, expected);
    }
    this.body.style.padding = `${first * ROW_HEIGHT}px 0 ${Math.max(0, this.order.length - first - near.length) * ROW_HEIGHT}px`;
  }

  followView() {
    this.topRow = Math.floor(this.element.scrollTop / ROW_HEIGHT);
    this.rowsInView = Math.ceil(this.element.clientHeight / ROW_HEIGHT);
    this.render();
  }

  /** Scrolls the list alone; scrollIntoView would move the canvas too. @param {string} id */
  reveal(id) {
    const top = this.order.findIndex((take) => take.id === id) * ROW_HEIGHT;
    const lowest = this.body.offsetTop + top + ROW_HEIGHT - this.element.clientHeight;
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), top);
  }
}
