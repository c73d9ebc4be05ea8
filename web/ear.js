// Thumbs and "more like this": what the listener has said, saved in the node's `ear` widget.
// The server turns thumbs into scores. Adding those mirrors `by_ear` in score_audio/takes/ear.py.

import { EAR } from "./ranking.js";

/**
 * @typedef {import("./ranking.js").Result} Result
 * @typedef {{liked: string[], disliked: string[], weight: number}} Thumbs
 * @typedef {Thumbs & {more: string[], holds: string | null}} Said  As score_audio/takes/feedback.py reads it.
 * @typedef {Record<string, [number, number, boolean]>} Scores  By take id: its score, its part of the reward, and whether it is still a weak match.
 */

const VERSION = 1;
const MOST_SOUNDS = 50;
export const MOST_BROODS = 32;
/** @type {Said} */
const NOTHING = { liked: [], disliked: [], weight: 0.75, more: [], holds: null };

/** @param {Result} result @param {Scores} scores @param {Thumbs} thumbs @returns {Result} */
export function withEar(result, scores, { liked, weight }) {
  const share = { slider: EAR, alpha: weight, prompt_side: false };
  const terms = result.terms.map((term) => ({ ...term, shares: [...term.shares, share] }));
  const takes = result.takes.map((take) => {
    const [score, part, weakMatch] = scores[take.id] ?? [0, 0, take.weakMatch];
    const family = liked.includes(take.id) ? take.id : take.family;
    return { ...take, scores: { ...take.scores, [EAR]: score }, parts: [...take.parts, part], weakMatch, family };
  });
  return { ...result, takes, terms: [...terms, { label: EAR, shares: [{ ...share, prompt_side: true }] }] };
}

export class Ear {
  /** @type {{text: string, sounds: Record<string, Said> | null}} */
  parsed = { text: "", sounds: {} };
  /** The latest question to the server, and the last answer. @type {{asked: string, result?: Result, sound?: string, scores?: Scores}} */
  heard = { asked: "" };
  /** @type {{from?: Result, scores?: Scores, result?: Result}} */
  merged = {};

  /** @param {import("./desk.js").Desk} desk @param {any} widget */
  constructor(desk, widget) {
    this.desk = desk;
    this.widget = widget;
  }

  /** Null if the widget is damaged. */
  get sounds() {
    const text = this.widget.value ?? "";
    if (text === this.parsed.text) return this.parsed.sounds;
    this.parsed = { text, sounds: null };
    try {
      const { version, sounds } = text ? JSON.parse(text) : { version: VERSION, sounds: {} };
      const isWhole = (/** @type {any} */ said) => [said.liked, said.disliked, said.more].every(Array.isArray);
      if (version === VERSION && Object.values(sounds).every(isWhole)) this.parsed.sounds = sounds;
    } catch {
      // A run says so, and it can be cleared.
    }
    return this.parsed.sounds;
  }

  /** Of the takes that are shown. */
  get said() {
    return this.sounds?.[this.desk.result?.sound ?? ""] ?? NOTHING;
  }

  /** @returns {Thumbs} */
  get thumbs() {
    const { liked, disliked, weight } = this.said;
    return { liked, disliked, weight };
  }

  get canClear() {
    return !this.sounds || this.said.liked.length + this.said.disliked.length > 0;
  }

  /** @param {Partial<Said>} changes */
  say(changes) {
    const [sound, said] = [this.desk.result?.sound, { ...this.said, ...changes }];
    const kept = Object.entries(this.sounds ?? {}).filter(([key]) => key !== sound);
    if (sound && said.liked.length + said.disliked.length + said.more.length) kept.push([sound, said]);
    const text = kept.length ? JSON.stringify({ version: VERSION, sounds: Object.fromEntries(kept.slice(-MOST_SOUNDS)) }) : "";
    this.desk.change({ node: this.desk.node, widget: this.widget }, text);
    if (!("weight" in changes)) this.desk.noteChange(); // the host notes the end of a drag
  }

  /** @param {string} id */
  thumbOf(id) {
    return Number(this.said.liked.includes(id)) - Number(this.said.disliked.includes(id));
  }

  /** The same thumb again takes it back. @param {string} id @param {number} sign */
  toggle(id, sign) {
    const wanted = this.thumbOf(id) === sign ? 0 : sign;
    const listed = (/** @type {string[]} */ ids, /** @type {number} */ own) => [...ids.filter((each) => each !== id), ...(wanted === own ? [id] : [])];
    this.say({ liked: listed(this.said.liked, 1), disliked: listed(this.said.disliked, -1) });
  }

  clear() {
    this.say({ liked: [], disliked: [] });
  }

  /** Call on every frame: the desk's takes with the ear's scores, as far as those have come. */
  applied() {
    const { result } = this.desk;
    if (!result || !this.canClear || !this.sounds) return result;
    const { thumbs, heard } = this;
    const asked = JSON.stringify([thumbs.liked, thumbs.disliked]);
    if (asked !== heard.asked || result !== heard.result) {
      Object.assign(heard, { asked, result });
      this.desk.attempt(async () => {
        const scores = await this.desk.server.ear(result.search, thumbs);
        if (asked === heard.asked && result.sound === heard.result?.sound) Object.assign(heard, { scores, sound: result.sound });
      });
    }
    const scores = heard.sound === result.sound ? heard.scores : undefined;
    if (this.merged.from !== result || this.merged.scores !== scores) {
      this.merged = { from: result, scores, result: scores && Object.keys(scores).length ? withEar(result, scores, thumbs) : result };
    }
    return this.merged.result;
  }
}
