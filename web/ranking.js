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
 * @property {number} round  Of an evolution; -1 for a pick carried over from an earlier run.
 * @property {number | null} parent
 * @property {string | null} rejection
 * @property {Record<string, number>} scores
 * @property {number[]} parts  Per term: z, or rank.
 * @property {string[]} flaws
 * @property {boolean} weakMatch
 * @property {string | null} file
 * @property {number | null} seconds
 * @property {number | null} loopRate  The preview's sample rate, if it is a loop.
 * @property {number[]} waveform
 *
 * @typedef {object} Result  What nodes/panel.py sends.
 * @property {string} prompt
 * @property {string} sound
 * @property {string | null} search  Its key in the take store.
 * @property {string | null} method  Null for imported audio.
 * @property {boolean} recalled
 * @property {boolean} byRank
 * @property {number | null} matcher  The term that found the weak matches.
 * @property {string[]} remarks
 * @property {Term[]} terms
 * @property {Take[]} takes  In the order made.
 * @property {string | null} dropped
 * @property {number[]} variations
 *
 * @typedef {{take: Take, reward: number}} Ranked
 */

const TIE = 1e-6;
export const ALPHA_STEPS = 100;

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

/** The usable takes in the order made. @param {Result} result @param {Alphas} alphas @returns {Ranked[]} */
function rewarded(result, alphas) {
  const weights = result.terms.map((term) => weightOf(term.shares, alphas));
  return result.takes
    .filter((take) => !take.rejection)
    .map((take) => ({ take, reward: take.parts.reduce((sum, part, i) => sum + part * weights[i], 0) }));
}

/**
 * Those that can win, and those that follow them whatever their reward.
 * @param {Result} result @param {Alphas} alphas @returns {[Ranked[], Ranked[]]}
 */
function sifted(result, alphas) {
  const entries = rewarded(result, alphas);
  if (result.matcher === null || weightOf(result.terms[result.matcher].shares, alphas) === 0) return [entries, []];
  return [entries.filter(({ take }) => !take.weakMatch), entries.filter(({ take }) => take.weakMatch)];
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

/** The usable takes, best first. @param {Result} result @param {Alphas} alphas */
export function rank(result, alphas) {
  const [ahead, behind] = sifted(result, alphas);
  const { label } = result.terms[result.matcher ?? 0];
  return [...ordered(result, ahead, (entry) => entry.reward), ...ordered(result, behind, (entry) => entry.take.scores[label])];
}

/**
 * Who wins at each position of one slider, the others staying where they are.
 * @param {Result} result @param {Alphas} alphas @param {string} slider
 * @returns {{take: Take, first: number, last: number}[]} Stretches of positions from 0 to ALPHA_STEPS.
 */
export function winnersAlong(result, alphas, slider) {
  const stretches = [];
  for (let position = 0; position <= ALPHA_STEPS; position++) {
    const [entries] = sifted(result, new Map(alphas).set(slider, position / ALPHA_STEPS));
    const top = entries.reduce((best, entry) => Math.max(best, entry.reward), -Infinity);
    const { take } = entries.filter((entry) => top - entry.reward <= TIE).sort(tieBreaker(result))[0];
    const stretch = stretches.at(-1);
    if (stretch?.take === take) stretch.last = position;
    else stretches.push({ take, first: position, last: position });
  }
  return stretches;
}

/** The best reward after each round of an evolution. @param {Ranked[]} ranked */
export function bestByRound(ranked) {
  const rounds = Math.max(...ranked.map((entry) => entry.take.round)) + 1;
  return Array.from({ length: rounds }, (_, round) =>
    Math.max(...ranked.filter(({ take }) => take.round >= 0 && take.round <= round).map((entry) => entry.reward)),
  );
}

/** The rewards on one side of a slider, such as "CLAP". @param {Result} result @param {string} slider @param {boolean} promptSide */
export function sideName(result, slider, promptSide) {
  return result.terms
    .filter((term) => term.shares.some((share) => share.slider === slider && share.prompt_side === promptSide))
    .map((term) => term.label.toUpperCase())
    .join(" + ");
}

/** What counts against a take beside its scores. @param {Take} take */
export function marksOf(take) {
  return take.weakMatch ? ["weak match", ...take.flaws] : take.flaws;
}
