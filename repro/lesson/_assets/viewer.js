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

function button(label, action, classes) {
  const node = el("button", classes, label);
  node.type = "button";
  node.addEventListener("click", () => node.getAttribute("aria-disabled") !== "true" && action());
  return node;
}

// Not `disabled`, which would take the keyboard's focus away.
const enable = (node, on) => node.setAttribute("aria-disabled", String(!on));
const colour = (thread) => `t${thread % 4}`;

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

function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, [role=group]")) return; // these use the arrows themselves
    event.preventDefault();
    action();
  });
}

function drawLane(name, lane, thread, moved) {
  return el(
    "div",
    `lane ${colour(thread)} ${lane.status}${moved ? " moved" : ""}`,
    el("b", "", name),
    el("div", "doing", lane.doing),
    lane.code && el("code", "", lane.code),
    lane.code && el("div", "where", `${lane.file.split(/[\\/]/).pop()}:${lane.line}`),
    ...lane.groups.map(([loop, count]) =>
      count === null
        ? el("div", "latch serial", `${loop}: serial`)
        : el("div", "latch", `${loop} latch: ${count}`),
    ),
  );
}

function drawArc(from, to, names) {
  const arc = el("div", `arc ${colour(from)} ${to > from ? "rightward" : "leftward"}`);
  // Start a little to one side of the middle, so that two threads in a ring show two arrows.
  const [start, end] = [from + 0.3, to + 0.55 + 0.08 * (from % 4)];
  arc.style.left = `${(100 * Math.min(start, end)) / names.length}%`;
  arc.style.width = `${(100 * Math.abs(end - start)) / names.length}%`;
  arc.style.height = `${Math.min(27, 7 + 8 * Math.abs(to - from) + (to < from ? 5 : 0))}px`;
  arc.setAttribute("role", "img");
  arc.setAttribute("aria-label", `${names[from]} waits for ${names[to]}`);
  return arc;
}

function drawShared(state, lanes) {
  const drops = el("div", "drops", ...lanes.map((lane, i) => el("div", lane.queued && `drop ${colour(i)}`)));
  if (!state.stack) {
    const queue = el("div", "box", el("span", "", "the pool's queue:"), "tasks that only a worker can run");
    return lanes.some((lane) => lane.queued) ? [drops, el("div", "shared", queue)] : [];
  }
  const chips = state.stack.map((task) => el("span", "chip", task));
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
        el("span", "chip", state.counter),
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
  const sources = recording.sources.map((source) =>
    scroller(`source${source.lines.length > 12 ? " long" : ""}`, source.file, "", "pre"),
  );

  function show(index, move) {
    const state = recording.states[index];
    const lanes = state.lanes.map((id) => recording.lanes[id]);
    const event = move && recording.events[move[0]];
    picture.replaceChildren(
      el("div", "arcs", ...lanes.flatMap((lane, i) => lane.waits.map((j) => drawArc(i, j, names)))),
      el("div", "lanes", ...lanes.map((lane, i) => drawLane(names[i], lane, i, event?.thread === i))),
      ...drawShared(state, lanes),
    );
    recording.sources.forEach((source, i) => {
      sources[i].replaceChildren(...drawSource(source, lanes, names));
      const lines = sources[i].querySelectorAll(".here");
      const moved = sources[i].children[lanes[event?.thread]?.line - source.first];
      if (lines.length) reveal(sources[i], [...lines].includes(moved) ? moved : lines[0]);
    });
    say.className = `say ${state.outcome || (event?.marked ? "marked" : "")}`;
    say.textContent = state.summary || (event ? event.sentence : recording.opening);
  }
  return { say, sources, picture: el("div", "scroll", picture), show };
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
    if (!step) return void (node.scrollTop = 0);
    rows[step - 1].setAttribute("aria-current", "step");
    reveal(node, rows[step - 1]);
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
  const back = button("Back", () => seek(step - 1));
  const forward = button("Step", () => seek(step + 1), "primary");
  const play = button("Play", () => (timer ? pause() : start()), "play");
  const marked = recordings[0].path.findIndex(([id]) => recordings[0].events[id].marked) + 1;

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
    enable(back, step > 0);
    enable(forward, step < last);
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
    timer = setInterval(advance, 1600);
    play.textContent = "Pause";
    if (step === last) draw(0);
    else advance();
  }
  function advance() {
    draw(step + 1);
    if (step === last) pause();
  }

  const toMark = marked > 0 && button("★ Parting", () => seek(marked));
  const panels =
    views.length > 1
      ? views.map(({ recording, board, table }) =>
          panel(recording, heading(recording), ...board.sources, board.say, board.picture, table.node),
        )
      : views.flatMap(({ recording, board, table }) => [
          panel(recording, board.say, board.picture, table.node),
          panel(recording, ...recording.sources.flatMap((source, i) => [
            el("div", "where", source.file),
            board.sources[i],
          ])),
        ]);
  root.classList.add("player");
  root.append(
    el("div", "controls", back, forward, play, toMark, button("End", () => seek(last)), slider, position),
    el("div", "pair", ...panels),
  );
  onKeys(root, {
    arrowleft: () => seek(step - 1),
    arrowright: () => seek(step + 1),
    home: () => seek(0),
    end: () => seek(last),
  });
  draw(0);
  return { seek, last };
}
