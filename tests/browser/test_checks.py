from playwright.sync_api import expect

from tests.browser.steps import press

FAULTY = """() => {
    const main = document.querySelector("main")
    main.insertAdjacentHTML("beforeend", `
        <p style="width: 2000px"><a href="/audit/">A</a> <a href="/admin/">B</a> <a href="/nowhere/at/all/">C</a></p>
        <div class="scroll"><p style="width: 2000px">Wide</p></div>
        <details class="menu" open><summary>D</summary><div class="card" style="translate: 2000px">E</div></details>`)
    main.querySelector(".filters").style.maxWidth = "300px"
    checkPage()
    return new Promise((resolve) => setTimeout(() => { setTimeout(resolve); interpolate() }))
}"""
CORNERED_MENU = """() => document.querySelector("main").insertAdjacentHTML("beforeend", `
    <div class="scroll" style="position: fixed; right: 0; bottom: 0">
    <details class="menu"><summary>Withdraw</summary><div class="card padded"><button>Sure</button></div></details>
    </div>`)"""


def test_each_check_can_fail(visit, checks):
    visit("viewer", "/alerts/").evaluate(FAULTY)
    checks.check_links()
    assert {fault for _, fault in checks.take_faults()} == {
        "interpolate is not defined",
        "The page scrolls sideways at 1280 px",
        '"Wide" scrolls sideways at 1280 px',
        "The filters take two lines at 1280 px",
        "A menu leaves the window",
        *(f"viewer cannot open {link}" for link in ("/audit/", "/admin/", "/nowhere/at/all/")),
    }


def test_on_a_phone_the_main_menu_folds_away_and_others_stay_in_the_window(visit):
    page = visit("viewer", "/alerts/", viewport={"width": 360, "height": 740})
    page.evaluate(CORNERED_MENU)
    page.get_by_text("Withdraw").click()
    expect(page.get_by_role("button", name="Sure")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="Dead letters")).to_be_hidden()
    press(page, "Menu")
    press(page, "Dead letters")
    expect(page.locator("h1")).to_have_text("Dead letters")
