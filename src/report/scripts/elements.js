// Finds and makes elements, and writes figures as the command does.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function element(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

const slider = element("#slider", HTMLInputElement);
const bestStep = film.frames[film.bestFrame].step.toLocaleString("en");

/**
 * Text goes in as text, so no token can be markup.
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} content
 */
function make(tag, className, ...content) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...content);
  return made;
}

/**
 * Lets a click or the Enter key on `token` choose its row.
 * @param {HTMLElement} token
 */
function asButton(token) {
  token.setAttribute("role", "button");
  token.tabIndex = 0;
  return token;
}

/** @param {number} id */
function tokenButton(id) {
  const token = make("code", "token", lookup.labels[id]);
  token.dataset.id = String(id);
  return asButton(token);
}

/**
 * A command to copy, for this run and `text`.
 * @param {string} name
 * @param {string} text
 */
function commandFor(name, text) {
  const endOfFlags = text.startsWith("-") ? "-- " : "";
  return make("code", "", `bigram ${name} ${document.body.dataset.run} ${endOfFlags}'${text.replaceAll("'", "'\\''")}'`);
}

/** @param {number} probability */
function percent(probability) {
  const share = 100 * probability;
  if (share >= 1 || share === 0) return `${share.toFixed(1)}%`;
  if (share >= 0.001) return `${share.toFixed(share >= 0.1 ? 2 : 4)}%`;
  return `${share.toExponential(1)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

