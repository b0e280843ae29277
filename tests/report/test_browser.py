"""The page as a reader gets it, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import shutil
from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr
from matplotlib import colormaps
from reports import amplifier
from toys import labelled, quick_fit, small_plan, waves

import litepde

pytestmark = pytest.mark.slow
NAMES = ("<script>", "$a_{")
ROWS = """() => [...document.querySelectorAll(".rows figure")].map(
    (figure) => figure.querySelector("canvas")?.toDataURL() + figure.querySelector("svg").innerHTML)"""
PIXELS = "(canvas) => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        # The rule keeps the browser itself off the network. What the page asks for is still seen.
        arguments = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=program, args=arguments)


@contextmanager
def opened(browser, path):
    page, faults, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    try:
        page.wait_for_selector("body[data-drawn]")
        yield page
    finally:
        assert faults == []
    assert requests == [path.as_uri()]
    assert path.stat().st_size < 10e6
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("![...document.querySelectorAll('svg')].some((svg) => /NaN|undefined/.test(svg.outerHTML))")
    page.screenshot(path=path.with_suffix(".png"), full_page=True)
    page.close()


def masked():
    u = waves(grid=(16, 12), fields=2)
    u[..., 3:6, 4:7] = np.nan
    return labelled(u, NAMES), 2, {}


def steady(grid):
    u, axes = waves(60, 2, grid, 2), ("sample", *"xy"[: len(grid)])
    arrays = {"source": u[:, 0, 0], NAMES[0]: u[:, 1, 0], NAMES[1]: u[:, 1, 1]}
    data = xr.Dataset({name: (axes, values) for name, values in arrays.items()})
    return data, len(grid), {"inputs": "source", "targets": list(NAMES)}


def uneven_lengths():
    u = waves(fields=2, frames=9)
    parts = [labelled(u[i : i + 1, : 3 + 2 * i], NAMES) for i in range(3)]
    return labelled(u[3:], NAMES), 1, {"test": parts}


KINDS = {
    "1D": lambda: (labelled(waves(100, fields=2), NAMES), 1, {}),
    "2D": lambda: (labelled(waves(grid=(16, 12), fields=2), NAMES), 2, {}),
    "3D": lambda: (labelled(waves(6, 4, (10, 9, 8), 2), NAMES), 3, {}),
    "masked": masked,
    "steady": lambda: steady((16, 12)),
    "steady 1D": lambda: steady((16,)),
    "uneven lengths": uneven_lengths,
    "extreme values": lambda: (labelled(waves(fields=2) * [[1e-20], [5]] + [[0], [101325]], NAMES), 1, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_opens_offline_and_its_controls_work(browser, kind, tmp_path):
    data, dimensions, options = KINDS[kind]()
    quick_fit(data, 3, dimensions, out=tmp_path / "model", **options)
    with opened(browser, tmp_path / "model" / "report.html") as page:
        assert page.locator("script").count() == 2
        assert page.locator("option").all_text_contents() == list(NAMES)
        assert page.locator(".errors figcaption").all_text_contents() == ["All fields", *NAMES]
        slider, seen = page.get_by_role("slider"), []
        for name in NAMES:
            page.select_option("select", label=name)
            assert name in page.locator(".rows svg text").all_text_contents()
            for key in ("Home", "ArrowRight", "End"):
                slider.press(key)
                seen.append((page.locator("output").text_content(), tuple(page.evaluate(ROWS))))
        assert len({stop for stop, _ in seen}) == 3
        assert len({pictures for _, pictures in seen}) == 6
        page.get_by_role("button", name="Play").click()
        page.wait_for_function("() => document.querySelector('input').value === '0'")
        page.get_by_role("button", name="Pause").click()


def test_a_pixel_has_the_colour_of_its_value_at_its_place(browser, tmp_path):
    u = waves(grid=(16, 12))
    u[..., 0, 0] = np.nan
    path = amplifier(u, 1.0).report(tmp_path / "page.html", u[:1], quiet=True)
    with opened(browser, path) as page:
        page.get_by_role("slider").fill("2")
        pixels = np.reshape(page.locator(".rows canvas").first.evaluate(PIXELS), (12, 16, 4)).astype(float)
        peak = np.nanmax(np.abs(u[0]))
        expected = colormaps["RdBu_r"](0.5 + u[0, 2, 0].T[::-1] / (2 * peak), bytes=True)
        expected[-1, 0] = (170, 170, 170, 255)
        assert pixels == pytest.approx(expected, abs=6)

        figure = page.locator(".rows figure").first
        picture, frame = (figure.locator(part).first.bounding_box() for part in ("canvas", "rect"))
        assert picture == pytest.approx(frame, abs=1.5)
        tick = figure.locator("text").get_by_text("10", exact=True).first.bounding_box()
        assert (tick["x"] + tick["width"] / 2 - picture["x"]) / picture["width"] == pytest.approx(10.5 / 16, abs=0.01)


@pytest.mark.parametrize("gain", [1e4, np.nan])
def test_a_rollout_that_blows_up_is_drawn(browser, gain, tmp_path):
    u = waves(frames=14)
    with opened(browser, amplifier(u, gain).report(tmp_path / "page.html", u, quiet=True)) as page:
        assert "leaves the range of the training data at step 1" in page.locator(".verdict.bad").inner_text()


def test_each_dataset_of_a_pretrained_model_has_its_own_slider(browser, tmp_path):
    hostile = "</script><img src=x onerror=console.log(1)>{{ 7 * 7 }}"
    datasets = {hostile: waves(frames=2), "long": labelled(waves(frames=9), (hostile,))}
    litepde.pretrain(datasets, steps=2, plan=small_plan(), out=tmp_path / "base", quiet=True)
    with opened(browser, tmp_path / "base" / "report.html") as page:
        assert page.locator("nav a").all_text_contents() == [hostile, "long"]
        assert page.locator("output").all_text_contents() == ["after 1 step", "after 8 steps"]
        assert page.locator("option").last.text_content() == hostile
