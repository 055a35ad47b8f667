"""The HTML report, in a real browser."""

import shutil
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import sync_playwright

from pytest_cudalink.report import graph, storage
from pytest_cudalink.report.baseline import compare
from pytest_cudalink.report.model import Node

SAMPLE = Path(__file__).with_name("samples") / "schema-1.json"
MARKUP = "</template></pre></script><img src=x onerror=\"document.title='ran'\">'&amp;"
CHANGED = "shared/kernel-launched-from-the-program"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    path = tmp_path / "r.html"
    page = browser.new_page(offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))

    def show(report):
        storage.write_report(report, path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert (requests, errors) == ([path.as_uri()], [])


def with_toolchain(report, index):
    toolchain = report.toolchains[index]
    checks = [check for check in report.checks if check.toolchain == toolchain.id]
    return msgspec.structs.replace(report, toolchains=[toolchain], checks=checks)


def test_changes_come_first_and_a_cell_opens(show):
    both = storage.load_report(SAMPLE)
    report = with_toolchain(both, 1)
    report.baseline = compare(with_toolchain(both, 0), report)
    page = show(report)
    rows = page.locator("tbody tr:visible")
    assert rows.count() == 2
    assert min(check.case for check in report.checks) != CHANGED
    assert CHANGED in rows.first.inner_text()

    page.get_by_label("Filter").fill("HIDDEN-symbol shared")
    assert rows.count() == 1
    rows.get_by_role("button").click()
    cell = page.get_by_role("dialog")
    assert "- exported add(int*)" in cell.inner_text()
    assert cell.locator("svg g.expected text").first.text_content() == "not-exported"
    assert cell.locator("svg .edge").count() > 1

    check = cell.locator("details", has_text="expected failure at host-link")
    check.locator("summary").click()
    for text in ("cause: hidden-symbol", "-o not-exported", "undefined reference to"):
        assert text in check.inner_text()
    check.locator(".command").select_text()
    (command,) = next(c for c in report.checks if c.cause == "hidden-symbol").commands
    assert page.evaluate("getSelection().toString()").strip() == command.line
    assert check.locator(".command .directory").first.bounding_box()["width"] < 20
    page.keyboard.press("Escape")
    assert not cell.is_visible()


def test_names_and_output_stay_text(show):
    report = storage.load_report(SAMPLE)
    check = next(check for check in report.checks if check.cause)
    check.outcome = "failed"
    check.case = check.target = check.values = check.message = check.cause = MARKUP
    check.commands[0].line = check.commands[0].output = check.graph[0].name = MARKUP
    report.errors = [MARKUP]
    report.summaries[MARKUP] = MARKUP
    page = show(report)
    page.locator("td.failed button").click()
    assert page.get_by_role("dialog").locator(".output").inner_text() == MARKUP
    assert MARKUP in page.locator("tbody th").first.inner_text()
    assert (page.locator("img").count(), page.title()) == (0, "CUDA link report")


def test_an_edge_that_skips_a_column_passes_no_box():
    inputs = {"lib": [], "dlink": ["lib"], "app": ["dlink", "lib"]}
    nodes = [Node(name=name, kind="", inputs=names) for name, names in inputs.items()]
    lib, dlink, app = graph.lay_out(nodes).boxes
    assert lib.x < dlink.x < app.x
    assert app.y >= dlink.y + graph.HEIGHT
