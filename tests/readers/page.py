"""Opens a report in headless Chromium, as a desktop and as a phone, and prints what it saw.

With SOAKLOOP_TEST_SCREENSHOTS set to a folder, it leaves a picture of each view there.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

VIEWS = {"light": (1200, 800), "dark": (1200, 800), "phone": (375, 740)}

FIRST_SCREEN = """() => [...document.querySelectorAll('h1, header p, .card summary')]
    .filter(part => part.getBoundingClientRect().bottom <= innerHeight)
    .map(part => part.innerText).join('\\n')"""
IS_ON_AN_OBJECT = "document.activeElement.matches('.incident summary:has(.track i)')"


def look(browser, view, url):
    width, height = VIEWS[view]
    page = browser.new_page(
        viewport={"width": width, "height": height},
        color_scheme="dark" if view == "dark" else "light",
        offline=True,
    )
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(url)
    seen = {
        "first_screen": page.evaluate(FIRST_SCREEN),
        "background": page.evaluate("getComputedStyle(document.body).backgroundColor"),
        "elements": page.evaluate("document.querySelectorAll('*').length"),
        "marked": page.locator(".stack > .bad").count(),
        "closed": page.inner_text("main"),
    }
    if page.locator(".incident .track:not(.phases) i").count():
        if view == "dark":
            page.locator(".incident summary:has(.track i)").first.click()
        else:
            presses = (page.keyboard.press("Tab") for _ in range(200))
            next(True for _ in presses if page.evaluate(IS_ON_AN_OBJECT))
            page.keyboard.press("Enter")
    seen["opened"] = page.inner_text("main")
    seen["overflow"] = page.evaluate("document.documentElement.scrollWidth - innerWidth")
    if folder := os.environ.get("SOAKLOOP_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{Path(url).parent.name}-{view}.png"), full_page=True)
    return seen | {"others": [one for one in requests if one != url] + errors}


chromium = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
if not chromium:
    sys.exit("chromium is missing; install it with `apt-get install chromium`")
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
    print(json.dumps({view: look(browser, view, Path(sys.argv[1]).as_uri()) for view in VIEWS}))
