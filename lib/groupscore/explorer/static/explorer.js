// The server writes the results. This keeps the reader's choices, which the address holds, and runs the search boxes.
"use strict";

const form = document.getElementById("choices");
const results = document.getElementById("results");
const status = document.getElementById("status");
// Only the reader changes these. They are never read back from a reply, which may be late, or be of a tab that lacks them.
const choices = new URLSearchParams(results.dataset.query);
let pending;

async function show() {
  pending?.abort();
  const request = (pending = new AbortController());
  if (location.search !== `?${choices}`) history.pushState(null, "", `?${choices}`);
  results.setAttribute("aria-busy", "true");
  let page;
  try {
    const reply = await fetch(`?${choices}`, { signal: request.signal });
    page = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    if (!request.signal.aborted) sayUnreachable();
    return;
  }
  if (request.signal.aborted) return;
  const fresh = page.getElementById("results");
  // A new run may offer other choices, and a restart asks for its token.
  if (fresh?.dataset.run !== results.dataset.run) return location.replace(`?${choices}&run=${results.dataset.run}`);
  const focused = results.contains(document.activeElement) && document.activeElement.id;
  results.replaceChildren(...fresh.childNodes);
  results.removeAttribute("aria-busy");
  document.title = page.title;
  if (focused) (document.getElementById(focused) ?? results).focus({ preventScroll: true });
  status.textContent = document.getElementById("heading").textContent;
}

function sayUnreachable() {
  const words = "The explorer does not answer. Your choices are kept: reload the page to try again.";
  results.querySelector("section").replaceChildren(element("p", { className: "message refused" }, words));
  results.removeAttribute("aria-busy");
  status.textContent = words;
}

// A choice within a tab goes when the reader removes the variable, the cycle or the jurisdiction that it names.
function setSeveral(name, values) {
  const within = { by: "across", cycle: "at", in: `at.${form.dataset.jurisdiction}` }[name];
  const named = choices.get(within);
  const wasOffered = name === "in" || choices.getAll(name).includes(named);
  if (wasOffered && !values.includes(named) && !values.includes("_each")) choices.delete(within);
  choices.delete(name);
  values.forEach((value) => choices.append(name, value));
}

// To choose one side of a gap settles the other too. Choosing the second as the first swaps them.
function setSides(variable) {
  const [a, b] = ["a", "b"].map((side) => document.getElementById(`choice-${side}.${variable}`));
  const former = choices.get(a.name) ?? a.querySelector("[selected]").value;
  choices.set(a.name, a.value);
  if (b) choices.set(b.name, b.value === a.value ? former : b.value);
  else choices.delete(`b.${variable}`);
}

function take(control) {
  const { name, value } = control;
  if (name === "cycle") {
    control.checked ||= !form.querySelector(":checked[name=cycle]");
    setSeveral(name, new FormData(form).getAll(name));
  } else if (/^[ab]\./.test(name)) setSides(name.slice(2));
  else choices.set(name, value);
}

function isChanged(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  return control.selectedIndex !== Math.max([...control.options].findIndex((option) => option.defaultSelected), 0);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function setUpPicker(picker) {
  const { name, search } = picker.dataset;
  const most = Number(picker.dataset.most) || Infinity;
  const [chips, list] = picker.querySelectorAll("ul");
  const input = picker.querySelector("[role=combobox]");
  const hint = picker.querySelector(".hint");
  const options = new Map([...list.children].map((option) => [option.dataset.value, option]));
  let chosen = JSON.parse(chips.dataset.chosen);
  let active;
  let searching;

  function drawChips() {
    chips.replaceChildren(
      ...chosen.map((value) => {
        const label = options.get(value).firstChild.textContent;
        const remove = element("button", { type: "button", ariaLabel: `Remove ${label}` }, "×");
        remove.addEventListener("click", () => {
          input.focus();
          choose(chosen.filter((other) => other !== value));
        });
        return element("li", {}, element("span", {}, label), remove, element("input", { type: "hidden", name, value }));
      }),
    );
  }

  function choose(values) {
    chosen = values;
    input.value = "";
    close();
    drawChips();
    setSeveral(name, chosen);
    show();
  }

  function add(option) {
    const { value } = option.dataset;
    // One jurisdiction takes the place of each of them, and the other way round.
    const isSummary = (each) => ["_all", "_average"].includes(each);
    const stays = (other) => name !== "in" || [other, value].some(isSummary) || ![other, value].includes("_each");
    choose([...chosen.filter(stays), value]);
  }

  function activate(option) {
    active?.removeAttribute("aria-selected");
    active = option;
    active?.setAttribute("aria-selected", "true");
    active?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", active?.id ?? "");
  }

  function offer(values) {
    const full = chosen.length >= most;
    const offered = full ? [] : values.filter((value) => !chosen.includes(value)).map((value) => options.get(value));
    list.replaceChildren(...offered);
    list.hidden = !offered.length;
    input.ariaExpanded = String(!list.hidden);
    hint.textContent = full ? "Remove one to add another." : offered.length ? "" : "Nothing matches.";
    if (!full && !offered.length && values.length) hint.textContent = "Already chosen.";
    activate(offered[0]);
  }

  // The starts of words are found here at once. Failing that, the server forgives endings, slips and other words for the
  // same, and knows the groups. Its finds go before those within a word, as a group "City" does before "Ethnicity".
  function open() {
    const text = input.value;
    const words = plain(text).split(/\s+/);
    const having = (start) =>
      [...options.keys()].filter((value) =>
        words.every((word) => ` ${plain(options.get(value).textContent)}`.includes(start + word)),
      );
    const inOrder = (first) => [...new Set([...first, ...having("")])].filter((value) => options.has(value));
    searching = null;
    if (having(" ").length || !search) return offer(inOrder(having(" ")));
    activate(null);
    const own = (searching = fetch(`${search}?${new URLSearchParams({ words: text })}`)
      .then((reply) => reply.json())
      .catch(() => [])
      .then((values) => searching === own && offer(inOrder(values))));
  }

  async function enter() {
    if (active) return add(active);
    open();
    if (searching && (await searching) !== false && active) add(active);
  }

  function close() {
    searching = null;
    list.hidden = true;
    input.ariaExpanded = "false";
    hint.textContent = "";
    activate(null);
  }

  input.addEventListener("input", open);
  input.addEventListener("click", open);
  input.addEventListener("blur", close);
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const offered = [...list.children];
    if (step && list.hidden) open();
    else if (step) activate(offered.at((offered.indexOf(active) + step) % offered.length));
    else if (event.key === "Enter") enter();
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault());
  list.addEventListener("click", (event) => event.target.closest("li") && add(event.target.closest("li")));
  drawChips();
  if (input.value && document.activeElement === input) open();
}

async function share(button) {
  try {
    await navigator.clipboard.writeText(location.href);
    button.textContent = status.textContent = "Link copied";
  } catch {
    prompt("Copy this link.", location.href);
  }
}

document.querySelectorAll(".picker").forEach(setUpPicker);
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("change", (event) => {
  if (!event.target.name) return;
  take(event.target);
  show();
});
results.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-name]");
  if (event.target.id === "share") share(event.target);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  // The link's own address may be older than a choice whose results have not come yet.
  choices.set(link.dataset.name, link.dataset.value);
  show();
});
results.addEventListener("click", (event) => {
  const start = event.target.closest(".starts a");
  if (!start) return;
  // It loads a whole page, with its own tab and variables and the reader's other choices as they are now.
  const own = (name) => ["view", "by", "across"].includes(name);
  const pairs = [...new URLSearchParams(start.search)].filter(([name]) => own(name));
  start.search = new URLSearchParams([...pairs, ...[...choices].filter(([name]) => !own(name))]);
});
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  results.focus();
});
addEventListener("popstate", () => location.reload());
// What the address asks for and the form does not offer cannot be changed there, so it goes.
for (const name of ["score", "statistic", "population", "by", "in", "cycle"]) {
  choices.delete(name);
  new FormData(form).getAll(name).forEach((value) => choices.append(name, value));
}
// The page can be used before this script has come.
const early = [...document.querySelectorAll("select, [type=checkbox]")].filter(isChanged);
early.forEach(take);
if (early.length) show();
if (matchMedia("(max-width: 52rem)").matches && !form.contains(document.activeElement)) {
  form.querySelector("details").open = false;
}
