"""The workbench, in headless Chromium."""

import json
import os
import shutil

import pytest
from conftest import EXAMPLES, MARKUP
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium")
        )


@pytest.fixture
def page(browser, site):
    """Signed in. No script may fail, no dialog open, and nothing load from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
    )
    page.on(
        "request", lambda request: request.url.startswith(site.url) or faults.append(request.url)
    )
    page.goto(site.sign_in)
    yield page
    page.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def start(page, repository, review=False):
    page.get_by_role("link", name="Start", exact=True).click()
    page.get_by_label("Repository").select_option(repository)
    page.get_by_label("Wait for a risk decision").set_checked(review)
    press(page, "Preflight")
    press(page, "Start")


def shows(page, word):
    expect(page.locator(".verdict strong").last).to_have_text(word)


def test_an_assessment_is_watched_live_and_resumed(site, page):
    start(page, "slow")
    page.wait_for_selector("rect.RUNNING")
    page.evaluate("window.neverReloaded = true")
    site.write("fail")
    shows(page, "BLOCKED")
    assert page.evaluate("window.neverReloaded")
    site.write("go")
    page.get_by_text("Resume…").click()
    page.locator("#resume").get_by_label("Reason").fill(MARKUP)
    press(page, "Resume")
    shows(page, "SATISFIED")
    expect(page.locator("rect")).to_have_class(["FAILED", "COMPLETED"])
    with page.expect_download() as download:
        page.get_by_role("link", name="bundle").click()
    assert site.run("verify", str(download.value.path()))["verdict"] == "SATISFIED"

    page.get_by_role("link", name="Journal").click()
    expect(page.get_by_role("table")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Verify the journal").click()
    expect(page.locator("main [role=status]")).to_contain_text("VALID Replay found")
    page.get_by_role("row").filter(has_text="attempt_failed").get_by_role("link").click()
    shows(page, "BLOCKED")


def test_an_assessment_is_canceled_by_keyboard(page):
    start(page, "slow")
    page.wait_for_selector("rect.RUNNING")
    page.get_by_text("Cancel…").focus()
    for key in ["Enter", "Tab", "Enter"]:
        page.keyboard.press(key)
    shows(page, "CANCELED")


def test_a_risk_is_decided_and_two_runs_are_compared(site, page):
    start(page, "app", review=True)
    shows(page, "BLOCKED")
    expect(page.locator(".finding")).to_contain_text(MARKUP)
    expect(page.locator("mark")).to_have_text("actions/checkout@v4")
    page.get_by_text("Decide…").click()
    page.locator(".finding").get_by_label("Reason").fill(MARKUP)
    page.get_by_label("until").fill("2d")
    page.get_by_label("compensating controls").fill("watched")
    press(page, "Accept the risk")
    shows(page, "SATISFIED")

    site.write("app/package.json", '{"scripts": {"install": "./get.sh"}}')
    start(page, "app")
    shows(page, "FAILED")
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".figures strong")).to_have_text(["1", "0", "0", "1"])


def test_many_findings_are_paged_and_filtered_at_phone_width(site, page):
    results = [
        {"ruleId": f"rule-{n}", "level": "error", "message": {"text": f"found {n}."}}
        for n in range(10_000)
    ]
    run = {"tool": {"driver": {"name": "scan"}}, "results": results}
    site.write("scan.sarif", json.dumps({"version": "2.1.0", "runs": [run]}))
    path = "/assessments/" + site.run("assess", "app", "--report", "sarif=scan.sarif")["id"]
    page.set_viewport_size({"width": 360, "height": 700})
    for other in ["/", "/start", f"{path}/journal", f"{path}/compare", path]:
        page.goto(site.url + other)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, other
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_label("Pages")).to_contain_text("51 to 100 of 10001")
    page.get_by_label("Search").fill("found 9876.")
    press(page, "Filter")
    expect(page.locator(".finding")).to_have_count(1)


def test_an_agents_request_is_approved_for_one_use(site, page):
    lease = site.run("lease", "create", str(EXAMPLES / "lease/triage.json"))["id"]
    context = {"owner": "acme", "repo": "shop", "title": MARKUP}
    request = json.dumps({"service": "github", "action": "issue.create", "context": context})

    def check():
        return site.run("lease", "check", lease, given=request)["decision"]

    assert check() == "require_approval"
    page.get_by_role("link", name="Approvals").click()
    expect(page.get_by_role("article")).to_contain_text(MARKUP)
    press(page, "Approve one use")
    expect(page.get_by_role("main")).to_contain_text("No request waits")
    assert [check(), check()] == ["allow", "require_approval"]


def test_a_token_signs_in_with_only_its_rights(site, page):
    press(page, "Sign out")
    page.get_by_label("Token").fill(
        site.run("token", "create", "reader", "--allow", "read")["token"]
    )
    press(page, "Sign in")
    expect(page.get_by_role("heading")).to_have_text("Assessments")
    expect(page.get_by_role("link", name="Start")).to_have_count(0)
    site.run("token", "revoke", "reader")
    expect(page.get_by_role("heading")).to_have_text("Sign in")
