import threading

import pytest

import repro
from repro.lesson import render_result
from tests.repro.lesson.browsers import Page, launch
from tests.support import python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    driver = launch(request.param)
    yield driver
    driver.quit()


@pytest.fixture
def visit(browser):
    pages = []

    def visit(path, *size):
        pages.append(Page(browser, path, *size))
        return pages[-1]

    yield visit
    assert pages[-1].problems() == []


def follow_hints(page, game):
    page.run("document.querySelector(arguments[0]).scrollIntoView()", game)  # keys need no focus
    while not page.all(f"{game} .say.deadlock"):
        page.keys("h")
        page.keys(*page.each(f"{game} .hinted kbd", "x.textContent"))
    assert "You hung it" in page.text(f"{game} .coach")
    assert len(page.all(f"{game} .moves [aria-disabled=true]")) == 3


def play_to_the_end(page, game):
    last = f"[...document.querySelectorAll('{game} .moves [aria-disabled=false]')].pop()"
    page.run(f"while ({last}) {last}.click()")
    assert page.all(f"{game} .say.finished")
    return page.text(f"{game} .coach")


def test_buggy_can_be_hung_and_fixed_says_why_it_cannot(visit, lesson):
    page = visit(lesson)
    follow_hints(page, "#game")
    assert page.arrows("#game") == ["main waits for worker 1", "main waits for worker 2"]
    assert len(page.all("#game .drop")) == 2
    assert sorted(page.each("#game .stack .chip")) == ["A1", "B1"]
    page.keys("u")
    assert len(page.all("#game .lane.waiting")) == 2
    page.press("#game", "Restart", "Run main", "Run main", "Run worker 1", "Run worker 1")
    assert page.text("#game .coach").endswith("loop A: serial”. Undo 1 move.")
    page.press("#game", "buggy")
    assert len(page.all("#game tbody tr")) == 4, "the selected tab keeps its game"
    page.press("#game", "fixed")
    assert "never finds the counter at 0" in play_to_the_end(page, "#game")
    page.press("#game", "buggy")
    assert len(page.all("#game tbody tr")) == 4


def test_helping_can_be_hung_and_context_cannot(visit, lesson):
    page = visit(lesson)
    follow_hints(page, "#locked")
    assert page.each("#locked .lane.t1 .items div") == ["A holds the lock", "B"]
    assert page.arrows("#locked") == ["main waits for worker 1", "worker 1 waits for worker 1"]
    page.press("#locked", "context", "Run main", "Run main")
    assert page.text("#locked .lock").endswith("held by main, in A")
    assert "B never starts on top of A" in play_to_the_end(page, "#locked")


@pytest.mark.parametrize("game", ["#game", "#locked"])
def test_by_keyboard_the_drawing_is_in_view_and_the_focus_is_on_a_live_button(visit, lesson, game):
    page = visit(lesson)
    page.run(f"document.querySelector('{game}').previousElementSibling.tabIndex = -1")
    page.run(f"document.querySelector('{game}').previousElementSibling.focus()")
    page.run(f"scrollBy(0, document.querySelector('{game}').getBoundingClientRect().top - 660)")
    page.keys(*["TAB"] * 6)
    assert page.focused().startswith("Run main")
    assert page.in_view(f"{game} .controls, {game} .panel:first-child")
    shown = page.each(f"{game} button kbd", "x.checkVisibility() && x.textContent")
    assert shown == ["U", "H", "1", "2", "3"]
    while page.focused().startswith("Run main"):
        page.keys("ENTER")
    assert page.focused().startswith("Run worker 1")


def test_watching_by_keyboard_and_by_playing(visit, lesson):
    page = visit(lesson)
    page.press("#watch", "Parting")
    assert len(page.all("#watch .say.marked")) == 2
    assert page.each("#watch .counter .chip") == ["0", "1"]
    page.keys("LEFT")
    assert page.each("#watch .counter .chip") == ["1", "1"]
    assert page.each("#watch .lane.t0 code") == ["self.decrement()", "latch.sync()"]
    while "opens loop A" not in page.each("#watch .say")[0]:
        page.keys("RIGHT")
    buggy, fixed = page.each("#watch .say")
    assert "was 0, so it is parallel" in buggy
    assert "was 1, so it is serial" in fixed
    page.run("""
        window.setInterval = (call) => (window.tick = call);
        window.clearInterval = () => (window.tick = null);
        document.querySelector("#watch .play").click();
        while (window.tick) window.tick();
    """)
    assert page.each("#watch .say", "x.className") == ["say deadlock", "say finished"]
    assert page.text("#watch .play") == "Play"
    page.press("#watch", "Start")
    assert page.focused() == "range"
    assert len(page.all("#timelines .track .item")) == 24
    assert len(page.all("#timelines .panel:first-child .gap")) == 6
    assert "still queued" in page.text("#ordinary .say.deadlock")


def test_fits_a_phone_in_light_and_dark(visit, lesson):
    page = visit(lesson, 320, 640)
    page.press("#watch", "End")
    assert page.run("return document.documentElement.scrollWidth") <= 320
    assert all(page.each(".scroll", "x.scrollWidth <= x.clientWidth"))
    red = page.run("return parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red > 128) == (page.driver.name != "firefox")


def test_on_a_phone_the_thread_that_moves_is_in_view_with_its_locks(visit, tmp_path):
    def program():
        forks = [threading.Semaphore(1) for _ in range(6)]
        seated = threading.Barrier(6)

        def dine(seat):
            with forks[seat]:
                seated.wait()
                with forks[(seat + 1) % 6]:
                    pass

        for seat in range(6):
            threading.Thread(target=dine, args=[seat], name="diner").start()

    path = tmp_path / "diners.html"
    path.write_text(render_result(repro.explore(program, races=False)), "utf-8")
    page = visit(path, 360, 900)
    assert "diner #6 waits for diner #1" in page.arrows()
    for _ in range(8):
        page.keys("LEFT")
        assert page.in_view(".lane.moved b")
    assert "holds Semaphore forks[0]" in page.each(".held")


HOSTILE = r"""
import threading

NAME = "</script><img src=x onerror=alert(1)>\x1b\u202e\ud800"

def program():
    a, b = threading.Lock(), threading.Lock()

    def other():
        with b, a:  # <!--<script></script><b id="injected">$data ${title} &amp;
            pass

    thread = threading.Thread(target=other, name=NAME)
    thread.start()
    with a, b:
        pass
    thread.join()

def fails():
    raise ValueError(NAME)
"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    source = folder / "<i>own&.py"
    source.write_text(HOSTILE)
    for function in ("program", "fails"):
        output = folder / f"{function}.html"
        done = python("-m", "repro", "explore", f"{source}:{function}", "--html", output)
        assert done.returncode == 1, done.stderr
    return folder


@pytest.mark.parametrize("function", ["program", "fails"])
def test_a_users_source_and_thread_names_stay_text(visit, hostile, function):
    page = visit(hostile / f"{function}.html", 360, 800)
    name = r"</script><img src=x onerror=alert(1)>\x1b\u202e\ud800"
    assert not page.all("img, i, #injected")
    assert page.run("return document.documentElement.scrollWidth") <= 360
    assert "<i>own&.py" in page.driver.title
    if function == "fails":
        assert "<img src=x onerror=alert(1)>" in page.text(".verdict")
        assert "raised ValueError" in page.text(".say.failure")
        assert "raise ValueError(NAME)" in page.text(".source .here")
        return
    assert page.each(".lane b") == ["main", name]
    assert '<b id="injected">$data ${title} &amp;' in page.text(".source")
    assert page.arrows() == [f"{name} waits for main", f"main waits for {name}"]
    assert len(set(page.each(".arc", "x.offsetHeight"))) == 2, "a cycle's arrows must not merge"
    page.press("", "Preemption")
    assert "cuts in" in page.text(".say.marked")
