// The composite reward's last step, so that α re-ranks takes with no request.
// It mirrors `weighed` in score_audio/takes/ranking.py, and a test holds the two together.

/**
 * @typedef {{slider: string, alpha: number, prompt_side: boolean}} Share
 * @typedef {{label: string, shares: Share[]}} Term  Shares run from the innermost composite out.
 * @typedef {Map<string, number>} Alphas  By slider: the execution id of a Composite Reward.
 *
 * @typedef {object} Take
 * @property {string} id
 * @property {string} name  Of a user's file, or empty.
 * @property {number} number  From 1, in the order made.
 * @property {number} round  Of an evolution; -1 for a pick carried over from an earlier run, and -2 for one that was asked for.
 * @property {number | null} parent
 * @property {string} family  The id of the take that it is a rework of, or its own.
 * @property {string | null} rejection
 * @property {Record<string, number>} scores
 * @property {number[]} parts  Per term: z, or rank.
 * @property {string[]} flaws
 * @property {boolean} weakMatch
 * @property {string} container  That it is exported in, unless another is asked for.
 * @property {number} seconds
 * @property {number[]} waveform
 *
 * @typedef {object} Edit
 * @property {number} start  Of the new audio in a waveform, from 0 to 1.
 * @property {number} end
 * @property {number} offset  Seconds into a preview at which the waveform begins; below 0 for a loop.
 * @property {number | null} loopRate  The preview's sample rate, if it is a loop.
 *
 * @typedef {{hits: number[], levels: number[], end: number}} Guide  In seconds; levels run from 0 to `end`.
 *
 * @typedef {object} Result  What nodes/panel.py sends.
 * @property {string} prompt
 * @property {string} sound
 * @property {string} search  Its key in the take store.
 * @property {string | null} grownFrom  The key that it had before more like a take was asked for.
 * @property {string[]} moreLike  Those takes, in order.
 * @property {string | null} method  Null for imported audio.
 * @property {boolean} recalled
 * @property {number} spent  The share of its budget.
 * @property {boolean} finished
 * @property {boolean} [isRunning]  When it was asked for.
 * @property {boolean} whole  False if some of its takes have left the store.
 * @property {Edit | null} edit  Or a bed, which is all new.
 * @property {boolean} hasOriginal
 * @property {boolean} byRank
 * @property {number[]} matchers  The terms that found the weak matches.
 * @property {Guide | null} guide
 * @property {string[]} remarks
 * @property {Term[]} terms
 * @property {Take[]} takes  In the order made.
 * @property {[string, string] | null} [picked]  After a run: the search and the take that it gave.
 * @property {boolean} [isPickLost]
 *
 * @typedef {{take: Take, reward: number}} Ranked
 */

const TIE = 1e-6;
export const ALPHA_STEPS = 100;
export const EAR = "ear"; // the label and the slider of the listener's thumbs
export const ASKED_FOR = -2;

/** The same for a search and all that it grows into. @param {Result | undefined} result */
export function rootOf(result) {
  return result?.grownFrom ?? result?.search;
}

/** The α of each slider when the result was made, outermost first. @param {Result} result @returns {Alphas} */
export function alphasOf(result) {
  const shares = result.terms.flatMap((term) => [...term.shares].reverse());
  return new Map(shares.map((share) => [share.slider, share.alpha]));
}

/** @param {Share[]} shares @param {Alphas} alphas */
export function weightOf(shares, alphas) {
  return shares.reduce((weight, share) => {
    const alpha = alphas.get(share.slider) ?? share.alpha;
    return weight * (share.prompt_side ? alpha : 1 - alpha);
  }, 1);
}

/** The α that give the terms these weights. A slider under which all are 0 is left out. @param {Term[]} terms @param {number[]} weights @returns {Alphas} */
export function alphasFor(terms, weights) {
  /** @type {Map<string, number[]>} */
  const sides = new Map();
  terms.forEach(({ shares }, i) => {
    for (const { slider, prompt_side } of shares) {
      const sums = sides.get(slider) ?? [0, 0];
      sums[Number(prompt_side)] += weights[i];
      sides.set(slider, sums);
    }
  });
  return new Map([...sides].filter(([, [left, right]]) => left + right > 0).map(([slider, [left, right]]) => [slider, right / (left + right)]));
}

/** The usable takes in the order made. @param {Result} result @param {Alphas} alphas @returns {Ranked[]} */
function rewarded(result, alphas) {
  const weights = result.terms.map((term) => weightOf(term.shares, alphas));
  return result.takes
    .filter((take) => !take.rejection)
    .map((take) => ({ take, reward: take.parts.reduce((sum, part, i) => sum + part * weights[i], 0) }));
}

/** Whether weak matches follow all the others, whatever their reward. @param {Result} result @param {Alphas} alphas */
function sifts(result, alphas) {
  return result.matchers.some((index) => weightOf(result.terms[index].shares, alphas) !== 0);
}

/** Of tied takes the earlier comes first; imported clips go by name. @param {Result} result @returns {(a: Ranked, b: Ranked) => number} */
function tieBreaker(result) {
  return result.method === null ? (a, b) => (a.take.id < b.take.id ? -1 : 1) : (a, b) => a.take.number - b.take.number;
}

/** @param {Result} result @param {Ranked[]} entries @param {(entry: Ranked) => number} measure */
function ordered(result, entries, measure) {
  /** @type {Ranked[][]} */
  const ties = [];
  for (const entry of entries.sort((a, b) => measure(b) - measure(a))) {
    const tied = ties.at(-1);
    if (tied && measure(tied[0]) - measure(entry) <= TIE) tied.push(entry);
    else ties.push([entry]);
  }
  return ties.flatMap((tied) => tied.sort(tieBreaker(result)));
}

/** @param {Take} take */
function isCutOff(take) {
  return take.flaws.includes("cut off");
}

/** Reworks of one take sound alike, so the best of each family goes before all the rest. @param {Ranked[]} entries */
function leadersFirst(entries) {
  const families = new Set();
  const leaders = new Set(entries.filter(({ take }) => !families.has(take.family) && families.add(take.family)));
  return [...leaders, ...entries.filter((entry) => !leaders.has(entry))];
}

/** Whole one-shots go before any that are cut off. @param {Ranked[]} entries */
function listed(entries) {
  return [false, true].flatMap((isCut) => leadersFirst(entries.filter(({ take }) => isCutOff(take) === isCut)));
}

/** The usable takes, best first. @param {Result} result @param {Alphas} alphas */
export function rank(result, alphas) {
  const [entries, setsBack] = [rewarded(result, alphas), sifts(result, alphas)];
  const [ahead, behind] = [false, true].map((isBehind) => entries.filter(({ take }) => (setsBack && take.weakMatch) === isBehind));
  const match = (/** @type {Ranked} */ { take }) => result.matchers.reduce((sum, index) => sum + take.scores[result.terms[index].label], 0);
  return [...listed(ordered(result, ahead, (entry) => entry.reward)), ...ordered(result, behind, match)];
}

/**
 * Who wins at each position of one slider, the others staying where they are.
 * @param {Result} result @param {Alphas} alphas @param {string} slider
 * @returns {{take: Take, first: number, last: number}[]} Stretches of positions from 0 to ALPHA_STEPS.
 */
export function winnersAlong(result, alphas, slider) {
  // A reward is linear in each α, so its two ends give it at every position.
  const hasWhole = result.takes.some((take) => !take.rejection && !isCutOff(take));
  const [left, right] = [0, 1].map((alpha) => rewarded(result, new Map(alphas).set(slider, alpha)).filter(({ take }) => !hasWhole || !isCutOff(take)));
  const breakTie = tieBreaker(result);
  const rewards = new Float64Array(left.length);
  /** @type {{take: Take, first: number, last: number}[]} */
  const stretches = [];
  for (let position = 0; position <= ALPHA_STEPS; position++) {
    const alpha = position / ALPHA_STEPS;
    const setsBack = sifts(result, new Map(alphas).set(slider, alpha));
    let top = -Infinity;
    for (let i = 0; i < left.length; i++) {
      rewards[i] = setsBack && left[i].take.weakMatch ? -Infinity : left[i].reward + alpha * (right[i].reward - left[i].reward);
      top = Math.max(top, rewards[i]);
    }
    const { take } = left.filter((_, i) => top - rewards[i] <= TIE).sort(breakTie)[0];
    const stretch = stretches.at(-1);
    if (stretch?.take === take) stretch.last = position;
    else stretches.push({ take, first: position, last: position });
  }
  return stretches;
}

/** The best reward after each round of an evolution. @param {Ranked[]} ranked */
export function bestByRound(ranked) {
  /** @type {number[]} */
  const best = [];
  for (const { take, reward } of ranked) if (take.round >= 0) best[take.round] = Math.max(reward, best[take.round] ?? reward);
  let soFar = -Infinity;
  return Array.from(best, (reward) => (soFar = Math.max(soFar, reward ?? soFar)));
}

/** The rewards on one side of a slider, such as "CLAP". @param {Result} result @param {string} slider @param {boolean} promptSide */
export function sideName(result, slider, promptSide) {
  const names = result.terms
    .filter((term) => term.shares.some((share) => share.slider === slider && share.prompt_side === promptSide))
    .map((term) => term.label.toUpperCase());
  return names.length > 2 ? `${names[0]} + ${names.length - 1}` : names.join(" + ");
}

/** What counts against a take beside its scores. @param {Take} take */
export function marksOf(take) {
  return take.weakMatch ? ["weak match", ...take.flaws] : take.flaws;
}

/** A user's file goes by its name alone, since its number would change with the other inputs. @param {Take} take */
export function labelOf(take) {
  return take.name || String(take.number);
}

/** @param {Take} take */
export function titleOf(take) {
  return take.name || `take ${take.number}`;
}

/** Cut in the middle, since the names of a library differ at their ends. @param {string} text */
export function shortened(text, length = 24) {
  const letters = [...text];
  const tail = Math.ceil(length / 2);
  return letters.length > length ? `${letters.slice(0, length - tail - 1).join("")}…${letters.slice(-tail).join("")}` : text;
}
