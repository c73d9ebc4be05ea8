// Earlier searches, by prompt and time, each with its starred takes.

import { html } from "./dom.js";

/** @typedef {import("./server.js").PastSearch} PastSearch */

const MOST_SHOWN = 200;
const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {PastSearch} search */
function details({ model, method, seed, kept, finished }) {
  const count = `${kept} ${model ? "take" : "file"}${kept === 1 ? "" : "s"}`;
  return [model, method, seed === null ? "" : `seed ${seed}`, count, finished ? "" : "unfinished"].filter(Boolean).join(" · ");
}

export class History {
  /** @type {PastSearch[]} */
  searches = [];
  /** @type {string | undefined} */
  current;

  /** @param {(search: string) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    this.filter = /** @type {HTMLInputElement} */ (html("input", { type: "search", placeholder: "Find a prompt", "aria-label": "Find a prompt" }));
    this.filter.addEventListener("input", () => this.render());
    this.list = html("div");
    this.element = html("div", { class: "score-history", hidden: "" }, this.filter, this.list);
  }

  /** @param {PastSearch[]} searches @param {string | undefined} current */
  show(searches, current) {
    Object.assign(this, { searches, current });
    this.render();
  }

  render() {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    const found = this.searches.filter(({ prompt }) => words.every((word) => prompt.toLowerCase().includes(word)));
    const more = found.length - MOST_SHOWN;
    const ending = more > 0 ? `${more} older ones are not shown. Type part of a prompt to find them.` : found.length ? "" : "There are no such searches.";
    this.list.replaceChildren(...found.slice(0, MOST_SHOWN).map((search) => this.row(search)), html("p", {}, ending));
  }

  /** @param {PastSearch} search */
  row(search) {
    const stars = Object.values(search.picks).sort((a, b) => a.localeCompare(b, undefined, { numeric: true }));
    const row = html(
      "button",
      { type: "button", class: "score-past", title: search.prompt, "aria-current": String(search.key === this.current) },
      html("b", {}, search.prompt),
      html("span", {}, stars.length ? `★ ${stars.join(", ")}` : ""),
      html("small", {}, details(search)),
      html("small", {}, DATES.format(1000 * search.time)),
    );
    row.addEventListener("click", () => this.onChoose(search.key));
    return row;
  }
}
