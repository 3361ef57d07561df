// Moves the page through training.

const FRAME_MILLISECONDS = 350;

const playButton = element("#play", HTMLButtonElement);
const lastFrame = film.frames.length - 1;

/** @type {number | undefined} */
let timer;

/** @param {number} frame */
function showMap(frame) {
  for (const [index, line] of mapRows.entries()) {
    for (const [column, target] of film.tokens.entries()) {
      const probability = probabilityOf(frame, film.tokens[index], target);
      line.cells[column + 1].style.setProperty("--p", Math.sqrt(probability).toFixed(2));
    }
  }
  nameHoveredCell();
}

/** Only this cell gets a tooltip, because thousands of them would slow every frame. */
function nameHoveredCell() {
  const cell = document.querySelector("#map tbody td:hover");
  if (!(cell instanceof HTMLTableCellElement)) return;
  const input = film.tokens[mapRows.findIndex((line) => line.contains(cell))];
  const target = film.tokens[cell.cellIndex - 1];
  const probability = probabilityOf(slider.valueAsNumber, input, target);
  cell.title = `${lookup.labels[input]} → ${lookup.labels[target]}: ${percent(probability)}`;
}

function showStep() {
  const frame = slider.valueAsNumber;
  const { step, caption } = film.frames[frame];
  element("#step", HTMLOutputElement).value = caption;
  slider.setAttribute("aria-valuetext", caption);
  playButton.textContent = timer !== undefined ? "Pause" : frame === lastFrame ? "Replay" : "Play";
  for (const mark of document.querySelectorAll(".now")) {
    const [first, last, width] = ["first", "last", "width"].map((name) => Number(mark.getAttribute(`data-${name}`)));
    mark.setAttribute("transform", `translate(${(width * (step - first)) / (last - first)})`);
    mark.setAttribute("visibility", step >= first && step <= last ? "visible" : "hidden");
  }
  showMap(frame);
  showRow();
  showTyped();
}

/** @param {number} frame */
function pauseAt(frame) {
  clearInterval(timer);
  timer = undefined;
  slider.valueAsNumber = frame;
  showStep();
}

function play() {
  if (slider.valueAsNumber === lastFrame) slider.valueAsNumber = 0;
  timer = setInterval(() => {
    slider.stepUp();
    if (slider.valueAsNumber === lastFrame) pauseAt(lastFrame);
    else showStep();
  }, FRAME_MILLISECONDS);
  showStep();
}

slider.max = String(lastFrame);
slider.addEventListener("input", () => pauseAt(slider.valueAsNumber));
playButton.addEventListener("click", () => (timer === undefined ? play() : pauseAt(slider.valueAsNumber)));
element("#restart", HTMLButtonElement).addEventListener("click", () => pauseAt(0));
element("#best", HTMLButtonElement).addEventListener("click", () => pauseAt(film.bestFrame));
element("#map tbody", HTMLTableSectionElement).addEventListener("mouseover", nameHoveredCell);
// After Back, a browser may put the controls' old values back without an input event.
addEventListener("pageshow", () => {
  if (search.value !== "" && !matchesOf(search.value).includes(chosen ?? -1)) chooseFromSearch();
  showStep();
});

pauseAt(film.bestFrame);
for (const part of document.querySelectorAll("#row, #typing")) part.removeAttribute("hidden");
element("#player", HTMLDivElement).hidden = lastFrame === 0;
