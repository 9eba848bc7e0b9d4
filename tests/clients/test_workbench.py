"""The workbench's pages, in headless Chromium."""

import json

from conftest import MARKUP, follow, press, says, shows, start
from playwright.sync_api import expect


def test_the_first_page_says_how_each_repository_stands(site, page):
    rows = page.locator(".repositories li")
    expect(rows.locator(".badge")).to_have_text(["UNASSESSED", "UNASSESSED"])
    site.write("go")
    site.run("repo", "assess")
    site.run("assess", "app", "--baseline", "latest")
    expect(rows.locator(".badge")).to_have_text(["FAILED", "SATISFIED"])
    expect(rows.first).to_contain_text("1 open · 1 blocking · 1 new")
    expect(page.locator(".chart").get_by_role("img")).to_be_visible()
    site.write("slow.toml", "broken =")
    site.run("repo", "assess", "slow")
    expect(rows.last).to_contain_text("INDETERMINATE")
    expect(rows.last).to_contain_text("a start was refused")

    follow(page, "Assessments")
    page.get_by_label("Repository").select_option("app")
    page.get_by_label("Verdict").select_option("SATISFIED")
    press(page, "Filter")
    expect(page.locator(".assessments li")).to_have_count(1)
    expect(page.locator(".assessments li")).to_contain_text("with a baseline")


def test_an_assessment_is_watched_live_and_resumed(site, page):
    start(page, "slow")
    says(page, "You started")
    expect(page.locator("#timeline")).to_contain_text("1 record, last active at")
    page.evaluate("window.neverReloaded = true")
    site.write("fail")
    shows(page, "BLOCKED")
    expect(page.locator(".output")).to_be_visible()
    expect(page.locator(".output")).to_contain_text("broken")
    expect(page.locator("#verdict")).to_contain_text("waits for a person")
    assert page.evaluate("window.neverReloaded")
    site.write("go")
    follow(page, "Resume…")
    page.get_by_label("Reason").fill(MARKUP)
    press(page, "Resume")
    says(page, "You resumed slow.")
    shows(page, "SATISFIED")
    expect(page.locator("rect")).to_have_class(["FAILED", "COMPLETED"])
    with page.expect_download() as download:
        follow(page, "bundle")
    assert site.run("verify", str(download.value.path()))["verdict"] == "SATISFIED"

    follow(page, "Journal")
    expect(page.get_by_label("Entries")).to_contain_text(MARKUP)
    follow(page, "Verify the journal")
    expect(page.locator("main [role=status]")).to_contain_text("VALID Replay found")
    page.get_by_role("listitem").filter(has_text="attempt_failed").get_by_role("link").click()
    shows(page, "BLOCKED")
    expect(page.locator(".past")).to_contain_text("This is the past")
    expect(page.get_by_role("link", name="Resume…")).to_have_count(0)


def test_a_past_revision_has_the_findings_as_they_were(site, page):
    address = site.review(2)
    revision = site.run("status", "latest")["revision"]
    site.run("risk", "deny", "latest", "c1.1", "--reason", "no")
    page.goto(f"{address}?at={revision}")
    expect(page.locator(".finding")).to_have_count(2)
    expect(page.locator("#found")).not_to_contain_text("denied")
    follow(page, "Show the present")
    expect(page.locator("#found")).to_contain_text("denied by")


def test_a_canceled_run_and_a_search_with_no_match_do_not_read_as_clean(site, page):
    start(page, "slow")
    page.wait_for_selector("rect.RUNNING")
    page.get_by_role("link", name="Cancel…").press("Enter")
    page.get_by_label("Reason").press("Enter")
    shows(page, "CANCELED")
    says(page, "You canceled")
    expect(page.locator("#found")).to_contain_text("It is not known to be clean")

    page.goto(site.review(3))
    for text, count in [("  TOOL-2 ", 1), ("more.yml:5", 1), ("c1.3", 1), ("nothing such", 0)]:
        page.get_by_label("Search").fill(text)
        with page.expect_navigation():
            press(page, "Filter")
        expect(page.locator(".finding")).to_have_count(count)
    expect(page.locator("#found")).to_contain_text("No finding matches this filter. Show all 3")


def test_the_start_form_offers_targets_policies_and_baselines(site, page):
    earlier = site.run("assess", "app")["id"]
    page.goto(site.url + "/start?repository=app")
    page.get_by_label("Targets").fill("none")
    page.get_by_label("github-actions-supply-chain").check()
    page.get_by_label("Baseline").select_option("latest")
    press(page, "Preflight")
    expect(page.locator("main [role=alert]")).to_contain_text("the target none is not among")
    page.get_by_label("Targets").fill(".github\n")
    press(page, "Preflight")
    expect(page.get_by_role("main")).to_contain_text(f"The baseline is {earlier}")
    press(page, "Start")
    shows(page, "SATISFIED")
    tags = ["only .github", "some policies", "with a baseline"]
    expect(page.locator("#verdict .tag")).to_have_text(tags)


def test_a_comparison_has_the_older_first_and_one_repository(site, page):
    older = site.run("assess", "app")["id"]
    other = site.run("assess", "slow")["id"]
    site.write("app/package.json", '{"scripts": {"install": "./get.sh"}}')
    newer = site.run("assess", "app")["id"]
    for path in [f"{newer}/compare", f"{older}/compare?old={newer}"]:
        page.goto(f"{site.url}/assessments/{path}")
        expect(page.locator(".figures strong")).to_have_text(["1", "0", "0", "1"])
    page.get_by_label("Compared with").fill(other)
    press(page, "Compare")
    expect(page.locator("main [role=alert]")).to_contain_text("another repository")
    expect(page.locator(".figures")).to_have_count(0)


def test_many_findings_are_paged_and_filtered_at_phone_width(site, page):
    results = [
        {"ruleId": f"rule-{n}", "level": "error", "message": {"text": f"found {n}."}}
        for n in range(10_000)
    ]
    run = {"tool": {"driver": {"name": "scan"}}, "results": results}
    site.write("scan.sarif", json.dumps({"version": "2.1.0", "runs": [run]}))
    path = "/assessments/" + site.run("assess", "app", "--report", "sarif=scan.sarif")["id"]
    page.set_viewport_size({"width": 360, "height": 700})
    others = ["/", "/repositories/app", "/assessments", "/waivers", "/start?repository=app"]
    others += [f"{path}/{part}" for part in ["findings/c1.1", "compare", "journal"]]
    for other in others:
        page.goto(site.url + other)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, other
    entries = page.get_by_label("Entries")
    assert entries.evaluate("list => list.scrollWidth <= list.clientWidth")
    page.goto(site.url + path)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    follow(page, "Next")
    expect(page.get_by_label("Pages")).to_contain_text("51 to 100 of 10001")
    page.get_by_label("Search").fill("found 9876.")
    press(page, "Filter")
    expect(page.locator(".finding")).to_have_count(1)


def test_no_address_gives_raw_json_or_a_dead_end(site, page):
    review = site.review(1).removeprefix(site.url)
    lost = ["/nowhere", "/sign-out", "/assessments/none", "/repositories/none", "/?verdict=x"]
    lost += [f"{review}?at=999", f"/v1{review}/export?format=html", f"{review}/findings/c9.9"]
    for path in lost:
        assert page.goto(site.url + path).status >= 400, path
        follow(page, "To the repositories")
        expect(page.get_by_role("heading")).to_have_text("Repositories")


def test_a_sign_in_returns_to_the_page_and_has_only_the_rights_of_its_token(site, page):
    press(page, "Sign out")
    page.goto(site.url + "/assessments?state=SEALED")
    for token in ["wrong", site.run("token", "create", "reader", "--allow", "read")["token"]]:
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            press(page, "Sign in")
    expect(page).to_have_url(site.url + "/assessments?state=SEALED")
    expect(page.get_by_role("link", name="Start")).to_have_count(0)
    site.run("token", "revoke", "reader")
    expect(page.get_by_role("heading")).to_have_text("Sign in")
