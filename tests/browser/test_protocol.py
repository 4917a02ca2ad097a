"""The founding experiment's link and button. tests/experiments/test_protocol.py has its results."""

from playwright.sync_api import expect


def test_link_configures_experiment_and_button_starts_runs(lab, page):
    lab.open("view=train")
    page.get_by_role("link", name="The founding experiment").click()
    button = lab.get_button("Run the founding experiment")
    expect(button).to_be_enabled()
    assert page.request.get("/api/runs").json() == []
    button.click()
    expect(page.locator(".controls")).to_contain_text("6 seeds on")
