// Moves the page through training.

const FRAME_MILLISECONDS = 350;

const playButton = element("#play", HTMLButtonElement);
const lastFrame = film.frames.length - 1;

/** @type {number | undefined} */
let timer;

/** @param {number} frame */
function showMap(frame) {
  for (const [index, line] of mapRows.entries()) {
    const input = film.tokens[index];
    for (const [column, target] of film.tokens.entries()) {
      const probability = Math.exp(-(lossOf(frame, input, target) ?? Infinity));
      const cell = line.cells[column + 1];
      cell.style.setProperty("--p", Math.sqrt(probability).toFixed(2));
      cell.title = `${lookup.labels[input]} → ${lookup.labels[target]}: ${percent(probability)}`;
    }
  }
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
// After Back, a browser may put the controls' old values back without an input event.
addEventListener("pageshow", () => {
  if (search.value !== "" && !matchesOf(search.value).includes(chosen ?? -1)) chooseFromSearch();
  showStep();
});

pauseAt(film.bestFrame);
for (const part of document.querySelectorAll("#row, #typing")) part.removeAttribute("hidden");
element("#player", HTMLDivElement).hidden = lastFrame === 0;
