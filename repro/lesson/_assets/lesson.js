// The lesson's games and timelines. A game only follows the recorded moves of the recorded states.

// The first of `recordings` can be hung, and the second cannot. Each keeps the moves made on it.
function game(root, recordings) {
  let recording, view, moves;
  const played = new Map(recordings.map((each) => [each, []]));
  const stage = el("div", "pair");
  const log = el("div");
  const coach = el("p", "coach");
  coach.setAttribute("role", "status");
  const plural = (n) => `${n} move${n === 1 ? "" : "s"}`;
  const stateAfter = (count) => (count ? moves[count - 1][1] : 0);
  const now = () => recording.states[stateAfter(moves.length)];
  const moveOf = (thread) => now().moves.find(([id]) => recording.events[id].thread === thread);

  function draw() {
    view.show(stateAfter(moves.length), moves.at(-1));
    runButtons.forEach((node, thread) => {
      const lane = recording.lanes[now().lanes[thread]];
      node.querySelector(".next").textContent = lane.next;
      node.classList.remove("hinted");
      enable(node, Boolean(moveOf(thread)));
    });
    enable(undoButton, moves.length > 0);
    passFocus([...runButtons, undoButton], [...runButtons, hintButton]);
    tell(progress(), !now().hint && (!recording.hopeless || now().outcome));
    const table = traceTable(recording, moves);
    log.replaceChildren(table.node);
    table.select(moves.length);
  }
  function run(thread) {
    const move = moveOf(thread);
    if (!move) return;
    moves.push(move);
    draw();
  }
  function undo() {
    moves.pop();
    draw();
  }
  function restart() {
    moves.length = 0;
    draw();
  }
  function tell(text, loud) {
    coach.textContent = text;
    coach.classList.toggle("loud", Boolean(loud));
  }
  function progress() {
    const { outcome, hint, lanes } = now();
    if (outcome === "deadlock") return `You hung it, in ${plural(moves.length)}. Now try ${recordings[1].name}.`;
    if (recording.hopeless && outcome) return `No order can hang it. ${recording.hopeless}`;
    if (!recording.hopeless && !hint) {
      let back = 1;
      while (!recording.states[stateAfter(moves.length - back)].hint) back++;
      const { text } = recording.events[moves.at(-back)[0]];
      return `It cannot hang after “${text}”. Undo ${plural(back)}.`;
    }
    if (now().lock && now().wrong) return "That worker is stuck for good. Run the others.";
    if (now().lock) return "Make the thread that holds the lock start the other item.";
    const waiting = lanes.filter((id) => recording.lanes[id].status === "waiting");
    return `Threads waiting: ${waiting.length} of ${lanes.length}`;
  }
  function hint() {
    if (!now().hint) return tell(recording.hopeless || progress(), true);
    const [thread, distance] = now().hint;
    runButtons[thread].classList.add("hinted");
    tell(`Run ${recording.threads[thread]}. The hang is ${plural(distance)} away.`, true);
  }
  function choose(chosen) {
    if (chosen === recording) return;
    recording = chosen;
    moves = played.get(chosen);
    view = board(recording);
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", String(recordings[i] === chosen)));
    stage.replaceChildren(
      panel(recording, coach, el("div", "moves", ...runButtons), view.picture, view.say),
      panel(recording, heading(recording), ...view.sources, log),
    );
    draw();
  }

  const tabs = recordings.map((each) => button(each.name, () => choose(each)));
  const runButtons = recordings[0].threads.map((name, i) => {
    const node = button(el("b", "", `Run ${name}`), () => run(i), colour(i), String(i + 1));
    node.append(el("span", "next"));
    return node;
  });
  const undoButton = button("Undo", undo, "", "U");
  const hintButton = button("Hint", hint, "", "H");
  root.classList.add("game");
  root.append(el("div", "controls", ...tabs, undoButton, hintButton, button("Restart", restart)), stage);
  showDrawingOnFocus(root);
  onKeys(root, { 1: () => run(0), 2: () => run(1), 3: () => run(2), u: undo, h: hint });
  choose(recordings[0]);
}

function timelines(root, runs) {
  const ticks = Math.max(...runs.map((run) => run.ticks));
  for (const run of runs) {
    const rows = run.threads.map((name, thread) => {
      const items = run.items.filter((item) => item.thread === thread).map((item) => {
        const bar = el("span", `item ${colour(item.loop + 3)}`, item.name);
        bar.style.gridColumn = item.start + 1;
        return bar;
      });
      const idle = Array.from({ length: run.ticks - items.length }, () => el("span", "gap", "idle"));
      return el("div", "row", name, el("div", "track", ...items, ...idle)); // gaps fill what is left
    });
    const numbers = Array.from({ length: ticks }, (_, i) => el("div", "", i + 1));
    const axis = el("div", "row soft", "ticks", el("div", "track axis", ...numbers));
    const node = el("div", "panel", heading(run), ...rows, axis);
    node.style.setProperty("--ticks", ticks);
    root.append(node);
  }
}

function program(root, items) {
  const loop = ([name, inner]) => el("div", "loop", `${name} runs loop\u00a0${name}`, el("div", "", ...inner.map((each) => el("span", "chip", each))));
  root.append(el("div", "", ...items.map(loop)));
}

program(document.getElementById("program"), data.items);
player(document.getElementById("watch"), data.port);
game(document.getElementById("game"), data.port);
game(document.getElementById("locked"), data.locked);
timelines(document.getElementById("timelines"), data.timelines);
const ordinary = player(document.getElementById("ordinary"), [data.ordinary]);
ordinary.seek(ordinary.last);
