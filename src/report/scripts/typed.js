// Scores typed text as `bigram score` does, where tokens are characters.

const MOST_LISTED = 300;

/** @typedef {{ label: string, id: number | undefined, isUnknown: boolean }} Typed Without an ID, the page lacks it. */

const knownCharacters = new Set(lookup.alphabet?.known);

/**
 * What is left of a line once it has been read as the corpus was.
 * @param {string} line
 * @param {Alphabet} alphabet
 */
function asRead(line, { isVerbatim, trimsEnd, separator, markers }) {
  // JavaScript's own idea of white space differs from Unicode's.
  /** @param {string} text */
  const trimStart = (text) => text.replace(/^\p{White_Space}+/u, "");
  /** @param {string} text */
  const trimEnd = (text) => text.replace(/(?<!\p{White_Space})\p{White_Space}+$/u, "");

  let text = line.replace(/^\uFEFF/u, "");
  if (!isVerbatim) text = text.normalize();
  if (trimStart(trimEnd(text)) === separator) return "";
  if (trimsEnd) text = trimEnd(text);
  if (isVerbatim) return text;
  let marker;
  while ((marker = markers.find((known) => trimStart(text).startsWith(known)))) text = trimStart(trimStart(text).slice(marker.length));
  while ((marker = markers.find((known) => trimEnd(text).endsWith(known)))) text = trimEnd(trimEnd(text).slice(0, -marker.length));
  return text;
}

/**
 * @param {string} text
 * @param {Alphabet} alphabet
 * @returns {Typed[]}
 */
function tokensOf(text, { ids }) {
  const { unknown, boundary } = lookup.vocabulary;
  const tokens = [...text].map((character) => {
    const isUnknown = !knownCharacters.has(character);
    const id = isUnknown ? (unknown ?? undefined) : ids[character];
    return { label: isUnknown || id === undefined ? character.replace(" ", "␣") : lookup.labels[id], id, isUnknown };
  });
  const edge = boundary === null || text === "" ? [] : [{ label: lookup.labels[boundary], id: boundary, isUnknown: false }];
  return [...edge, ...tokens, ...edge];
}

/**
 * The -ln p of each of `tokens` but the first.
 * @param {Typed[]} tokens
 * @param {number} frame
 */
function lossesOf(tokens, frame) {
  return tokens.slice(1).map(({ id }, at) => lossOf(frame, tokens[at].id ?? -1, id ?? -1));
}

/**
 * The mean of all of the losses, or why there is none.
 * @param {Typed[]} tokens
 * @param {(number | undefined)[]} losses
 * @param {string} line
 */
function meanInWords(tokens, losses, line) {
  if (losses.length === 0) return line === "" ? [] : ["There is no pair to score yet."];
  const found = losses.filter((loss) => loss !== undefined);
  if (found.length === losses.length) {
    const mean = found.reduce((sum, loss) => sum + loss) / found.length;
    return [`Mean loss ${mean.toFixed(4)}, perplexity ${Math.exp(mean).toFixed(2)}, over ${counted(found.length, "pair")}.`];
  }
  const lacks = `No mean: this page lacks ${(losses.length - found.length).toLocaleString("en")} of the ${counted(losses.length, "pair")}`;
  if (!lossesOf(tokens, film.bestFrame).includes(undefined)) return [`${lacks} at this step. It has them all at the best step.`];
  return [`${lacks}, because it keeps only the commonest characters. The command has them all: `, commandFor("score", line)];
}

function showTyped() {
  const { alphabet } = lookup;
  if (!alphabet) return;
  const line = element("#typed", HTMLInputElement).value;
  const text = asRead(line, alphabet);
  const tokens = tokensOf(text, alphabet);
  const losses = lossesOf(tokens, slider.valueAsNumber);
  element("#mean", HTMLParagraphElement).replaceChildren(...meanInWords(tokens, losses, line));

  const unknown = tokens.filter((token) => token.isUnknown).length;
  const remarks = [
    losses.length > 0 && "Under each token is its -ln p.",
    unknown > 0 && `The model does not know ${counted(unknown, "character")} here. Each is outlined, and counts as <unk>.`,
    text.normalize() !== line.normalize() && "White space or a marker at the edge is dropped, as it was in training.",
    tokens.length > MOST_LISTED && `Only the first ${MOST_LISTED} tokens are listed.`,
  ];
  element("#remarks", HTMLParagraphElement).textContent = remarks.filter(Boolean).join(" ");

  const items = tokens.slice(0, MOST_LISTED).map(({ label, isUnknown }, at) => {
    const figure = at === 0 ? "given" : (losses[at - 1]?.toFixed(3) ?? "–");
    return make("li", isUnknown ? "unknown" : "", make("code", "", label), make("span", "", figure));
  });
  element("#scored", HTMLOListElement).replaceChildren(...items);
}

document.querySelector("#typed")?.addEventListener("input", showTyped);

