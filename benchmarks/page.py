"""How soon the web page shows a change of strength on a 12 MP photo, in Chromium.

The time runs from the control's event until the browser has drawn the new picture.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from inputs import group_photo
from playwright.sync_api import expect, sync_playwright

SIZE, WINDOW, REPEATS = (4000, 3000), {"width": 1440, "height": 900}, 20
PHOTOS = {"1 face, close up": (1, 1, 3000), "6 faces": (3, 2, 900), "24 faces": (6, 4, 600)}
TIME_A_CHANGE = """(control, value) => new Promise((resolve) => {
    const start = performance.now();
    const drawn = () => setTimeout(() => resolve(performance.now() - start));
    const observer = new MutationObserver(() => {
        observer.disconnect();
        requestAnimationFrame(drawn);
    });
    observer.observe(document.querySelector("#after .sheet"), { childList: true });
    if (control.type === "checkbox") return control.click();
    control.value = value;
    control.dispatchEvent(new Event("input"));
})"""


@contextmanager
def server():
    command = [sys.executable, "-m", "bfrffusion", "serve", "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def timed(page, control):
    times = []
    for number in range(REPEATS):
        expect(page.locator("[aria-busy=true], .face img:not([src])")).to_have_count(0)
        times.append(page.locator(control).evaluate(TIME_A_CHANGE, 20 + 3 * number))
    return f"{median(times):.0f} ({max(times):.0f})"


def measure(page, name):
    page.locator(".photo", has_text=name).click()
    expect(page.locator("#after img")).to_be_visible()
    whole = timed(page, "#strength-slider")
    page.locator(".face").first.click()
    close = timed(page, "#face-slider")
    page.locator("#zoom-fit").dispatch_event("click")
    return [page.locator("#face-count").inner_text(), whole, close, timed(page, "#face-restored")]


def main():
    expect.set_options(timeout=600_000)
    print("Milliseconds: median (slowest)")
    print("screen | photo | faces found | whole photo | zoomed in | skipping a face | load")
    with TemporaryDirectory() as folder, server() as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        (page := browser.new_page()).goto(address)
        page.locator("#welcome").wait_for()
        for name, layout in PHOTOS.items():
            group_photo(SIZE, *layout).save(file := Path(folder, f"{name}.jpg"), quality=92)
            page.locator("#chooser").set_input_files(file)
        expect(page.locator(".photo[data-state=done]")).to_have_count(len(PHOTOS))
        visitor = {"storage_state": page.context.storage_state(), "viewport": WINDOW}
        for density in 1, 2:
            page.close()
            (page := browser.new_page(**visitor, device_scale_factor=density)).goto(address)
            for name in PHOTOS:
                row = *measure(page, name), f"{os.getloadavg()[0]:.1f}"
                print(f"{density}x", name, *row, sep=" | ")


if __name__ == "__main__":
    main()
