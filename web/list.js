// The ranked list: one row per take, with its waveform and raw scores.

import { button, html, setText, svg } from "./dom.js";
import { marksOf } from "./ranking.js";

/**
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {{play: (take: Take) => void, toggle: (take: Take) => void, pick: (take: Take) => void}} Actions
 */

const ROW_HEIGHT = 32; // as in panel.css
const SPARE_ROWS = 6;

/** @param {number[]} peaks */
function waveform(peaks) {
  const bars = peaks.map((peak, x) => `M${x + 0.5} ${-Math.max(peak, 3)}v${2 * Math.max(peak, 3)}`);
  const frame = { viewBox: `0 -100 ${peaks.length} 200`, preserveAspectRatio: "none" };
  return html("div", { class: "score-wave" }, svg("svg", frame, svg("path", { d: bars.join("") })));
}

/** @param {Take} take @param {import("./ranking.js").Result} result @param {boolean} evolved */
function lineage(take, result, evolved) {
  if (take.round < 0) return "earlier run";
  if (result.method === null) return take.seconds === null ? "" : `${take.seconds.toFixed(1)} s`;
  if (!evolved) return "";
  return take.round ? `round ${take.round}, from ${take.parent}` : "founder";
}

export class List {
  topRow = 0;
  rowsInView = 0;

  /** @param {import("./ranking.js").Result} result @param {Actions} actions */
  constructor(result, actions) {
    this.result = result;
    this.labels = [...new Set(result.terms.map((term) => term.label))];
    this.evolved = result.takes.some((take) => take.round > 0); // so α steered which were made
    this.mixed = result.terms.length > 1;
    /** @type {Map<Take, HTMLElement>} */
    this.rows = new Map(result.takes.map((take) => [take, this.buildRow(take, actions)]));
    /** @type {Take[]} */
    this.order = [];
    const headings = [...this.labels.map((label) => label.toUpperCase()), ...(this.mixed ? [result.byRank ? "rank" : "reward"] : [])];
    const header = html(
      "div",
      { class: "score-row score-header" },
      html("span", { class: "score-name" }, result.method === null ? "clip" : "take"),
      html("span", { class: "score-wave" }),
      ...headings.map((heading) => html("span", { class: "score-number" }, heading)),
    );
    this.body = html("div", { role: "listbox", "aria-label": "Takes, best first" });
    this.element = html("div", { class: "score-list" }, header, this.body);
    this.element.addEventListener("scroll", () => this.followView());
    new ResizeObserver(() => this.followView()).observe(this.element);
    const noted = [...this.rows.values()].some((row) => row.querySelector("small")?.textContent);
    this.element.classList.toggle("score-noted", noted);
    this.element.classList.toggle("score-named", result.takes.some((take) => take.name));
  }

  /** @param {Take} take @param {Actions} actions */
  buildRow(take, actions) {
    const row = html("div", { class: "score-row", role: "option", "data-take": take.number });
    const variation = this.result.variations.length > 1 ? this.result.variations.indexOf(take.number) + 1 : 0;
    const notes = [...marksOf(take), lineage(take, this.result, this.evolved), variation ? `variation ${variation}` : ""].filter(Boolean).join(" · ");
    const label = take.name ? `${take.number} · ${take.name}` : String(take.number);
    const name = html("span", { class: "score-name", title: `${label}\n${notes}` }, html("b", {}, label), html("small", {}, notes));
    row.classList.toggle("score-weak", take.weakMatch);
    if (take.rejection) {
      row.classList.add("score-rejected");
      row.append(name, html("span", { class: "score-wave" }, `rejected: ${take.rejection}`));
      return row;
    }
    const play = button("", `Play take ${take.number} (space)`, () => actions.toggle(take));
    const pick = button("Pick", `Use take ${take.number} whatever α says (enter)`, () => actions.pick(take));
    play.className = "score-play";
    pick.className = "score-pick";
    play.tabIndex = pick.tabIndex = -1; // the panel takes the keys
    const scores = this.labels.map((label) => html("span", { class: "score-number" }, take.scores[label].toFixed(label.startsWith("clap") ? 3 : 2)));
    const reward = this.mixed ? [html("span", { class: "score-number score-reward" })] : [];
    row.append(play, name, waveform(take.waveform), ...scores, ...reward, pick);
    row.addEventListener("click", () => actions.play(take));
    return row;
  }

  /** @param {import("./ranking.js").Ranked[]} ranked */
  sort(ranked) {
    for (const { take, reward } of this.mixed ? ranked : []) {
      const cell = this.rows.get(take)?.querySelector(".score-reward");
      if (cell) setText(cell, `${reward > 0 && !this.result.byRank ? "+" : ""}${reward.toFixed(this.result.byRank ? 1 : 2)}`);
    }
    this.order = [...ranked.map((entry) => entry.take), ...this.result.takes.filter((take) => take.rejection)];
    let expected = this.body.firstElementChild;
    for (const take of this.order) {
      const row = /** @type {HTMLElement} */ (this.rows.get(take));
      if (row === expected) expected = row.nextElementSibling;
      else this.body.insertBefore(row, expected);
    }
    this.showNearView();
  }

  /** Only the rows near the view are laid out; padding stands in for the rest. */
  showNearView() {
    const first = Math.max(0, this.topRow - SPARE_ROWS);
    const end = Math.min(this.order.length, this.topRow + this.rowsInView + SPARE_ROWS);
    this.order.forEach((take, index) => this.rows.get(take)?.toggleAttribute("hidden", index < first || index >= end));
    this.body.style.padding = `${first * ROW_HEIGHT}px 0 ${Math.max(0, this.order.length - end) * ROW_HEIGHT}px`;
  }

  followView() {
    this.topRow = Math.floor(this.element.scrollTop / ROW_HEIGHT);
    this.rowsInView = Math.ceil(this.element.clientHeight / ROW_HEIGHT);
    this.showNearView();
  }

  /** Scrolls the list alone; scrollIntoView would move the canvas too. @param {Take} take */
  reveal(take) {
    const top = this.order.indexOf(take) * ROW_HEIGHT;
    const lowest = this.body.offsetTop + top + ROW_HEIGHT - this.element.clientHeight;
    this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), top);
  }
}
