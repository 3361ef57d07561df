// The row after one token: finding it, showing it, and drawing from it.

const MOST_MATCHES = 6;
const MOST_DRAWN = 40;

const search = element("#search", HTMLInputElement);
const mapRows = [...element("#map tbody", HTMLTableSectionElement).rows];
const drawButton = document.querySelector("#draw");

/** @type {number | undefined} The token whose row is shown. It is undefined if a search found none. */
let chosen = lookup.rows[0].input;
/** @type {number[]} */
let drawn = [];

/** The tokens that have a row come first, and the commonest of those before the rest. */
const searchable = [...new Set([...rowOf.keys(), ...Object.keys(lookup.labels).map(Number)])];

/**
 * The tokens that `query` may mean, the closest first. "was" also finds "␣was" and "Was".
 * @param {string} query
 */
function matchesOf(query) {
  const exact = query.normalize().replaceAll(" ", "␣");
  /** @param {string} label */
  const bare = (label) => label.replace(/^(?:[␣▁]+|##)|␣+$/gu, "");
  const wanted = bare(exact);
  const folded = wanted.toLowerCase();
  /** @type {((label: string) => boolean)[]} */
  const tests = [
    (label) => label === exact,
    (label) => wanted !== "" && bare(label) === wanted,
    (label) => wanted !== "" && bare(label).toLowerCase() === folded,
    (label) => bare(label).toLowerCase().startsWith(folded),
  ];
  return [...new Set(tests.flatMap((test) => searchable.filter((id) => test(lookup.labels[id]))))];
}

/**
 * @param {string | Node} label
 * @param {number} probability
 * @param {string[]} figures
 */
function barRow(label, probability, figures) {
  const bar = make("div", typeof label === "string" ? "bar rest" : "bar");
  bar.style.width = `${100 * probability}%`;
  const cells = figures.map((figure) => make("td", "number", figure));
  return make("tr", "", make("td", "", label), make("td", "", make("div", "track", bar)), ...cells);
}

/**
 * The likeliest targets of the best checkpoint, with their figures at `frame`.
 * @param {Row} row
 * @param {number} frame
 */
function barRows(row, frame) {
  const normalizer = normalizerOf(frame, row.input);
  const losses = row.targets.map((target) => lossOf(frame, row.input, target));
  const lines = row.targets.map((target, at) => {
    const count = row.counts[at].toLocaleString("en");
    const loss = losses[at];
    if (loss === undefined || normalizer === undefined) return barRow(tokenButton(target), 0, [count, "–", "–", "–"]);
    const probability = Math.exp(-loss);
    return barRow(tokenButton(target), probability, [count, (normalizer - loss).toFixed(3), percent(probability), loss.toFixed(3)]);
  });
  const others = lookup.vocabulary.size - row.targets.length;
  if (others > 0 && losses.every((loss) => loss !== undefined)) {
    const listed = losses.reduce((sum, loss) => sum + Math.exp(-loss), 0);
    const rest = Math.max(0, 1 - listed);
    lines.push(barRow(counted(others, "other"), rest, ["", "", percent(rest), ""]));
  }
  return lines;
}

/**
 * What to say under `row`, of which the page may have only the best step.
 * @param {Row} row
 * @param {number} frame
 */
function remarkOn(row, frame) {
  if (frame === film.bestFrame) return "Count is how often training saw the pair.";
  if (!placesInFrame.has(row.input)) return `These figures are from the best step, ${bestStep}. The page has no other step of this row.`;
  const hasGaps = row.targets.some((target) => lossOf(frame, row.input, target) === undefined);
  return `These are the likeliest targets of the best step, ${bestStep}.${hasGaps ? " A dash marks one that was not recorded during training." : ""}`;
}

/** @param {string} label */
function whyNoRow(label) {
  if (rowOf.size === lookup.vocabulary.size) return ["The vocabulary has no such token."];
  return ["This page has no such row. The command shows the row after a text's last token: ", commandFor("inspect", label.replaceAll("␣", " "))];
}

function showRow() {
  const frame = slider.valueAsNumber;
  const row = rowOf.get(chosen ?? -1);
  const label = chosen === undefined ? search.value : lookup.labels[chosen];
  element("#after", HTMLHeadingElement).replaceChildren("The row after ", make("code", "token", label));
  element("#bars", HTMLTableElement).hidden = !row;
  const lines = row ? barRows(row, placesInFrame.has(row.input) ? frame : film.bestFrame) : [];
  element("#bars tbody", HTMLTableSectionElement).replaceChildren(...lines);
  element("#lacking", HTMLParagraphElement).replaceChildren(...(row ? [remarkOn(row, frame)] : whyNoRow(label)));

  const matches = matchesOf(search.value).slice(0, MOST_MATCHES).map(tokenButton);
  for (const match of matches) match.classList.toggle("chosen", match.dataset.id === String(chosen));
  element("#matches", HTMLSpanElement).replaceChildren(...matches.flatMap((match) => [match, " "]));
  for (const [index, line] of mapRows.entries()) line.classList.toggle("chosen", film.tokens[index] === chosen);
  drawButton?.toggleAttribute("hidden", !row || !hasEveryPair(frame));
}

/** @param {number | undefined} id */
function choose(id) {
  chosen = id;
  drawn = [];
  document.querySelector("#drawn")?.replaceChildren();
  showRow();
}

function chooseFromSearch() {
  choose(matchesOf(search.value)[0]);
}

function draw() {
  const input = chosen ?? 0;
  const probabilities = lookup.square.tokens.map((target) => probabilityOf(slider.valueAsNumber, input, target));
  // Rounding keeps the sum from being exactly 1.
  let left = Math.random() * probabilities.reduce((sum, probability) => sum + probability);
  const place = Math.max(0, probabilities.findIndex((probability) => (left -= probability) < 0));
  chosen = lookup.square.tokens[place];
  drawn = [...(drawn.length > 0 ? drawn : [input]), chosen].slice(-MOST_DRAWN);
  const tokens = drawn.flatMap((id) => [make("code", "token", lookup.labels[id]), " "]);
  element("#drawn", HTMLSpanElement).replaceChildren(...tokens, `The last had p = ${percent(probabilities[place])}.`);
  search.value = "";
  showRow();
}

/** @param {Event} event */
function chooseClickedToken({ target }) {
  if (!(target instanceof HTMLElement) || !target.matches(".token[role=button]")) return;
  if (!target.closest("#matches")) search.value = "";
  choose(Number(target.dataset.id));
  element("#row", HTMLDivElement).scrollIntoView({ block: "nearest" });
}

search.addEventListener("input", chooseFromSearch);
drawButton?.addEventListener("click", draw);
document.addEventListener("click", chooseClickedToken);
document.addEventListener("keydown", (event) => event.key === "Enter" && chooseClickedToken(event));
for (const token of document.querySelectorAll("code[data-id]")) if (token instanceof HTMLElement) asButton(token);
for (const [index, line] of mapRows.entries()) {
  line.addEventListener("click", () => {
    search.value = "";
    choose(film.tokens[index]);
    element("#row", HTMLDivElement).scrollIntoView({ block: "nearest" });
  });
}

