// What the listener should know about the takes in view, and what can be done about it.

import { html } from "./dom.js";
import { isEvolved } from "./list.js";

/** @typedef {{text: string, action?: [string, () => void], spent?: number}} Notice */

/** @param {import("./runs.js").Arrival} arrival @returns {Notice} */
function progress({ result, pace }) {
  if (!result) return { text: "Searching. Takes appear here as they are judged.", spent: 0 };
  if (result.grownFrom) return { text: "Making more like that take.", spent: 0 };
  const [[firstTime, firstSpent], [time, spent] = pace[0]] = pace;
  const seconds = ((1 - spent) * (time - firstTime)) / (spent - firstSpent) / 1000;
  const left = seconds < 90 ? `${Math.ceil(seconds / 5) * 5} s` : `${Math.round(seconds / 60)} min`;
  const eta = seconds > 0 && Number.isFinite(seconds) ? `, about ${left}` : "";
  return { text: `Searching: ${result.takes.length} judged, ${Math.round(100 * (1 - spent))}% to go${eta}.`, spent };
}

/** @param {import("./desk.js").Desk} desk @returns {Notice[]} */
function onThePick(desk) {
  const { pick, pickedSearch } = desk;
  if (!pick) return [];
  if (desk.isBypassed) return [{ text: "This node is bypassed or muted, so a run does not use your pick." }];
  if (desk.picked) return [];
  const of = pick.prompt === desk.result?.prompt ? "another search" : `“${pick.prompt}”`;
  const named = pick.title ? `Your pick, ${pick.title} of ${of},` : "Your pick";
  if (desk.result?.isPickLost) return [{ text: `${named} is not among these takes, nor in the store. Pick again or clear it.` }];
  return [{ text: `${named} is what a run gives.`, action: pickedSearch ? ["Show it", () => desk.browse(pickedSearch)] : undefined }];
}

/** @param {import("./desk.js").Desk} desk */
export function isStale({ result, matches }) {
  return Boolean(result && matches && !matches.includes(result.search));
}

/** @param {import("./desk.js").Desk} desk @param {boolean} alphaMoved @returns {Notice[]} */
function onTheTakes(desk, alphaMoved) {
  const { result, matches, arrival } = desk;
  if (!result) return [];
  if (isStale(desk)) {
    const text = "These takes are not from the graph as it is now.";
    return [matches?.length && !desk.waiting ? { text, action: ["Show its takes", () => desk.browse(matches[0])] } : { text }];
  }
  if (arrival?.isSearching) return [];
  const again = () => desk.searchAgain();
  if (result.isRunning) return [progress({ result, isSearching: true, pace: [[0, result.spent]] })];
  if (!result.finished) return [{ text: "This search was stopped. Its takes so far are ready to pick.", action: ["Go on", again] }];
  if (!result.whole) return [{ text: "A new search would make the missing takes again.", action: ["Search again", again] }];
  if (result.moreLike.some((id) => !desk.ear.said.more.includes(id))) {
    return [{ text: "This workflow does not ask for the bred takes, so a run may leave them out.", action: ["Keep them", () => desk.ear.say({ more: result.moreLike })] }];
  }
  const isHeld = result.recalled && (result.picked || desk.ear.said.holds);
  if (isEvolved(result) && (alphaMoved || isHeld)) return [{ text: "These takes may have evolved under another α. A new search may find better.", action: ["Search again", again] }];
  return [];
}

/** @param {import("./desk.js").Desk} desk @param {boolean} alphaMoved @returns {Notice[]} */
export function noticesOf(desk, alphaMoved) {
  const { arrival, waiting, result } = desk;
  /** @type {Notice[]} */
  const news = waiting ? [{ text: `There are new takes of “${waiting.prompt}”.`, action: ["Show them", () => desk.showWaiting()] }] : [];
  const remarks = (result?.remarks ?? []).map((text) => ({ text }));
  return [...(arrival?.isSearching ? [progress(arrival)] : []), ...news, ...onThePick(desk), ...onTheTakes(desk, alphaMoved), ...remarks];
}

export class Notices {
  element = html("div", { class: "score-notices", role: "status" });
  /** By content, so that a button stays the same element while other notices change. @type {Map<string, HTMLElement>} */
  shown = new Map();

  /** @param {Notice[]} notices */
  show(notices) {
    const wanted = new Map(notices.map((notice) => [JSON.stringify(notice), notice]));
    for (const [key, element] of this.shown) {
      if (wanted.has(key)) continue;
      element.remove();
      this.shown.delete(key);
    }
    [...wanted].forEach(([key, notice], place) => {
      const element = this.shown.get(key) ?? build(notice);
      this.shown.set(key, element);
      element.onclick = (event) => event.target instanceof HTMLButtonElement && notice.action?.[1]();
      if (this.element.children[place] !== element) this.element.insertBefore(element, this.element.children[place] ?? null);
    });
  }
}

/** @param {Notice} notice */
function build({ text, action, spent }) {
  const element = html("div", { class: "score-notice" }, html("span", {}, text));
  if (action) element.append(html("button", { type: "button" }, action[0]));
  if (spent !== undefined) {
    element.classList.add("score-progress");
    element.style.setProperty("--spent", `${100 * spent}%`);
  }
  return element;
}
