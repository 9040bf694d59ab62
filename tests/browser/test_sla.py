import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from partners.errors import ErrorCode
from payouts.base.calendar import DAY
from payouts.models import CountedAttempt
from payouts.sla import rollup
from project.devtools.harness import wait_for
from tests.browser.steps import press, shows
from tests.support.desk import TIMEOUT
from tests.support.sla import DOWN, PAID, many, report

MONDAY = datetime(2026, 6, 8, tzinfo=UTC)


@pytest.fixture
def june(desk):
    desk.uncheckable(name="<b>Main</b> & co", sla_target_percent=95)
    report(desk, many(9, MONDAY, PAID), many(3, MONDAY, DOWN), many(2, MONDAY, TIMEOUT), many(6, MONDAY + DAY, DOWN))


def click_on(page, selector, across=0.5):
    """Plotly takes clicks on a sheet that lies over the chart."""
    mark = page.locator(selector).first

    def point_at_it():
        """A chart that is being drawn again moves its marks, and forgets the pointer."""
        with suppress(PlaywrightError):
            mark.scroll_into_view_if_needed()
            if box := mark.bounding_box():
                page.mouse.move(0, 0)
                page.mouse.move(box["x"] + box["width"] * across, box["y"] + box["height"] / 2)
                page.wait_for_timeout(300)
                return page.locator(".chart.linked").count() == 1 and mark.bounding_box() == box
        return False

    wait_for(point_at_it)
    page.mouse.down()
    page.mouse.up()


def test_a_cell_and_a_bar_open_the_payouts_behind_them(june, visit):
    page = visit("manager", "/sla/?period=2026-06")
    expect(page.locator("#heat-map .ytick")).to_have_text("<b>Main</b> & co")
    click_on(page, "#heat-map .hm image", 0.75)
    shows(page, "2 attempts at <b>Main</b> & co · Timeout · June 2026")
    expect(page.locator("[data-row]")).to_have_count(2)

    page.go_back()
    page.locator("#scorecard").get_by_role("link", name="Main").click()
    page.emulate_media(media="print")
    expect(page.get_by_role("heading", name="<b>Main</b> & co")).to_be_visible()
    expect(page.get_by_text("June 2026 · UTC")).to_be_visible()
    page.emulate_media(media="screen")
    click_on(page, "#errors .barlayer .trace:first-child .point:nth-child(8) path")
    shows(page, "3 attempts at <b>Main</b> & co · Partner outage · Mon 8 Jun 2026")
    expect(page.locator("[data-row]", has_text="Partner outage 8 Jun 2026, 00:00")).to_have_count(3)


def test_the_filters_and_a_heat_map_of_every_code_fit_1280_pixels(desk, visit):
    desk.uncheckable(name="A partner with a rather long name")
    report(desk, many(len(ErrorCode), MONDAY, DOWN))
    for attempt, code in zip(CountedAttempt.objects.all(), ErrorCode, strict=True):
        CountedAttempt.objects.filter(id=attempt.id).update(code=code)
    rollup.start_rebuild()
    page = visit("manager", "/sla/?period=2026-06", viewport={"width": 1280, "height": 720})
    expect(page.locator("#heat-map .xtick")).to_have_count(len(ErrorCode))
    assert page.locator("#heat-map > .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    page.locator("#heat-map summary").click()
    expect(page.locator("#heat-map tbody .chip")).to_have_count(len(ErrorCode))
    page.evaluate("checkLayout()")


def test_a_report_is_frozen_and_prints_without_the_desk_around_it(june, visit):
    page = visit("manager", "/sla/partners/main/report/?period=2026-06")
    press(page, "Freeze this report")
    expect(page).to_have_url(re.compile(r"/sla/reports/\d+/"))
    expect(page.locator(".chart .main-svg:first-child")).to_have_count(4)
    page.emulate_media(media="print")
    expect(page.get_by_role("heading", name="<b>Main</b> & co, June 2026")).to_be_visible()
    expect(page.locator("nav:visible, button:visible, summary:visible")).to_have_count(0)
    assert page.locator(".chart").first.bounding_box()["width"] <= 703  # A4, less its margins
