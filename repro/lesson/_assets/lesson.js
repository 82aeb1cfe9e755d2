// The lesson's game and timelines. The game only follows the recorded moves of the recorded states.

function game(root, recordings) {
  let recording, view, moves, runButtons;
  const stage = el("div", "pair");
  const log = el("div");
  const stateAfter = (count) => (count ? moves[count - 1][1] : 0);
  const now = () => recording.states[stateAfter(moves.length)];
  const moveOf = (thread) => now().moves.find(([id]) => recording.events[id].thread === thread);

  function draw() {
    view.show(stateAfter(moves.length), moves.at(-1));
    runButtons.forEach((node, thread) => {
      const lane = recording.lanes[now().lanes[thread]];
      node.replaceChildren(el("b", "", `Run ${recording.threads[thread]}`), lane.next);
      node.classList.remove("hinted");
      enable(node, Boolean(moveOf(thread)));
    });
    enable(undoButton, moves.length > 0);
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
  function hint() {
    if (now().outcome === "deadlock") return;
    let count = moves.length;
    while (count >= 0 && !recording.states[stateAfter(count)].hint) count--;
    const plural = (n) => `${n} move${n === 1 ? "" : "s"}`;
    view.say.className = "say marked";
    if (count < 0) {
      view.say.textContent = recording.hopeless;
    } else if (count < moves.length) {
      view.say.textContent = `No hang can be reached from here. Undo ${plural(moves.length - count)}.`;
    } else {
      const [thread, distance] = now().hint;
      runButtons[thread].classList.add("hinted");
      view.say.textContent = `Run ${recording.threads[thread]}. The hang is ${plural(distance)} away.`;
    }
  }
  function choose(chosen) {
    recording = chosen;
    moves = [];
    view = board(recording);
    runButtons = recording.threads.map((_, i) => button("", () => run(i), colour(i)));
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", String(recordings[i] === chosen)));
    stage.replaceChildren(
      panel(recording, el("div", "moves", ...runButtons), view.say, view.picture),
      panel(recording, heading(recording), ...view.sources, log),
    );
    draw();
  }

  const tabs = recordings.map((each) => button(each.name, () => choose(each)));
  const undoButton = button("Undo", undo);
  const restart = button("Restart", () => choose(recording));
  root.append(el("div", "controls", ...tabs, undoButton, button("Hint", hint), restart), stage);
  onKeys(root, { 1: () => run(0), 2: () => run(1), 3: () => run(2), u: undo, h: hint });
  choose(recordings[0]);
}

function timelines(root, runs) {
  const ticks = Math.max(...runs.map((run) => run.ticks));
  for (const run of runs) {
    const rows = run.threads.map((name, thread) => {
      const items = run.items.filter((item) => item.thread === thread).map((item) => {
        const bar = el("span", colour(item.loop), item.name);
        bar.style.gridColumn = item.start + 1;
        return bar;
      });
      return el("div", "row", name, el("div", "track", ...items));
    });
    const numbers = Array.from({ length: ticks }, (_, i) => el("div", "", i + 1));
    const axis = el("div", "row soft", "ticks", el("div", "track axis", ...numbers));
    const node = el("div", "panel", heading(run), ...rows, axis);
    node.style.setProperty("--ticks", ticks);
    root.append(node);
  }
}

player(document.getElementById("watch"), data.port);
game(document.getElementById("game"), data.port);
timelines(document.getElementById("timelines"), data.timelines);
const ordinary = player(document.getElementById("ordinary"), [data.ordinary]);
ordinary.seek(ordinary.last);
