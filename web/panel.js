// The audition panel: a plot, a strip along α and a list, kept in step with its desk.

import { button, html, setText } from "./dom.js";
import { History } from "./history.js";
import { isEvolved, List } from "./list.js";
import { isStale, Notices, noticesOf } from "./notices.js";
import { axesOf, Plot } from "./plot.js";
import { alphasOf, ASKED_FOR, bestByRound, EAR, labelOf, rank, rootOf, shortened, titleOf } from "./ranking.js";
import { Strip } from "./strip.js";
import { Weights } from "./weights.js";

/**
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {import("./ranking.js").Result} Result
 */

// Okabe and Ito's palette, which colour-blind people can tell apart.
const COLOURS = ["#56b4e9", "#e69f00", "#2bb88f", "#cc79a7", "#d8c92f", "#f07b3c", "#8f9bff"];

export class Panel {
  /** @type {Result | undefined} */
  result;
  /** @type {{plot: Plot, list: List, strip?: Strip, weights?: Weights} | undefined} */
  parts;
  /** @type {Map<string, Take>} */
  takes = new Map();
  /** @type {import("./ranking.js").Alphas} */
  alphas = new Map();
  /** The id of the take that was last played. @type {string | undefined} */
  cursor;
  /** Of the takes that win at some α, by id. @type {Map<string, string>} */
  colours = new Map();
  /** What each mark is on, by take id. @type {Record<string, (string | undefined | null)[]>} */
  marks = {};
  /** @type {string[]} */
  variations = [];
  isHolding = false;
  /** @type {{order: string, marks: string, judged?: Result}} */
  shown = { order: "", marks: "" };

  /** @param {import("./desk.js").Desk} desk @param {import("./player.js").Player} player */
  constructor(desk, player) {
    this.desk = desk;
    this.player = player;
    this.title = html("span", { class: "score-title" });
    this.output = html("b", { class: "score-output" });
    this.told = html("span", { class: "score-told", role: "status" });
    this.buttons = {
      history: button("History", "Earlier searches, with their starred takes", () => this.toggleHistory()),
      clear: button("Clear pick", "Go back to the winner. The take stays starred.", () => (desk.pick = null)),
      unthumb: button("Clear thumbs", "Rank by the judges alone", () => desk.ear.clear()),
      save: button("", "Save the take that you are hearing, with the settings of Export Takes", () => this.current && desk.save([this.current], this.alphas)),
      starred: button("", "Save the starred takes of this search", () => desk.save(this.starred, this.alphas)),
      download: button("Download", "Download the take that you are hearing", () => this.current && desk.download(this.current, this.alphas)),
      original: button("Original", "Switch between the edit and your original as it plays (O)", () => this.compare()),
    };
    const { history, clear, unthumb, save, starred, download, original } = this.buttons;
    save.classList.add("score-save");
    this.body = html("div", { class: "score-body" });
    this.rise = html("div", { class: "score-rise" });
    this.tools = html("div", { class: "score-tools" }, original, save, starred, download, this.told);
    this.notices = new Notices();
    this.history = new History((search) => {
      desk.browse(search);
      this.toggleHistory();
    });
    const header = html("div", { class: "score-top" }, history, this.title, this.output, unthumb, clear);
    const frame = html("div", { class: "score-frame" }, header, this.body, this.history.element, this.notices.element, this.tools);
    this.element = html("div", { class: "score-panel", tabindex: 0, "data-capture-wheel": "true" }, frame);
    this.element.addEventListener("keydown", (event) => this.onKey(event));
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) event.stopPropagation(); // or the node would be dragged
    });
    this.element.addEventListener("click", (event) => /** @type {Element} */ (event.target).closest("input, select") || this.element.focus({ preventScroll: true }), true);
    this.build();
  }

  /** What Save acts on: the take that was last played, or else the one that a run would give. */
  get current() {
    return this.takes.get(this.cursor ?? "") ?? this.takes.get(this.desk.picked?.id ?? "") ?? this.parts?.list.ranked[0];
  }

  get starred() {
    return this.parts?.list.ranked.filter((take) => this.desk.stars.has(take.id)) ?? [];
  }

  /** Call on every frame: it redraws only what has changed. */
  refresh() {
    const { desk, player } = this;
    const playing = player.playing(this);
    // A search that has had to wait must not slip in while the pointer goes from the list to Save.
    this.isHolding = Boolean(playing || this.parts?.list.isPointedAt || (this.isHolding && desk.waiting && this.element.matches(":hover")));
    desk.poll(this.isHolding);
    const [result, before] = [desk.ear.applied(), this.takes];
    const isNew = result !== this.result;
    if (isNew) this.take(result);
    const sliders = [...(result ? alphasOf(result) : [])].map(([slider, ran]) => {
      const live = desk.alpha(slider, ran);
      return { slider, alpha: live ?? ran, movable: live !== undefined, moved: slider !== EAR && (live ?? ran) !== ran };
    });
    const order = JSON.stringify([desk.axes, sliders.map(({ slider, alpha, movable }) => [slider, alpha, movable])]);
    // Takes that the listener asked for, and their thumbs, move the list at once.
    const isArrival = isNew && order === this.shown.order && desk.result !== this.shown.judged && !result?.grownFrom;
    if (isNew || order !== this.shown.order) this.reorder(sliders, isNew, isArrival);
    const bred = isNew && before.size ? this.parts?.list.ranked.find((take) => take.round === ASKED_FOR && !before.has(take.id)) : undefined;
    this.variations = desk.variationsFrom(desk.picked ?? this.parts?.list.ranked[0], this.alphas);
    const isOriginal = Boolean(playing && player.isOriginal);
    const marks = JSON.stringify([order, desk.pick, desk.ear.thumbs, desk.ear.canClear, desk.isBypassed, playing, isOriginal, this.cursor, [...desk.stars], this.variations, desk.told]);
    if (isNew || marks !== this.shown.marks) this.mark(playing, isOriginal);
    if (bred) this.parts?.list.reveal(bred.id);
    this.shown = { order, marks, judged: desk.result };
    this.notices.show(noticesOf(desk, sliders.some((slider) => slider.moved)));
    this.element.classList.toggle("score-stale", isStale(desk));
    if (playing) {
      const played = player.progress(this.takes.get(playing)?.seconds ?? 0, this.result?.edit?.offset ?? 0);
      this.parts?.list.rows.get(playing)?.style.setProperty("--played", `${100 * played}%`);
    }
  }

  /** More takes of the same search leave playback and the view as they are. @param {Result | undefined} result */
  take(result) {
    const [isSame, isMixedAlike] = [result && rootOf(result) === rootOf(this.result), result && String([...alphasOf(result).keys()]) === String([...this.alphas.keys()])];
    this.result = result;
    this.takes = new Map(result?.takes.map((take) => [take.id, take]));
    if (!isSame) {
      this.player.stop(this);
      this.cursor = undefined;
    }
    if (result && isSame && isMixedAlike) this.parts?.strip?.update(result);
    else this.build();
  }

  get labels() {
    return [...new Set(this.result?.terms.map((term) => term.label))];
  }

  build() {
    const { result, desk } = this;
    this.parts = undefined;
    this.marks = {};
    this.colours.clear();
    this.title.title = result?.prompt ?? "";
    setText(this.title, result?.prompt ?? "");
    if (!result) {
      this.body.replaceChildren(html("div", { class: "score-empty" }, "Run the workflow to hear its takes."));
      return;
    }
    /** @template {unknown[]} More @param {(take: Take, ...more: More) => void} act @returns {(id: string, ...more: More) => void} */
    const byId = (act) => (id, ...more) => act(/** @type {Take} */ (this.takes.get(id)), ...more);
    const plot = new Plot(this.labels, byId((take) => this.play(take)), (axes) => (desk.axes = axes));
    const list = new List(result, {
      play: byId((take) => this.play(take)),
      toggle: byId((take) => this.toggle(take)),
      pick: byId((take) => desk.togglePick(take)),
      star: byId((take) => desk.star(take)),
      thumb: (id, sign) => desk.ear.toggle(id, sign),
      more: byId((take) => desk.moreLike(take)),
      drag: byId((take, /** @type {DragEvent} */ event) => desk.drag(take, this.alphas, event)),
      decorate: (element, id) => this.decorate(element, id),
      stateOf: (id) => ({ isPicked: id === this.marks.picked?.[0], isStarred: desk.stars.has(id), thumb: desk.ear.thumbOf(id), variation: this.variations.indexOf(id) + 1 }),
    });
    const sliders = [...alphasOf(result).keys()];
    const outermost = sliders.find((slider) => slider !== EAR) ?? sliders.at(0);
    const strip = outermost === undefined ? undefined : new Strip(result, outermost, (alpha) => desk.setAlpha(outermost, alpha));
    const weights = result.terms.length > 2 ? new Weights(result, (alphas) => alphas.forEach((alpha, slider) => desk.setAlpha(slider, alpha))) : undefined;
    this.parts = { plot, list, strip, weights };
    const map = html("div", { class: "score-map" }, plot.element, strip?.element ?? "", weights?.element ?? "", this.rise);
    this.body.replaceChildren(map, list.element);
  }

  /** @param {{slider: string, alpha: number, movable: boolean}[]} sliders @param {boolean} isNew @param {boolean} isArrival  With no α moved. */
  reorder(sliders, isNew, isArrival) {
    const { result, parts } = this;
    if (!result || !parts) return;
    const alphas = (this.alphas = new Map(sliders.map(({ slider, alpha }) => [slider, alpha])));
    const ranked = rank(result, alphas);
    parts.list.sort(result, ranked, isArrival);
    if (isNew) parts.plot.update(ranked.map((entry) => entry.take));
    const axes = axesOf(this.labels, this.desk.axes);
    if (isNew || String(axes) !== String(parts.list.labels)) parts.plot.place(axes);
    parts.list.showScores(axes);
    const winners = parts.strip?.winners(alphas) ?? [];
    const contenders = [ranked[0], ...winners].map(({ take }) => take.id);
    this.colour(contenders);
    const own = sliders.find(({ slider }) => slider === parts.strip?.slider);
    if (own) parts.strip?.show(winners, own.alpha, own.movable, (take) => this.colours.get(take.id) ?? "");
    parts.weights?.show(alphas, sliders.every((slider) => slider.movable));
    this.setMarks({ winner: [ranked[0].take.id], contender: contenders });
    const steps = isEvolved(result) && !result.byRank ? bestByRound(ranked).map((reward) => reward.toFixed(2)) : [];
    const told = steps.length > 4 ? `over ${steps.length - 1} rounds: ${steps[0]} → ${steps.at(-1)}` : `by round: ${steps.join(" → ")}`;
    setText(this.rise, steps.length ? `Best reward ${told}` : "");
  }

  /** A take keeps its colour for as long as it wins somewhere. @param {string[]} contenders */
  colour(contenders) {
    this.colours = new Map([...this.colours].filter(([id]) => contenders.includes(id)));
    for (const id of contenders.filter((each) => !this.colours.has(each))) {
      const used = [...this.colours.values()];
      if (!this.colours.has(id)) this.colours.set(id, COLOURS.find((colour) => !used.includes(colour)) ?? COLOURS[used.length % COLOURS.length]);
    }
  }

  /** Only the points that gain or lose a mark are touched. @param {Panel["marks"]} marks */
  setMarks(marks) {
    const touched = Object.entries(marks).flatMap(([name, ids]) => [...ids, ...(this.marks[name] ?? [])]);
    Object.assign(this.marks, marks);
    for (const id of new Set(touched)) {
      const point = id && this.parts?.plot.points.get(id);
      if (point) this.decorate(point, id);
    }
  }

  /** @param {HTMLElement} element  A take's row or point. @param {string} id */
  decorate(element, id) {
    for (const [name, ids] of Object.entries(this.marks)) element.classList.toggle(`score-${name}`, ids.includes(id));
    element.style.setProperty("--take", this.colours.get(id) ?? "");
  }

  /** @param {string | null} playing @param {boolean} isOriginal */
  mark(playing, isOriginal) {
    const { desk, buttons, current, starred } = this;
    const { pick, picked } = desk;
    this.setMarks({ picked: [picked?.id], playing: [playing], cursor: [this.cursor] });
    this.parts?.list.render();
    const winner = this.parts?.list.ranked[0];
    const output = picked ? `Picked: ${shortened(labelOf(picked))}` : pick ? "Picked elsewhere" : winner ? `Winner: ${shortened(labelOf(winner))}` : "";
    setText(this.output, desk.isBypassed ? "Not in use" : output);
    setText(buttons.save, current ? `Save ${shortened(titleOf(current))}` : "");
    setText(buttons.starred, `Save ${starred.length} starred`);
    setText(this.told, desk.told.text);
    this.told.classList.toggle("score-failed", desk.told.failed);
    buttons.clear.hidden = !pick;
    buttons.unthumb.hidden = !desk.ear.canClear;
    buttons.save.hidden = buttons.download.hidden = !current;
    buttons.starred.hidden = !starred.length;
    buttons.original.hidden = !this.result?.hasOriginal;
    buttons.original.ariaPressed = String(isOriginal);
    this.element.classList.toggle("score-original", isOriginal);
  }

  toggleHistory() {
    const isOpening = this.history.element.hidden === true;
    this.history.element.hidden = !isOpening;
    this.body.hidden = isOpening;
    this.buttons.history.ariaPressed = String(isOpening);
    if (isOpening) this.desk.attempt(async () => this.history.show(await this.desk.server.searches(), this.result?.search));
  }

  /** @param {Take} take */
  play(take, original = false) {
    const { result, desk } = this;
    if (!result || take.rejection) return;
    this.cursor = take.id;
    this.parts?.list.reveal(take.id);
    const urls = (result.hasOriginal ? [false, true] : [false]).map((side) => desk.server.audioUrl(result.search, take.id, side));
    this.player.play(this, take.id, { urls, loopRate: result.edit?.loopRate ?? null, onError: (error) => desk.fail(error) }, original);
  }

  /** @param {Take} take */
  toggle(take) {
    if (this.player.playing(this) === take.id) this.player.stop(this);
    else this.play(take);
  }

  compare() {
    if (!this.result?.hasOriginal || !this.current) return;
    if (this.player.playing(this)) this.player.compare(!this.player.isOriginal);
    else this.play(this.current, true);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { current } = this;
    if (!current || this.body.hidden || event.target !== this.element || event.ctrlKey || event.metaKey || event.altKey) return;
    const order = this.parts?.list.order ?? [];
    const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    if (step) this.play(this.cursor ? (order[order.indexOf(current) + step] ?? current) : order[0]);
    else if (event.key === " ") this.toggle(current);
    else if (event.key === "Enter") this.desk.togglePick(current);
    else if (event.key.toLowerCase() === "s") this.desk.star(current);
    else if (/^[ud]$/i.test(event.key)) this.desk.ear.toggle(current.id, /u/i.test(event.key) ? 1 : -1);
    else if (event.key.toLowerCase() === "m") this.desk.moreLike(current);
    else if (event.key.toLowerCase() === "o") this.compare();
    else return;
    event.preventDefault();
    event.stopPropagation(); // the canvas has its own uses for these keys
  }
}
