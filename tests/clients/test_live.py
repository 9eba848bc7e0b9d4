"""Live updates, which must disturb nobody, and a TLS proxy before the server."""

import signal
import socket
import subprocess
import time

import pytest
from conftest import press, shows, start
from playwright.sync_api import expect


def refreshed(page):
    """Waits until a whole update has begun and been shown."""
    for _ in range(2):
        with page.expect_response(lambda response: response.request.resource_type == "fetch"):
            pass


def test_a_list_holds_still_under_the_pointer(site, page):
    first = site.run("assess", "app")["id"]
    page.goto(site.url + "/assessments")
    rows = page.locator(".assessments li")
    rows.hover()
    site.run("assess", "app")
    expect(page.locator("#held")).to_be_visible()
    expect(rows).to_have_count(1)
    expect(rows).to_have_id(f"assessment-{first}")
    press(page, "Update it")
    expect(rows).to_have_count(2)


def test_focus_ticks_selection_and_scroll_outlast_an_update(site, page):
    page.goto(site.review(20))
    page.get_by_label("Select c1.9").check()
    decide = page.locator("[id='decide-c1.10']")
    decide.focus()
    page.evaluate("getSelection().selectAllChildren(document.querySelector('[id=\"c1.10\"] p'))")
    decide.hover()
    state = "[getSelection().toString(), document.activeElement.id]"
    before = [page.evaluate(state), decide.bounding_box()]

    site.run(
        "risk", "accept", "latest", "c1.1", "--reason", "why " * 60, "--expires=1d", "--control=c"
    )
    expect(page.locator("[id='c1.1']")).to_contain_text("accepted by")
    after = [page.evaluate(state), decide.bounding_box()]
    assert after[0] == before[0] and after[1] == pytest.approx(before[1], abs=1)
    expect(page.get_by_label("Select c1.9")).to_be_checked()


def test_a_press_is_not_lost_to_an_update(site, page):
    start(page, "slow")
    page.wait_for_selector("rect.RUNNING")
    page.get_by_role("link", name="Cancel…").hover()
    page.mouse.down()
    site.write("fail")
    site.reaches("BLOCKED")
    refreshed(page)
    page.mouse.up()
    expect(page.get_by_role("heading").first).to_have_text("Cancel this assessment of slow?")


def test_a_server_that_hangs_is_warned_of(site, page):
    site.server.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#offline")).to_be_visible()
    finally:
        site.server.send_signal(signal.SIGCONT)
    expect(page.locator("#offline")).to_be_hidden()


@pytest.fixture
def proxy(site):
    """The address of nginx, set up as the manual says."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out crt"
    )
    subprocess.run(certificate.split(), cwd=site.folder, check=True, capture_output=True)
    folders = "".join(
        f"{name}_temp_path {name};" for name in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    site.write(
        "nginx.conf",
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {folders} server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate crt; ssl_certificate_key key;
            location / {{
                proxy_pass {site.url};
                proxy_set_header Host $http_host;
                proxy_set_header X-Forwarded-Proto $scheme;
            }}
        }} }}""",
    )
    nginx = subprocess.Popen(
        ["/usr/sbin/nginx", "-e", "stderr", "-p", site.folder, "-c", "nginx.conf"]
    )
    while nginx.poll() is None and not (site.folder / "pid").exists():
        time.sleep(0.05)
    yield f"https://127.0.0.1:{port}"
    nginx.terminate()
    nginx.wait()


def test_behind_a_tls_proxy_the_cookie_is_secure_and_events_arrive(site, browser, proxy):
    page = browser.new_page(ignore_https_errors=True)
    # With no timer, only an event can bring an update.
    page.add_init_script("window.setInterval = () => {}")
    page.goto(site.sign_in.replace(site.url, proxy))
    [cookie] = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"]
    start(page, "slow")
    page.wait_for_selector("rect.RUNNING")
    site.write("fail")
    shows(page, "BLOCKED")
    assert page.url.startswith(proxy)
    page.close()
