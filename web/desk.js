// One Audition Takes node's state: which search it shows, its pick and its stars. The panel only draws it.

import { Ear, MOST_BROODS } from "./ear.js";
import { allNodes, controlOf, executionIdOf, exportNodeOf, nodeAt, stateOf, widgetOf } from "./graph.js";
import { isStale } from "./notices.js";
import { EAR, rootOf, titleOf } from "./ranking.js";

/**
 * @typedef {import("./ranking.js").Result} Result
 * @typedef {import("./ranking.js").Take} Take
 * @typedef {import("./ranking.js").Alphas} Alphas
 *
 * @typedef {object} Pick  As score_audio/takes/picks.py reads it.
 * @property {number} version
 * @property {string} take
 * @property {string} sound
 * @property {string | null} [search]
 * @property {boolean} [holds]
 * @property {string} [title]  With `prompt`, to name it while other takes are shown.
 * @property {string} [prompt]
 */

const PICK_VERSION = 2;
const SETTLING_MS = 300;
const FOLLOWING_MS = 2000;
const ALWAYS = 0; // a node's mode, unless it is muted or bypassed
/** @type {import("./server.js").ExportSettings} */
const EXPORT_DEFAULTS = {
  ...{ folder: "audio/SCORE", format: "auto", sample_rate: "auto", set_loudness: false, lufs: -23, momentary: false, limit: false, peak: 0 },
  ...{ name: "", pattern: "", category: "", creator: "", source_id: "", embed_workflow: false },
};

/** @param {string | null | undefined} search */
const shelfOf = (search) => search?.split("-")[0];

export class Desk {
  /** @type {Result | undefined} */
  result;
  /** Takes that came while the listener was busy with others. @type {Result | undefined} */
  waiting;
  /** A run's search that the listener has left for an earlier one. It waits until asked for. @type {string | undefined} */
  leftSearch;
  /** @type {import("./runs.js").Arrival | undefined} */
  arrival;
  /** The searches that the graph has made as it now is; undefined while that is unknown. @type {string[] | undefined} */
  matches;
  /** @type {Set<string>} */
  stars = new Set();
  /** The outcome of the last thing that the listener asked for. */
  told = { text: "", failed: false };
  /** Of sliders that this workflow lacks. @type {Alphas} */
  ownAlphas = new Map();
  variations = { asked: "", ids: /** @type {string[]} */ ([]) };
  graph = { state: "", matched: "", lookedAt: 0, isOpening: true };
  /** Counts the searches that were asked for, so that a slow answer never replaces a later one. */
  turn = 0;
  fetchedAt = 0;
  starring = Promise.resolve();

  /** @param {any} node @param {any} app @param {import("./server.js").Server} server @param {import("./runs.js").Runs} runs */
  constructor(node, app, server, runs) {
    this.node = node;
    this.app = app;
    this.server = server;
    this.runs = runs;
    this.ear = new Ear(this, widgetOf(node, "ear"));
  }

  get id() {
    return executionIdOf(this.app.rootGraph, this.node) ?? "";
  }

  get views() {
    return this.runs.of(this.app.rootGraph.id).views;
  }

  get isBypassed() {
    return this.node.mode !== ALWAYS;
  }

  /** Call on every frame. @param {boolean} isBusy  Whether another search would disturb the listener. */
  poll(isBusy) {
    const arrival = (this.arrival = this.runs.of(this.app.rootGraph.id).arrivals.get(this.id));
    if (arrival?.result && (!arrival.isSeen || (arrival.isSearching && this.graph.isOpening))) {
      arrival.isSeen = true;
      this.graph.isOpening = false;
      this.waiting = arrival.result;
      this.followPick(arrival.result);
      if (!this.matches?.includes(arrival.result.search)) this.forgetMatches();
    }
    if (arrival?.isSearching && !arrival.result) this.leftSearch = undefined; // a new run
    const next = this.waiting?.search;
    if (next && (rootOf(this.waiting) === rootOf(this.result) || !(isBusy || next === this.leftSearch))) this.showWaiting();
    if (performance.now() > this.graph.lookedAt + SETTLING_MS) this.followGraph();
  }

  forgetMatches() {
    this.matches = undefined;
    this.graph.matched = "";
  }

  /** Asks which searches are this graph's, once it has stopped changing. */
  async followGraph() {
    const { graph } = this;
    this.followOthersRun();
    if (this.result && this.matches) this.views.set(this.id, { search: this.result.search, matches: String(this.matches) });
    const [before, state] = [graph.state, stateOf(this.app.rootGraph)];
    Object.assign(graph, { state, lookedAt: performance.now() });
    if (state === graph.matched || (state !== before && !graph.isOpening)) return;
    graph.matched = state;
    const ask = async () => {
      const { output } = await this.app.graphToPrompt();
      return this.id in output ? this.server.match(output, this.id) : undefined; // unless it is bypassed
    };
    const matches = await ask().catch(() => undefined);
    if (graph.matched !== state) return;
    this.matches = matches;
    if (!graph.isOpening) return;
    graph.isOpening = false;
    const last = this.node.properties.search;
    const view = this.views.get(this.id); // an undo or a tab switch makes the node anew
    const viewed = view?.matches === String(matches) && matches?.length ? view.search : undefined;
    const own = viewed ?? (matches?.includes(last) ? last : matches?.[0]) ?? last ?? this.pickedSearch;
    if (/^[0-9a-f-]+$/.test(own ?? "")) this.fetch(own).catch(() => {}); // on another machine, it is not there
  }

  /** A search that was begun before a reload, or in another window, may send this page nothing. */
  followOthersRun() {
    if (!this.result?.isRunning || this.arrival?.isSearching || performance.now() < this.fetchedAt + FOLLOWING_MS) return;
    this.fetchedAt = performance.now();
    const { result, turn } = this;
    this.server.result(result.search).then((latest) => turn === this.turn && (this.result = latest), () => {});
  }

  /** @param {string} search */
  async fetch(search) {
    const turn = ++this.turn;
    const result = await this.server.result(search);
    if (turn === this.turn) this.show(result);
  }

  /** @param {Result} result */
  show(result) {
    this.turn++;
    const [isAnother, isUnrelated] = [result.search !== this.result?.search, rootOf(result) !== rootOf(this.result)];
    this.result = result;
    if (isUnrelated) Object.assign(this, { stars: new Set(), told: { text: "", failed: false } });
    if (isAnother || result.picked) this.changeStars(result.search, () => this.server.stars(result.search));
  }

  showWaiting() {
    if (!this.waiting) return;
    this.show(this.waiting);
    this.waiting = this.leftSearch = undefined;
    this.remember();
  }

  /** An earlier search. @param {string} search */
  browse(search) {
    this.leftSearch = this.arrival?.isSearching ? this.arrival.result?.search : this.waiting?.search;
    this.attempt(async () => {
      await this.fetch(search);
      this.remember();
    });
  }

  /** In the workflow, for when its graph has moved on from its last run. */
  remember() {
    if (this.node.properties.search === this.result?.search) return;
    this.node.properties.search = this.result?.search;
    this.noteChange();
  }

  /** The host looks for changes on mouse-up, which is too early for a click and misses keys. */
  noteChange() {
    const tracker = this.app.extensionManager.workflow.activeWorkflow?.changeTracker;
    (tracker?.captureCanvasState ?? tracker?.checkState)?.call(tracker);
  }

  /** @param {() => Promise<string | void>} job  It may give a line to show. */
  async attempt(job) {
    try {
      const text = await job();
      if (text) this.told = { text, failed: false };
    } catch (error) {
      this.fail(/** @type {Error} */ (error));
    }
  }

  /** @param {Error} error */
  fail(error) {
    this.told = { text: error.message, failed: true };
  }

  /** Undefined if only the server knows its value. @param {string} slider @param {number} ran  Its α in the search. */
  alpha(slider, ran) {
    if (slider === EAR) return this.ear.said.weight;
    const node = nodeAt(this.app.rootGraph, slider);
    if (node.type !== "SCORE_CompositeReward") return this.ownAlphas.get(slider) ?? ran;
    const value = controlOf(node, "alpha")?.widget.value;
    return value >= 0 && value <= 1 ? Number(value) : undefined;
  }

  /** @param {string} slider @param {number} alpha */
  setAlpha(slider, alpha) {
    const node = nodeAt(this.app.rootGraph, slider);
    if (slider === EAR) this.ear.say({ weight: alpha });
    else if (node.type !== "SCORE_CompositeReward") this.ownAlphas.set(slider, alpha);
    else this.change(controlOf(node, "alpha"), alpha);
  }

  /** The rewards along the plot's axes, if the listener has chosen them. @returns {unknown} */
  get axes() {
    return this.node.properties.axes;
  }

  set axes(labels) {
    this.node.properties.axes = labels;
    this.noteChange();
  }

  /** @param {{node: any, widget: any} | undefined} control @param {unknown} value */
  change(control, value) {
    if (!control || control.widget.value === value) return;
    control.widget.value = value;
    control.widget.callback?.(value, this.app.canvas, control.node);
    control.node.setDirtyCanvas(true, true);
  }

  /** @returns {Pick | null} */
  get pick() {
    const saved = widgetOf(this.node, "pick").value;
    try {
      return saved ? JSON.parse(saved) : null;
    } catch {
      return { version: 1, take: "", sound: "" }; // damaged, but it can be cleared
    }
  }

  /** @param {Pick | null} pick */
  set pick(pick) {
    this.change({ node: this.node, widget: widgetOf(this.node, "pick") }, pick ? JSON.stringify(pick) : "");
    this.noteChange();
  }

  /** Version 1 hashed the graph there. */
  get pickedSearch() {
    return this.pick?.version === PICK_VERSION ? this.pick.search : undefined;
  }

  /** The pick, if it is among the takes that are shown. */
  get picked() {
    const { pick, result, pickedSearch } = this;
    const isOfThese = pick && pick.sound === result?.sound && (!pickedSearch || shelfOf(pickedSearch) === shelfOf(result.search));
    return isOfThese ? result.takes.find((take) => take.id === pick.take && !take.rejection) : undefined;
  }

  /** @param {Result} result @param {Take} take @returns {Pick} */
  static pickOf({ sound, search, prompt }, take) {
    return { version: PICK_VERSION, take: take.id, sound, search, holds: true, title: titleOf(take), prompt };
  }

  /** A run that found the pick among its own takes is the search to hold from now on. @param {Result} result */
  followPick(result) {
    const [search, id] = result.picked ?? [];
    const take = result.takes.find((each) => each.id === id);
    if (take && search === result.search && this.pick?.take === id && this.pick?.sound === result.sound) this.pick = Desk.pickOf(result, take);
  }

  /** A take stays starred when it is no longer the pick, so that no click loses it. @param {Take} take */
  togglePick(take) {
    if (!this.result || take.rejection) return;
    const wasPicked = take.id === this.picked?.id;
    this.pick = wasPicked ? null : Desk.pickOf(this.result, take);
    if (!wasPicked) this.star(take, true);
  }

  /** @param {Take} take @param {boolean} starred */
  star(take, starred = !this.stars.has(take.id)) {
    const search = this.result?.search;
    if (!search || take.rejection) return;
    if (!starred && take.id === this.picked?.id) return this.fail(new Error("Your pick is always starred. Clear the pick first."));
    this.stars = new Set(starred ? [...this.stars, take.id] : [...this.stars].filter((id) => id !== take.id));
    this.changeStars(search, () => this.server.star(search, take.id, starred));
  }

  /** In order, and only the last answer counts, so that quick clicks end as they should. @param {string} search @param {() => Promise<string[]>} ask */
  changeStars(search, ask) {
    const request = (this.starring = this.starring.then(() =>
      this.attempt(async () => {
        const stars = await ask();
        if (search === this.result?.search && request === this.starring) this.stars = new Set(stars);
      }),
    ));
  }

  /** The ids that a run would give as variations. None while the server works them out. @param {Take | undefined} first @param {Alphas} alphas */
  variationsFrom(first, alphas) {
    const [count, { result }] = [controlOf(this.node, "variations")?.widget.value, this];
    if (!result || !first || !(count > 1) || (this.pick && !this.picked)) return [];
    const values = { takes: [first.id], count, alphas: Object.fromEntries(alphas), thumbs: this.ear.thumbs };
    const asked = JSON.stringify([result.search, result.takes.length, values]);
    if (asked !== this.variations.asked) {
      const mine = (this.variations = { asked, ids: /** @type {string[]} */ ([]) });
      const ask = async () => void (mine.ids = await this.server.variations(result.search, values));
      setTimeout(() => mine === this.variations && this.attempt(ask), SETTLING_MS);
    }
    return this.variations.ids;
  }

  /** With the settings of the Export node, muted or not. @param {Take[]} takes @param {Alphas} alphas @returns {import("./server.js").Order} */
  order(takes, alphas) {
    const node = exportNodeOf(this.app.rootGraph, this.node);
    const entries = Object.entries(EXPORT_DEFAULTS).map(([name, usual]) => {
      const control = node && controlOf(node, name);
      if (node && !control) throw new Error(`The ${name} of Export Takes comes by a wire that only a run can read. Run that node instead.`);
      return [name, control ? control.widget.value : usual];
    });
    return { takes: takes.map((take) => take.id), alphas: Object.fromEntries(alphas), thumbs: this.ear.thumbs, settings: Object.fromEntries(entries) };
  }

  /** @param {Take[]} takes @param {Alphas} alphas */
  save(takes, alphas) {
    this.told = { text: "Saving…", failed: false };
    this.attempt(async () => (await this.server.export(this.result?.search ?? "", this.order(takes, alphas))).told);
  }

  /** @param {Take} take @param {Alphas} alphas */
  download(take, alphas) {
    this.attempt(async () => {
      const file = await this.server.file(this.result?.search ?? "", this.order([take], alphas));
      const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: file.name });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
      return `Downloaded ${file.name}.`;
    });
  }

  /** Chromium's browsers turn this into a file where it is dropped. @param {Take} take @param {Alphas} alphas @param {DragEvent} event */
  drag(take, alphas, event) {
    this.attempt(async () => {
      const order = this.order([take], alphas);
      const { format } = order.settings;
      const container = format === "auto" ? take.container : format.split(" ")[0].toLowerCase();
      const stem = (take.name || `${this.result?.prompt.slice(0, 60)} take ${take.number}`).replace(/[^\p{L}\p{N}]+/gu, "-");
      event.dataTransfer?.setData("DownloadURL", `audio/${container}:${stem}.${container}:${this.server.fileUrl(this.result?.search ?? "", order)}`);
    });
  }

  /** Runs the graph as far as this node, so that nothing is exported. @param {Take} take */
  moreLike(take) {
    this.attempt(async () => {
      const { result, ear } = this;
      if (!result?.method || take.rejection) return;
      if (!allNodes(this.app.rootGraph).some((node) => node.type === "SCORE_Sampler")) throw new Error("More like this needs a SCORE Sampler.");
      if (isStale(this) || this.isBypassed) throw new Error("More like this needs the graph as it was when it made these takes, with the same seed.");
      if (ear.said.more.length >= MOST_BROODS) throw new Error(`A sound can be asked for more ${MOST_BROODS} times. Change the seed for new takes.`);
      ear.say({ more: [...ear.said.more, take.id], holds: result.search });
      await this.app.queuePrompt(0, 1, [this.id]);
    });
  }

  /** The pick stays the output. */
  searchAgain() {
    if (this.pick) this.pick = { ...this.pick, holds: false };
    if (this.ear.said.holds) this.ear.say({ holds: null });
    this.app.queuePrompt(0, 1);
  }
}
