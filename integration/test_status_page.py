"""The status page, in Chromium."""

import pytest

from harness.audit import ADMIN_TOKEN, WATCHED, Operator
from harness.chromium import Chromium
from harness.messages import query
from harness.principals import AGENT, principal
from harness.proxy import as_yaml

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.one_server
def test_an_operator_watches_cancels_and_pauses(db, serve, tmp_path):
    principals = principal(AGENT) | {"<b>bold</b>": {"secret": "unused-s3cret"}}
    config = as_yaml(upstream=db.url, principals=principals)
    proxy = serve(config=config, max_rows=2, quotas="{per: 30d, rows: 900}", **WATCHED)
    origin = f"http://127.0.0.1:{Operator(proxy).port}/"
    browser = Chromium(tmp_path / "chromium", db.cleanup)
    browser.command("Page.navigate", url=origin)

    browser.wait_for_text("Admin token")
    browser.enter("#token", AGENT.password)
    browser.click("Open")
    browser.wait_for_text("not the admin token")

    client = proxy.as_role(AGENT).wire()
    assert client.query("select generate_series(1, 3)").error.code == "row_limit"
    client.send(query(f'select pg_sleep(60) as "{MARKUP}"'))
    db.wait_until_sleeping(client.pid)
    browser.enter("#token", ADMIN_TOKEN)
    browser.click("Open")
    for text in (f'select pg_sleep(?) as "{MARKUP}"', "<b>bold</b>", "row_limit", "898 rows"):
        browser.wait_for_text(text)
    assert browser.evaluate("document.querySelectorAll('img, td b').length") == 0
    assert browser.evaluate("document.querySelector('#statement-bars').getBBox().height") > 0

    browser.click("Cancel")
    assert "an operator canceled" in client.read_until("Z").error.message
    browser.click("Pause everyone")
    browser.wait_for_text("Everyone is paused")
    assert client.query("select").error.code == "paused"
    browser.click("Resume everyone")
    browser.wait_for_text("Pause everyone")
    client.ok("select")

    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.prefer(scheme)
        backgrounds.add(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    urls = {each["request"]["url"] for each in browser.heard("Network.requestWillBeSent")}
    assert all(url.startswith(origin) and ADMIN_TOKEN not in url for url in urls)
    assert not browser.heard("Runtime.exceptionThrown")
    assert not [log for log in browser.heard("Log.entryAdded") if "security" in str(log).lower()]
    with pytest.raises(AssertionError, match="TrustedHTML"):
        browser.evaluate("document.body.innerHTML = '<i>'")
