// Draws recorded states. It knows no rule of any runtime: every state and move is in the data.
// Text reaches the page only as text nodes, never as markup.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// `key` is the name that aria-keyshortcuts has for the key that does the same.
function button(label, action, classes, key) {
  const node = el("button", classes, label);
  node.type = "button";
  if (key) {
    const shown = el("kbd", "keys", { ArrowLeft: "←", ArrowRight: "→" }[key] || key);
    shown.setAttribute("aria-hidden", "true");
    node.setAttribute("aria-keyshortcuts", key);
    node.append(shown);
  }
  node.addEventListener("click", () => isEnabled(node) && action());
  return node;
}

// Not `disabled`, which would take the keyboard's focus away.
const enable = (node, on) => node.setAttribute("aria-disabled", String(!on));
const isEnabled = (node) => node.getAttribute("aria-disabled") !== "true";

// If the button with the focus has just been disabled, the first enabled one of `heirs` gets it.
function passFocus(buttons, heirs) {
  if (buttons.includes(document.activeElement) && !isEnabled(document.activeElement)) {
    heirs.find(isEnabled).focus({ preventScroll: true });
  }
}

// The browser scrolls just far enough to show a focused button, and not the drawing that it changes.
function showDrawingOnFocus(root) {
  root.addEventListener("focusin", ({ target }) => {
    if (!target.matches("button:focus-visible, input:focus-visible")) return;
    requestAnimationFrame(() => {
      const { top } = root.getBoundingClientRect();
      const below = root.querySelector(".panel").getBoundingClientRect().bottom + 8 - innerHeight;
      if (below > 0 && top > 0) scrollBy(0, Math.min(below, top));
    });
  });
}

const colour = (thread) => `t${thread % 6}`;

function scroller(classes, label, content, tag = "div") {
  const node = el(tag, classes, content);
  node.tabIndex = 0;
  node.setAttribute("role", "group");
  node.setAttribute("aria-label", label);
  return node;
}

// Scrolls only `box`. scrollIntoView() would move the page as well.
function reveal(box, node) {
  const offset = node.getBoundingClientRect().top - box.getBoundingClientRect().top;
  box.scrollTop += offset - box.clientHeight / 2;
}

// With many threads on a narrow screen, `box` scrolls sideways to one thread's column.
function revealColumn(box, node) {
  const outer = box.getBoundingClientRect();
  const { left, right } = node.getBoundingClientRect();
  if (left < outer.left || right > outer.right) box.scrollLeft += (left + right - outer.left - outer.right) / 2;
}

// A key goes to the part of the page that has the focus or, if that is out of sight, to the one in
// view. Home and End keep their usual meaning until a part has the focus.
const keyed = [];
const onKeys = (node, actions) => keyed.push({ node, actions });

function heightInView(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0);
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const parts = keyed.filter(({ node, actions }) => actions[key] && heightInView(node) > 0);
  parts.sort((a, b) => heightInView(b.node) - heightInView(a.node));
  const focused = parts.find(({ node }) => node.contains(event.target));
  const part = focused || (key !== "home" && key !== "end" && parts[0]);
  const scrollsSideways = event.target.scrollWidth > event.target.clientWidth;
  if (!part || (key.startsWith("arrow") && scrollsSideways)) return;
  event.preventDefault();
  part.actions[key]();
});

// In a narrow lane, let code wrap after a dot or a bracket rather than inside a name.
const breakable = (code) => code.match(/.*?[.(](?!\))|.+/g).flatMap((part) => [part, el("wbr")]);

const drawItem = ([name, hasLock]) => el("div", hasLock ? "held" : "latch", hasLock ? `${name} holds the lock` : name);

function drawLane(name, lane, thread, moved) {
  return el(
    "div",
    `lane ${colour(thread)} ${lane.status}${moved ? " moved" : ""}`,
    el("b", "", name),
    el("div", "doing", lane.doing),
    lane.code && el("code", "", ...breakable(lane.code)),
    lane.code && el("div", "where", `${lane.file.split(/[\\/]/).pop()}:${lane.line}`),
    ...lane.holds.map((lock) => el("div", "held", `holds ${lock}`)),
    lane.items.length > 0 && el("div", "items", ...lane.items.map(drawItem)),
    ...lane.groups.map(([loop, count]) =>
      count === null
        ? el("div", "latch serial", `${loop}: serial`)
        : el("div", "latch", `${loop} latch: ${count}`),
    ),
  );
}

// Each arrow leaves and lands at its own place on a lane, and arches over the shorter ones it spans.
function drawArcs(lanes, names) {
  const arcs = lanes.flatMap((lane, from) =>
    lane.waits.map((to) => {
      const [left, right] = to > from ? [from + 0.8, to + 0.2] : [to + 0.6, from + 0.4];
      return { from, to, left: Math.min(left, right), right: Math.max(left, right), level: 0 };
    }),
  );
  arcs.sort((a, b) => a.right - a.left - (b.right - b.left));
  const node = el("div", "arcs");
  let tallest = 0;
  arcs.forEach((arc, index) => {
    const below = arcs.slice(0, index).filter((other) => other.left <= arc.right && arc.left <= other.right);
    arc.level = Math.min(8, Math.max(-1, ...below.map((other) => other.level)) + 1);
    const height = 16 + 8 * arc.level;
    tallest = Math.max(tallest, height);
    const line = el("div", `arc ${colour(arc.from)} ${arc.to > arc.from ? "rightward" : "leftward"}`);
    line.style.left = `${(100 * arc.left) / names.length}%`;
    line.style.width = `${(100 * (arc.right - arc.left)) / names.length}%`;
    line.style.height = `${height}px`;
    line.setAttribute("role", "img");
    line.setAttribute("aria-label", `${names[arc.from]} waits for ${names[arc.to]}`);
    node.append(line);
  });
  node.style.minHeight = `${tallest + 4}px`;
  return node;
}

function drawShared(state, lanes) {
  const drops = el("div", "drops", ...lanes.map((lane, i) => el("div", lane.queued && `drop ${colour(i)}`)));
  const chip = (text) => el("span", "chip", text);
  if (state.lock) {
    const items = el("div", "box", el("span", "", "not started"), ...state.unstarted.map(chip), !state.unstarted.length && "none");
    const lock = el("div", `box lock${state.wrong ? " wrong" : ""}`, el("span", "", "the lock"), state.lock);
    return [drops, el("div", "shared", items, lock)];
  }
  if (!state.stack) {
    const queue = el("div", "box", el("span", "", "the pool's queue:"), "tasks that only a worker can run");
    return lanes.some((lane) => lane.queued) ? [drops, el("div", "shared", queue)] : [];
  }
  const chips = state.stack.map(chip);
  return [
    drops,
    el(
      "div",
      "shared",
      el("div", "box stack", el("span", "", "task stack"), ...chips, chips.length ? "← top" : "empty"),
      el(
        "div",
        `box counter${state.wrong ? " wrong" : ""}`,
        el("span", "", "counter"),
        chip(state.counter),
        state.wrong && "but tasks are unfinished",
      ),
    ),
  ];
}

function drawSource(source, lanes, names) {
  return source.lines.map((text, index) => {
    const number = source.first + index;
    const here = lanes.flatMap((lane, i) =>
      lane.file === source.file && lane.line === number
        ? [el("span", `who ${colour(i)}`, `◂ ${names[i]}`)]
        : [],
    );
    return el("div", here.length ? "here" : "", el("span", "number", number), text, ...here);
  });
}

// One recording's threads and shared state, with a sentence on the move that led there.
function board(recording) {
  const names = recording.threads;
  const say = el("p", "say");
  say.setAttribute("role", "status");
  const picture = el("div", "board");
  const frame = el("div", "scroll", picture);
  const sources = recording.sources.map((source) =>
    scroller(`source${source.lines.length > 12 ? " long" : ""}`, source.file, "", "pre"),
  );

  function show(index, move) {
    const state = recording.states[index];
    const lanes = state.lanes.map((id) => recording.lanes[id]);
    const event = move && recording.events[move[0]];
    picture.replaceChildren(
      drawArcs(lanes, names),
      el("div", "lanes", ...lanes.map((lane, i) => drawLane(names[i], lane, i, event?.thread === i))),
      ...drawShared(state, lanes),
    );
    revealColumn(frame, picture.querySelectorAll(".lane")[event ? event.thread : 0]);
    recording.sources.forEach((source, i) => {
      sources[i].replaceChildren(...drawSource(source, lanes, names));
      const lines = sources[i].querySelectorAll(".here");
      const moved = sources[i].children[lanes[event?.thread]?.line - source.first];
      if (lines.length) reveal(sources[i], [...lines].includes(moved) ? moved : lines[0]);
    });
    say.className = `say ${state.outcome || (event?.marked || event?.alarming ? "marked" : "")}`;
    say.textContent = state.summary || (event ? event.sentence : recording.opening);
  }
  return { say, sources, picture: frame, show };
}

function traceTable(recording, moves, jump) {
  const rows = moves.map(([id], index) => {
    const event = recording.events[id];
    const cells = recording.threads.map((_, i) => el("td", colour(i), i === event.thread && event.text));
    const number = `${index + 1 + recording.skipped}${event.marked ? " ★" : ""}`;
    const row = el("tr", event.marked ? "marked" : "", el("td", "", number), ...cells);
    if (jump) row.addEventListener("click", () => jump(index + 1));
    return row;
  });
  const names = recording.threads.map((name, i) => el("th", colour(i), name));
  const head = el("thead", "", el("tr", "", el("th", "", "step"), ...names));
  const node = scroller("trace", "Steps, one column per thread", el("table", "", head, el("tbody", "", ...rows)));

  function select(step) {
    node.querySelector("[aria-current]")?.removeAttribute("aria-current");
    node.classList.toggle("unstarted", !step);
    if (!step) return void (node.scrollTop = 0);
    rows[step - 1].setAttribute("aria-current", "step");
    reveal(node, rows[step - 1]);
    revealColumn(node, rows[step - 1].cells[recording.events[moves[step - 1][0]].thread + 1]);
  }
  return { node, select };
}

function panel(recording, ...children) {
  const node = el("div", "panel", ...children);
  node.style.setProperty("--lanes", recording.threads.length);
  return node;
}

const heading = (recording) =>
  recording.name && el("h3", "", `${recording.name} `, el("small", "", recording.about));

// Steps through one recording's path, or through two side by side.
function player(root, recordings) {
  const last = Math.max(...recordings.map((recording) => recording.path.length));
  const { skipped } = recordings[0];
  let step = 0;
  let timer = null;

  const views = recordings.map((recording) => ({
    recording,
    board: board(recording),
    table: traceTable(recording, recording.path, seek),
  }));
  const slider = Object.assign(el("input"), { type: "range", min: 0, max: last, value: 0 });
  slider.setAttribute("aria-label", "Step");
  slider.addEventListener("input", () => seek(Number(slider.value)));
  const position = el("output");
  position.setAttribute("aria-live", "off");
  const first = button("Start", () => seek(0), "", "Home");
  const end = button("End", () => seek(last), "", "End");
  const back = button("Back", () => seek(step - 1), "", "ArrowLeft");
  const forward = button("Step", () => seek(step + 1), "primary", "ArrowRight");
  const play = button("Play", () => (timer ? pause() : start()), "play");
  const { path, events, mark } = recordings[0];
  const marks = path.flatMap(([id], index) => (events[id].marked ? [index + 1] : []));

  function draw(wanted) {
    step = Math.max(0, Math.min(last, wanted));
    for (const view of views) {
      const reached = Math.min(step, view.recording.path.length);
      const move = view.recording.path[reached - 1];
      view.board.show(move ? move[1] : 0, move);
      view.table.select(reached);
    }
    slider.value = step;
    position.textContent = `step ${step + skipped} of ${last + skipped}`;
    for (const node of [first, back]) enable(node, step > 0);
    for (const node of [forward, end]) enable(node, step < last);
    passFocus([first, back, forward, end], [slider]);
  }
  function seek(wanted) {
    pause();
    draw(wanted);
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    play.textContent = "Play";
  }
  function start() {
    timer = setInterval(advance, 2500);
    play.textContent = "Pause";
    if (step === last) draw(0);
    else advance();
  }
  function advance() {
    draw(step + 1);
    if (step === last) pause();
  }

  const toMark = marks.length > 0 && button(`★ ${mark}`, () => seek(marks.find((at) => at > step) ?? marks[0]));
  const panels =
    views.length > 1
      ? views.map(({ recording, board, table }) =>
          panel(recording, heading(recording), ...board.sources, board.say, board.picture, table.node),
        )
      : views.flatMap(({ recording, board, table }) => [
          panel(recording, board.say, board.picture),
          panel(recording, ...recording.sources.flatMap((source, i) => [
            el("div", "where", source.file),
            board.sources[i],
          ]), recording.omitted > 0 && el("p", "soft", `Stretches of source left out, from earlier steps: ${recording.omitted}`)),
          panel(recording, table.node),
        ]);
  root.classList.add("player", views.length > 1 ? "compare" : "single");
  root.classList.toggle("crowded", recordings[0].threads.length > 4);
  root.append(
    el("div", "controls", first, back, forward, play, end, toMark, slider, position),
    el("div", "pair", ...panels),
  );
  onKeys(root, {
    arrowleft: () => seek(step - 1),
    arrowright: () => seek(step + 1),
    home: () => seek(0),
    end: () => seek(last),
  });
  showDrawingOnFocus(root);
  draw(0);
  return { seek, last };
}
