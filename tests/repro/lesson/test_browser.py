from operator import itemgetter

import pytest

from tests.support import python


def press(area, name):
    area.get_by_role("button", name=name).click()


def arrows(area):
    return sorted(arc.get_attribute("aria-label") for arc in area.locator(".arc").all())


def test_hints_lead_to_the_deadlock_and_undo_leads_back(visit, lesson):
    game = visit(lesson).locator("#game")
    game.scroll_into_view_if_needed()  # the keys need no focus
    keys = game.page.keyboard
    while not game.locator(".say.deadlock").count():
        keys.press("h")
        thread = game.locator(".hinted").get_attribute("class").split()[0]
        keys.press(str(int(thread[1]) + 1))
    assert game.locator(".lane.waiting").count() == 3
    assert game.locator(".moves [aria-disabled=true]").count() == 3
    assert arrows(game) == ["main waits for worker 1", "main waits for worker 2"]
    assert game.locator(".drop").count() == 2
    assert sorted(game.locator(".stack .chip").all_inner_texts()) == ["A1", "B1"]
    assert "You hung it" in game.locator(".coach").inner_text()
    keys.press("u")
    assert game.locator(".lane.waiting").count() == 2


@pytest.mark.slow
def test_a_missed_chance_says_how_far_to_undo_and_fixed_cannot_hang(visit, lesson):
    game = visit(lesson).locator("#game")
    for name in ["Run main"] * 2 + ["Run worker 1"] * 2:  # A's loop opens too early
        press(game, name)
    assert game.locator(".coach").inner_text().endswith("loop A: serial”. Undo 1 move.")
    press(game, "fixed")
    press(game, "Hint")
    assert "none is a deadlock" in game.locator(".coach").inner_text()
    while (movable := game.locator(".moves [aria-disabled=false]")).count():
        movable.last.dispatch_event("click")
    assert game.locator(".say.finished").count() == 1


@pytest.mark.slow
def test_watching_by_keyboard_and_by_playing(visit, lesson):
    page = visit(lesson)
    watch = page.locator("#watch")
    watch.get_by_role("button", name="Parting").press("Enter")
    assert watch.locator(".say.marked").count() == 2
    assert watch.locator(".counter .chip").all_inner_texts() == ["0", "1"]
    page.keyboard.press("ArrowLeft")
    assert watch.locator(".counter .chip").all_inner_texts() == ["1", "1"]
    assert watch.locator(".lane.t0 code").all_inner_texts() == ["self.decrement()", "latch.sync()"]
    while "opens loop A" not in watch.locator(".say").first.inner_text():
        page.keyboard.press("ArrowRight")
    buggy, fixed = watch.locator(".say").all_inner_texts()
    assert "was 0, so it is parallel" in buggy
    assert "was 1, so it is serial" in fixed
    page.clock.install()
    press(watch, "Play")
    page.clock.run_for(60_000)
    says = [say.get_attribute("class") for say in watch.locator(".say").all()]
    assert says == ["say deadlock", "say finished"]
    assert watch.get_by_role("button", name="Play").count() == 1
    assert page.locator("#timelines .track .item").count() == 24
    assert page.locator("#timelines .panel").first.locator(".gap").count() == 6
    assert "still queued" in page.locator("#ordinary .say.deadlock").inner_text()


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "bright"), [("light", True), ("dark", False)])
def test_fits_a_phone_in_light_and_dark(visit, lesson, scheme, bright):
    page = visit(lesson, width=320, scheme=scheme)
    press(page.locator("#watch"), "End")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    assert page.locator(".scroll").evaluate_all("a => a.every(x => x.scrollWidth <= x.clientWidth)")
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red > 128) == bright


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


@pytest.mark.slow
@pytest.mark.parametrize("function", ["program", "fails"])
def test_a_users_source_and_thread_names_stay_text(visit, tmp_path, function):
    source, output = tmp_path / "<i>own&.py", tmp_path / "own.html"
    source.write_text(HOSTILE)
    done = python("-m", "repro", "explore", f"{source}:{function}", "--html", output)
    assert done.returncode == 1, done.stderr
    page = visit(output, width=360)
    name = r"</script><img src=x onerror=alert(1)>\x1b\u202e\ud800"
    assert page.locator("img, i, #injected").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "<i>own&.py" in page.title()
    if function == "fails":
        assert "<img src=x onerror=alert(1)>" in page.locator(".verdict").inner_text()
        assert "raised ValueError" in page.locator(".say.failure").inner_text()
        assert "raise ValueError(NAME)" in page.locator(".source .here").inner_text()
        return
    assert page.locator(".lane b").all_inner_texts() == ["main", name]
    assert '<b id="injected">$data ${title} &amp;' in page.locator(".source").inner_text()
    assert arrows(page) == [f"{name} waits for main", f"main waits for {name}"]
    outer, inner = sorted(
        (arc.bounding_box() for arc in page.locator(".arc").all()), key=itemgetter("x")
    )
    assert outer["height"] > inner["height"], "the two arrows of a ring must not merge"
    press(page, "Preemption")
    assert "cuts in" in page.locator(".say.marked").inner_text()
