"""Chromium and Firefox behind one driver. Firefox has the dark scheme, and Chromium the light."""

import shutil

import pytest


def installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"there is no {names[0]} on PATH")


def launch(name):
    """Every path is given, so that Selenium downloads nothing."""
    webdriver = pytest.importorskip("selenium.webdriver", reason="selenium is not installed")
    if name == "chromium":
        kind, options = webdriver.Chrome, webdriver.ChromeOptions()
        service = webdriver.ChromeService(installed("chromedriver"))
        options.binary_location = installed("chromium", "chromium-browser")
        options.add_argument("--no-sandbox")  # or it does not start as root
        options.add_argument("--disable-background-networking")
    else:
        kind, options = webdriver.Firefox, webdriver.FirefoxOptions()
        service = webdriver.FirefoxService(installed("geckodriver"))
        options.binary_location = installed("firefox-esr", "firefox")
        options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
    options.add_argument("--headless")
    options.enable_bidi = True  # for a viewport narrower than a window can be
    return kind(options=options, service=service)


class Page:
    """A local file in a browser. Elements are given by CSS selectors."""

    def __init__(self, driver, path, width=1280, height=720):
        self.driver = driver
        self.run = driver.execute_script
        driver.browsing_context.set_viewport(
            context=driver.current_window_handle, viewport={"width": width, "height": height}
        )
        driver.get(path.as_uri())
        self.run("window.errors = []; addEventListener('error', (e) => errors.push(e.message))")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def each(self, selector, expression="x.innerText"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((x) => {expression})"
        return self.run(script, selector)

    def text(self, selector):
        (text,) = self.each(selector)
        return text

    def button(self, area, label):
        found = zip(self.all(f"{area} button"), self.each(f"{area} button"), strict=True)
        return next(button for button, text in found if label in text)

    def press(self, area, *labels):
        for label in labels:
            button = self.button(area, label)
            self.run("arguments[0].scrollIntoView({block: 'center'})", button)
            button.click()

    def keys(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        named = (getattr(Keys, key, key) if len(key) > 1 else key for key in keys)
        ActionChains(self.driver).send_keys(*named).perform()

    def focused(self):
        return self.run("return document.activeElement.innerText || document.activeElement.type")

    def arrows(self, area=""):
        return sorted(self.each(f"{area} .arc", "x.getAttribute('aria-label')"))

    def in_view(self, selector):
        """Whether all of each match is on the screen, once the next frames have been drawn."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )
        width, height = self.run("return [innerWidth, innerHeight]")
        boxes = self.each(selector, "x.getBoundingClientRect().toJSON()")
        assert boxes
        return all(
            box["left"] >= -1
            and box["top"] >= -1
            and box["right"] <= width + 1
            and box["bottom"] <= height + 1
            for box in boxes
        )

    def problems(self):
        """The errors that its script raised, and the other files that it asked for."""
        return self.run("return [...errors, ...performance.getEntriesByType('resource')]")
