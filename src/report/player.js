// Moves the report through training. It only looks up the numbers that film.rs put in the page.

/**
 * @typedef {object} Film
 * @property {{ size: number, unknown: number | null, boundary: number | null }} vocabulary
 * @property {boolean} verbatim
 * @property {Record<number, string>} labels
 * @property {Record<string, number> | null} characters The ID of each character, if tokens are characters.
 * @property {{ id: number, targets: number[], counts: number[] }[]} rows
 * @property {number} bestStep
 * @property {number} partsInANat
 * @property {number[]} steps
 * @property {number[][]} frames For each step, row after row: -ln of its normalizer, then each target's -ln p.
 */

/** @typedef {{ id: number, count: number, logit: number, probability: number, loss: number }} Target */

const BARS = 12;
const FRAME_MILLISECONDS = 350;
const MOST_DRAWN = 60;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @type {Film} */
const film = JSON.parse(find("#film", HTMLScriptElement).text);
const slider = find("#slider", HTMLInputElement);
const playButton = find("#play", HTMLButtonElement);
const chooser = find("#token", HTMLSelectElement);
const map = find("#map tbody", HTMLTableSectionElement);
const bars = find("#bars tbody", HTMLTableSectionElement);

/** @type {number[]} Where each row starts in a frame. */
const rowStarts = [0];
for (const row of film.rows) rowStarts.push(rowStarts[rowStarts.length - 1] + 1 + row.targets.length);

/** @type {number | undefined} */
let timer;
/** @type {string[]} */
let drawnLabels = [];

/**
 * The targets that the page has for a row, at the slider's step.
 * @param {number} rowIndex
 * @returns {Target[]}
 */
function targetsOf(rowIndex) {
  const frame = film.frames[slider.valueAsNumber];
  const start = rowStarts[rowIndex];
  const logNormalizer = -frame[start] / film.partsInANat;
  const { targets, counts } = film.rows[rowIndex];
  return targets.map((id, at) => {
    const loss = frame[start + 1 + at] / film.partsInANat;
    return { id, count: counts[at], logit: logNormalizer - loss, probability: Math.exp(-loss), loss };
  });
}

/** @param {number} id */
function rowIndexOf(id) {
  return film.rows.findIndex((row) => row.id === id);
}

/** @param {number} probability */
function percent(probability) {
  const share = 100 * probability;
  if (share >= 0.001) return `${share.toFixed(share >= 1 ? 1 : share >= 0.1 ? 2 : 4)}%`;
  return `${share.toExponential(1)}%`;
}

/**
 * Text goes in as text, so no token can be markup.
 * @param {string} tag
 * @param {string | Node} content
 * @param {string} className
 */
function make(tag, content, className = "") {
  const element = document.createElement(tag);
  element.append(content);
  element.className = className;
  return element;
}

function showMap() {
  for (const [rowIndex, line] of [...map.rows].entries()) {
    const targets = targetsOf(rowIndex);
    for (let column = 1; column < line.cells.length; column += 1) {
      line.cells[column].style.setProperty("--p", Math.sqrt(targets[column - 1].probability).toFixed(2));
    }
  }
}

function likeliestFirst() {
  return targetsOf(chooser.selectedIndex).sort((a, b) => a.loss - b.loss || b.count - a.count);
}

/**
 * @param {string | Node} label
 * @param {number} length From 0 to 1.
 * @param {string[]} figures
 */
function addBar(label, length, figures) {
  const bar = make("div", "", typeof label === "string" ? "bar rest" : "bar");
  bar.style.width = `${100 * Math.min(length, 1)}%`;
  bars.insertRow().append(make("td", label), make("td", bar), ...figures.map((figure) => make("td", figure, "number")));
}

function showRow() {
  for (const [rowIndex, line] of [...map.rows].entries()) line.classList.toggle("chosen", rowIndex === chooser.selectedIndex);
  bars.replaceChildren();
  const shown = likeliestFirst().slice(0, BARS);
  // Bars start short and grow as the model learns, until the longest fills its column.
  const fullBar = Math.max(shown[0].probability, 0.15);
  let rest = 1;
  for (const { id, count, logit, probability, loss } of shown) {
    addBar(make("code", film.labels[id]), probability / fullBar, [count.toLocaleString("en"), logit.toFixed(3), percent(probability), loss.toFixed(3)]);
    rest = Math.max(0, rest - probability);
  }
  const others = film.vocabulary.size - shown.length;
  if (others > 0) addBar(`${others.toLocaleString("en")} others`, rest / fullBar, ["", "", percent(rest), ""]);
}

function draw() {
  if (drawnLabels.length === 0) drawnLabels = [chooser.selectedOptions[0].text];
  let left = Math.random();
  const drawn = likeliestFirst().find((target) => (left -= target.probability) < 0);
  drawnLabels = [...drawnLabels, drawn ? film.labels[drawn.id] : "…"].slice(-MOST_DRAWN);
  const output = find("#drawn", HTMLParagraphElement);
  output.replaceChildren(...drawnLabels.flatMap((label) => [make("code", label), " "]));
  if (drawn) output.append(`The last had p = ${percent(drawn.probability)}.`);

  const nextRow = drawn ? rowIndexOf(drawn.id) : -1;
  if (nextRow < 0) {
    output.append(drawn ? " This page has no row for it." : "The last was one of the rare others.", " Draw again to start anew.");
    drawnLabels = [];
    return;
  }
  chooser.selectedIndex = nextRow;
  showRow();
}

function showTyped() {
  const { characters, vocabulary } = film;
  if (!characters) return;
  const typed = find("#typed", HTMLInputElement).value;
  // Unless the page has every token, it cannot tell a rare character from an unknown one.
  const otherId = film.rows.length === vocabulary.size ? vocabulary.unknown : null;
  const tokens = [...(film.verbatim ? typed : typed.normalize())].map((character) => {
    const id = characters[character] ?? otherId;
    return { id, label: character in characters ? film.labels[characters[character]] : character };
  });
  if (vocabulary.boundary !== null && typed !== "") {
    const boundary = { id: vocabulary.boundary, label: film.labels[vocabulary.boundary] };
    tokens.unshift(boundary);
    tokens.push(boundary);
  }

  const table = find("#scored tbody", HTMLTableSectionElement);
  table.replaceChildren();
  const [labels, probabilities, losses] = ["Token", "p", "-ln p"].map((title) => {
    const line = table.insertRow();
    line.append(make("th", title));
    return line;
  });
  table.hidden = typed === "";
  let sum = 0;
  let pairs = 0;
  for (const [at, { id, label }] of tokens.entries()) {
    const rowIndex = rowIndexOf(tokens[at - 1]?.id ?? -1);
    const target = rowIndex < 0 ? undefined : targetsOf(rowIndex).find((candidate) => candidate.id === id);
    labels.append(make("td", make("code", label)));
    probabilities.append(make("td", target ? percent(target.probability) : at === 0 ? "given" : "not kept"));
    losses.append(make("td", target ? target.loss.toFixed(3) : ""));
    sum += target?.loss ?? 0;
    pairs += target ? 1 : 0;
  }
  const scope = pairs < tokens.length - 1 ? `, over the ${pairs} pairs that this page has` : "";
  find("#mean", HTMLParagraphElement).textContent =
    pairs === 0 ? "" : `Mean loss ${(sum / pairs).toFixed(3)}, perplexity ${Math.exp(sum / pairs).toFixed(1)}${scope}.`;
}

function showStep() {
  const step = film.steps[slider.valueAsNumber];
  const words = `step ${step.toLocaleString("en")}${step === film.bestStep ? " (best)" : ""}`;
  find("#step", HTMLOutputElement).value = words;
  slider.setAttribute("aria-valuetext", words);
  for (const mark of document.querySelectorAll(".now")) {
    const [first, last, width] = ["first", "last", "width"].map((name) => Number(mark.getAttribute(`data-${name}`)));
    mark.setAttribute("transform", `translate(${(width * (step - first)) / (last - first)})`);
    mark.setAttribute("visibility", step >= first && step <= last ? "visible" : "hidden");
  }
  showMap();
  showRow();
  showTyped();
}

function pause() {
  clearInterval(timer);
  timer = undefined;
  playButton.textContent = "Play";
}

function play() {
  if (slider.value === slider.max || film.steps[slider.valueAsNumber] === film.bestStep) slider.value = "0";
  showStep();
  playButton.textContent = "Pause";
  timer = setInterval(() => {
    slider.stepUp();
    showStep();
    if (slider.value === slider.max) pause();
  }, FRAME_MILLISECONDS);
}

/** @param {number} rowIndex */
function choose(rowIndex) {
  chooser.selectedIndex = rowIndex;
  drawnLabels = [];
  find("#drawn", HTMLParagraphElement).replaceChildren();
  showRow();
}

chooser.append(...film.rows.map((row) => new Option(film.labels[row.id])));
const rowTotals = film.rows.map((row) => row.counts.reduce((sum, count) => sum + count, 0));
chooser.selectedIndex = rowTotals.indexOf(Math.max(...rowTotals));
slider.max = String(film.steps.length - 1);
slider.value = String(film.steps.indexOf(film.bestStep));

slider.addEventListener("input", () => {
  pause();
  showStep();
});
playButton.addEventListener("click", () => (timer === undefined ? play() : pause()));
chooser.addEventListener("change", () => choose(chooser.selectedIndex));
find("#draw", HTMLButtonElement).addEventListener("click", draw);
document.querySelector("#typed")?.addEventListener("input", showTyped);
for (const [rowIndex, line] of [...map.rows].entries()) {
  line.addEventListener("click", () => choose(rowIndex));
  line.addEventListener("mouseover", ({ target: cell }) => {
    if (!(cell instanceof HTMLTableCellElement) || cell.cellIndex === 0) return;
    const { id, probability } = targetsOf(rowIndex)[cell.cellIndex - 1];
    cell.title = `${film.labels[film.rows[rowIndex].id]} → ${film.labels[id]}: ${percent(probability)}`;
  });
}

showStep();
find("#row", HTMLDivElement).hidden = false;
find("#player", HTMLDivElement).hidden = film.steps.length === 1;
