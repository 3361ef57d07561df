// Looks up the numbers that film.rs and lookup.rs put in the page. What it lacks is undefined.

/**
 * @typedef {object} Film
 * @property {number[]} tokens The inputs that have a row, which are each row's first targets too.
 * @property {number[][]} furtherTargets
 * @property {number} partsInANat
 * @property {{ step: number, caption: string, values: number[] }[]} frames
 * @property {number} bestFrame
 */

/** @typedef {{ input: number, normalizer: number, targets: number[], counts: number[], losses: number[] }} Row */

/**
 * @typedef {object} Alphabet
 * @property {string} known
 * @property {Record<string, number>} ids
 * @property {boolean} isVerbatim
 * @property {boolean} trimsEnd
 * @property {string | null} separator
 * @property {string[]} markers
 */

/**
 * @typedef {object} Lookup The best checkpoint.
 * @property {{ size: number, unknown: number | null, boundary: number | null }} vocabulary
 * @property {Record<number, string>} labels
 * @property {Row[]} rows
 * @property {{ tokens: number[], losses: number[] }} square
 * @property {Alphabet | null} alphabet
 */

/** @type {Film} */
const film = JSON.parse(document.getElementById("film")?.textContent ?? "");
/** @type {Lookup} */
const lookup = JSON.parse(document.getElementById("lookup")?.textContent ?? "");

const rowOf = new Map(lookup.rows.map((row) => [row.input, row]));
const placeInSquare = new Map(lookup.square.tokens.map((id, place) => [id, place]));

/** @type {Map<number, { normalizer: number, targets: Map<number, number> }>} Places in a frame, by input. */
const placesInFrame = new Map();
let nextPlace = 0;
for (const [index, input] of film.tokens.entries()) {
  const targets = [...film.tokens, ...film.furtherTargets[index]];
  placesInFrame.set(input, { normalizer: nextPlace, targets: new Map(targets.map((id, at) => [id, nextPlace + 1 + at])) });
  nextPlace += 1 + targets.length;
}

/**
 * -ln p of `target` after `input`.
 * @param {number} frame
 * @param {number} input
 * @param {number} target
 * @returns {number | undefined}
 */
function lossOf(frame, input, target) {
  const exact = frame === film.bestFrame ? bestLossOf(input, target) : undefined;
  const place = placesInFrame.get(input)?.targets.get(target);
  return exact ?? (place === undefined ? undefined : film.frames[frame].values[place] / film.partsInANat);
}

/**
 * @param {number} input
 * @param {number} target
 * @returns {number | undefined}
 */
function bestLossOf(input, target) {
  const line = placeInSquare.get(input);
  const column = placeInSquare.get(target);
  if (line !== undefined && column !== undefined) return lookup.square.losses[line * placeInSquare.size + column];
  const row = rowOf.get(input);
  return row?.losses[row.targets.indexOf(target)];
}

/**
 * ln of the sum of exp(logit) over the row of `input`.
 * @param {number} frame
 * @param {number} input
 * @returns {number | undefined}
 */
function normalizerOf(frame, input) {
  if (frame === film.bestFrame) return rowOf.get(input)?.normalizer;
  const place = placesInFrame.get(input)?.normalizer;
  return place === undefined ? undefined : -film.frames[frame].values[place] / film.partsInANat;
}

/**
 * Whether the page has every pair at `frame`.
 * @param {number} frame
 */
function hasEveryPair(frame) {
  return (frame === film.bestFrame ? placeInSquare : placesInFrame).size === lookup.vocabulary.size;
}

/**
 * The probability of a pair at `frame`, or 0 if the page lacks it.
 * @param {number} frame
 * @param {number} input
 * @param {number} target
 */
function probabilityOf(frame, input, target) {
  return Math.exp(-(lossOf(frame, input, target) ?? Infinity));
}
