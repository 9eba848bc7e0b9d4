"""The workbench's actions: each hits what it names, and loses no text."""

import json
import re

from conftest import EXAMPLES, MARKUP, follow, press, says, shows, start
from playwright.sync_api import expect


def fill(page, until):
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_label("until").fill(until)
    page.get_by_label("compensating controls").fill("watched")


def card(page, finding):
    return page.locator(f"[id='{finding}']")


def test_a_risk_is_accepted_holds_in_the_next_run_and_is_withdrawn(site, page):
    start(page, "app", review=True)
    shows(page, "BLOCKED")
    expect(page.locator(".finding")).to_contain_text(MARKUP)
    expect(page.locator("mark")).to_have_text("actions/checkout@v4")
    follow(page, "Decide…")
    expect(page.get_by_role("main")).to_contain_text("for 7 days at most")
    fill(page, "8d")
    press(page, "Accept…")
    expect(page.locator("main [role=alert]")).to_contain_text("within the next 7 days")
    expect(page.get_by_label("Reason")).to_have_value(MARKUP)
    page.get_by_label("until").fill("1m")
    press(page, "Accept…")
    expect(page.locator("dl")).to_contain_text(re.compile(r"\d UTC, which is (1m|59s) from now"))
    follow(page, "Change it")
    page.get_by_label("until").fill("2d")
    press(page, "Accept…")
    press(page, "Accept the risk")
    says(page, "sealed as SATISFIED")

    start(page, "app")
    shows(page, "SATISFIED")
    expect(page.locator(".finding")).to_contain_text(re.compile("accepted by workbench:.*watched"))
    follow(page, "Waivers")
    follow(page, "Withdraw…")
    page.get_by_label("Reason").fill("exposed")
    press(page, "Withdraw the acceptance")
    says(page, "You withdrew")
    shows(page, "INDETERMINATE")
    follow(page, "1 open")
    follow(page, "History")
    expect(page.locator(".history")).to_contain_text("withdrawn by workbench:")


def test_a_decision_keeps_the_page_the_filter_and_the_place(site, page):
    page.goto(site.review(70) + "?undecided=true&cursor=50")
    for finding in ["c1.60", "c1.61"]:
        page.get_by_label(f"Select {finding}").check()
    press(page, "Decide the selected…")
    page.get_by_label("Reason").fill("pin them")
    press(page, "Deny…")
    press(page, "Deny the risk")
    says(page, "You denied c1.60, c1.61. The review has 68 findings left.")
    expect(page.get_by_label("Undecided")).to_be_checked()
    expect(page.get_by_label("Pages")).to_contain_text("51 to 68 of 68")
    expect(card(page, "c1.62")).to_be_in_viewport()


def test_after_back_no_text_is_in_the_form_of_another_finding(site, page):
    page.goto(site.review(3))
    card(page, "c1.1").get_by_role("link", name="Decide…").click()
    fill(page, "2d")
    press(page, "Accept…")
    press(page, "Accept the risk")
    says(page, "You accepted c1.1")
    page.go_back()
    expect(page.get_by_role("main")).to_contain_text("c1.1 does not wait for a decision")
    page.go_back()
    page.go_back()
    card(page, "c1.2").get_by_role("link", name="Decide…").click()
    expect(page.get_by_label("Reason")).to_have_value("")


def test_a_decision_that_came_second_keeps_its_text(site, page):
    page.goto(site.review(2) + "/decide?finding=c1.1")
    fill(page, "2d")
    press(page, "Accept…")
    site.run("risk", "deny", "latest", "c1.1", "--reason", "no")
    press(page, "Accept the risk")
    expect(page.locator("main [role=alert]")).to_contain_text("not waiting for a decision")
    expect(page.get_by_label("Reason")).to_have_value(MARKUP)


def test_a_stale_resume_form_gives_up_no_attempt_that_began_since(site, page):
    site.write("fail")
    start(page, "slow")
    follow(page, "Resume…")
    page.get_by_label("Give up a role").select_option("scan")
    page.get_by_label("Reason").fill("hopeless")
    press(page, "Resume")
    expect(page.locator("main [role=alert]")).to_contain_text("tick the box")
    page.get_by_label("A role that I give up").check()

    (site.folder / "fail").unlink()
    site.run("resume", "latest", "--no-run")
    press(page, "Resume")
    expect(page.locator("main [role=alert]")).to_contain_text("has moved on since you saw it")
    site.write("go")
    assert site.reaches("SEALED")["verdict"] == "SATISFIED"


def test_a_double_click_answers_one_request_and_another_is_turned_down(site, page):
    lease = site.run("lease", "create", str(EXAMPLES / "lease/triage.json"))["id"]

    def check(title):
        context = {"owner": "acme", "repo": "shop", "title": title}
        request = json.dumps({"service": "github", "action": "issue.create", "context": context})
        return site.run("lease", "check", lease, given=request)["code"]

    assert [check("other"), check(MARKUP)] == ["approval_required"] * 2
    follow(page, "Approvals")
    page.get_by_role("article").filter(has_text=MARKUP).get_by_role("link", name="Answer…").click()
    expect(page.get_by_role("article")).to_contain_text("it may never do issue.delete")
    box = page.get_by_role("button", name="Approve one use").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    says(page, "You allowed triage to do issue.create on github once")
    # The second click arrives on the next page. Even on a button, it must do nothing.
    page.get_by_role("link", name="Answer…").click()
    page.get_by_role("button", name="Approve one use").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_label("what the agent is told").fill("no")
    press(page, "Turn it down")
    says(page, "You turned down")
    assert [check(MARKUP), check(MARKUP)] == ["allowed", "approval_required"]
    assert check("other") == "approval_denied"
