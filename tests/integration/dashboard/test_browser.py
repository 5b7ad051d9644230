"""Every page and action of the dashboard, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"width": 360, "height": 640}
DESKTOP = {"width": 1280, "height": 720}


@pytest.fixture(scope="module")
def browser(find_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_program("chromium"))


@pytest.fixture
def open_page(browser, dashboard):
    """Return a login function. A script error or a request to another host fails the test."""
    errors, contexts = [], []

    def check_request(request):
        if not request.url.startswith(dashboard.url):
            errors.append(request.url)

    def log_in(viewport, **options):
        contexts.append(browser.new_context(viewport=viewport, **options))
        page = contexts[-1].new_page()
        page.clock.install()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda entry: "Policy" in entry.text and errors.append(entry.text))
        page.on("request", check_request)
        page.goto(dashboard.url)
        page.get_by_label("Password").fill(dashboard.password)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("a.zone")).to_have_count(6)
        return page

    yield log_in
    for context in contexts:
        context.close()
    assert errors == []


def assert_no_horizontal_scrolling(page):
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


@pytest.mark.parametrize(("viewport", "zone"), [(PHONE, "pears"), (DESKTOP, "vines")])
def test_pages_and_actions_work(open_page, viewport, zone):
    page = open_page(viewport)
    expect(page.locator("main .problem").first).to_be_in_viewport()
    expect(page.locator("a.zone").last).to_be_in_viewport(ratio=1)

    page.locator("a.zone", has_text=zone).click()
    for period in ("Season", "Month", "Week"):
        page.get_by_role("link", name=period).click()
        expect(page.locator("[aria-current]")).to_have_text(period)
        expect(page.locator(".chart").first.locator("polygon.band")).to_have_count(2)
        assert_no_horizontal_scrolling(page)
    page.get_by_label("Length of the pause").select_option("")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".next")).to_have_text("paused")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".next")).not_to_contain_text("paused")
    page.get_by_label("Amount").fill("2.5")
    page.get_by_label("Unit").select_option("mm")
    page.get_by_role("button", name="I watered").dblclick()
    expect(page.locator("tr", has_text="logged by hand")).to_contain_text("2.5")

    page.get_by_role("link", name="Stations").click()
    assert_no_horizontal_scrolling(page)
    page.get_by_role("link", name="mast").click()
    expect(page.locator(".chart", has_text="Irradiance").locator("polygon.band")).to_be_visible()
    page.get_by_role("button", name="US units").click()
    expect(page.get_by_text("Air temperature (°F)")).to_be_visible()
    assert_no_horizontal_scrolling(page)

    page.get_by_role("link", name="Report").click()
    assert_no_horizontal_scrolling(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 7
    assert page.pdf(format="A4").count(b"/Type /Page\n") == 1

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_refresh_keeps_typed_input_and_warns_while_offline(open_page, dashboard):
    page = open_page(PHONE)
    page.goto(f"{dashboard.url}/zones/apples")
    page.get_by_label("Amount").fill("12")
    page.evaluate("document.querySelector('main').id = 'original'")
    page.clock.fast_forward(31_000)
    expect(page.locator("#original")).to_have_count(0)
    expect(page.get_by_label("Amount")).to_have_value("12")

    page.context.set_offline(True)
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_be_visible()
    page.context.set_offline(False)
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_theme_follows_the_system_setting(open_page):
    page = open_page(PHONE, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 23, 29)")
    page.emulate_media(color_scheme="light")
    expect(page.locator("body")).to_have_css("background-color", "rgb(240, 243, 246)")
