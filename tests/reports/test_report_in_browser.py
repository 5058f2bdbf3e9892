"""The HTML report's script, in a real Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.command import command, saved
from tools.onnx_maker import OnnxMaker

MARKUP = "<img src=x onerror=alert(1)>"
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("CHROMIUM IS MISSING, SO THE REPORT'S FILTER IS UNTESTED: apt-get install chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_OFFLINE) as browser,
    ):
        yield browser.new_page()


def test_the_layer_table_is_filtered_and_sorted(page, tmp_path):
    m = OnnxMaker()
    x = m.op("Abs", m.op("Neg", m.input("x", (99,)), out="block1/neg"), out="block2/abs")
    first = saved(tmp_path, m.pack(m.op("Erf", m.op("Neg", x, out="block2/neg"), out=MARKUP)), "first.onnx")
    second = saved(tmp_path, first.read_bytes(), "second.onnx")
    command("convert", first, second, "--atol", 0, "--rtol", 0, "--report", tmp_path / "r.html", status=1)
    troubles, requests = [], []
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda trouble: troubles.append(trouble))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    model, other = page.locator("article").all()

    def shown(article=model):
        return article.locator(".layers tbody tr:visible td.name").all_inner_texts()

    everything = ["block1/neg", "block2/abs", "block2/neg", MARKUP]
    search, only_divergences = model.get_by_role("searchbox"), model.get_by_label("Only divergences")
    assert shown() == everything
    search.press_sequentially("BLOCK2")
    assert (shown(), shown(other)) == (["block2/abs", "block2/neg"], everything)
    assert model.locator("output").inner_text() == "2 of 4 shown"
    for _ in range(2):
        model.get_by_role("button", name="Source tensor").click()
    assert shown() == ["block2/neg", "block2/abs"]
    for words, expected in {"neg block2": ["block2/neg"], "(erf)": [MARKUP], "<img": [MARKUP], "[.*": []}.items():
        search.fill(words)
        assert shown() == expected
    model.get_by_role("link", name="Show in the table").click()
    assert len(shown()) == 4
    only_divergences.check()
    assert shown() == [MARKUP]
    assert (troubles, len(requests)) == ([], 1)
