import shutil

import pytest
from support import CASES, ROOT
from support.small_mission import small_result

import fedflight

AWKWARD_IDS = ["<b>&", "=1+1", "$5 or $6"]
SITES = [{"id": name, "x": x, "y": 50} for name, x in zip(AWKWARD_IDS, (100, 200, 300), strict=True)]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    results = {
        "ids": small_result({"devices.sites": SITES}),
        "link": fedflight.plan(CASES / "fleet" / "tiny-3.toml"),
        "fleet": fedflight.plan(
            fedflight.load_scenario(CASES / "mission-clock" / "ample-20.toml", {"mission.rounds": 1}), gap=1
        ),
    }
    pages = {name: fedflight.report(result, folder / f"{name}.html") for name, result in results.items()}
    fedflight.run(ROOT / "examples" / "orchard" / "scenario.toml", folder / "demo")
    return pages | {"demo": folder / "demo" / "report.html"}


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("name", ["ids", "link", "fleet", "demo"])
def test_a_page_is_offline_quiet_and_fits_the_screen(pages, browser, name, width):
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.goto(pages[name].as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [pages[name].as_uri()]
    assert not complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("section .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    heights_px = page.locator("svg text").evaluate_all("all => all.map(text => text.getBoundingClientRect().height)")
    assert min(heights_px) >= 8


def test_ids_stay_text(pages, browser):
    page = browser.new_page()
    page.goto(pages["ids"].as_uri())
    assert set(AWKWARD_IDS) <= set(page.locator("svg text").all_text_contents())
    assert "<b>&, =1+1" in page.locator("details").text_content()


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("ids", ["carries no lower bound", "Any plan spends a floor of 6.474 kJ", "Who takes part"]),
        ("link", ["Flight takes no time on the link clock", "holds the round up", "budget"]),
        ("fleet", ["closest approach", "usable battery", "A pilot must review"]),
        ("demo", ["it is proved that no plan", "no-fly zone", "Confusion matrix", "centralised"]),
    ],
)
def test_a_page_says_what_its_kind_needs(pages, name, phrases):
    text = pages[name].read_text(encoding="utf-8")
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_folder_shows_its_training_only_if_it_followed_that_plan(pages, cli, tmp_path):
    folder = shutil.copytree(pages["demo"].parent, tmp_path / "demo")
    assert cli("report", folder, "-o", tmp_path / "r.html")[0] == 0
    assert "Confusion matrix" in (tmp_path / "r.html").read_text(encoding="utf-8")
    # Saving there would move the record aside, so the plan is copied in as a user might.
    small_result().save(tmp_path / "other.json")
    shutil.copy(tmp_path / "other.json", folder / "plan.json")
    assert "followed another plan" in fedflight.report(folder, tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_result_shows_itself_in_a_notebook():
    assert "<svg" in small_result()._repr_html_()
