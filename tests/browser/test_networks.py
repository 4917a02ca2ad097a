"""Browser tests of pixel observations, CNNs, recurrent networks and Gymnasium tasks."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.page_actions import expect_status

TINY_QUERY = "decisions=128&environments=4&horizon=16&levels=5&validation_levels=1&pace=turbo"


@pytest.fixture
def lab(shared_lab):
    return shared_lab


def test_slow_network_shows_estimate_and_plays_in_every_view(lab, page):
    """Pixel observations use a CNN, so one model covers pixels, convolutions and memory."""
    lab.open()
    expect(page.locator(".estimate")).to_have_count(0)
    lab.set_up_run(f"observation=pixels&memory=8&{TINY_QUERY}")
    expect(page.locator(".estimate")).to_contain_text(re.compile(r"about \d+ s in Turbo"))
    lab.click_button("Train")
    lab.click_button("Skip evaluation")
    lab.click_button("Open in Arena")
    racers = page.get_by_role("list", name="The race").get_by_role("listitem")
    expect(racers).to_have_count(2)
    model_ref = re.search(r"file-[\d-]+", page.url)[0]
    lab.click_button("Stop")

    lab.navigate(f"view=inspect&model={model_ref}")
    expect(page.locator(".view-inspect .inspection")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".view-inspect .inspection")).to_contain_text("8 recurrent")
    lab.navigate(f"view=editor&model={model_ref}")
    expect(page.get_by_role("region", name="The model")).to_contain_text(re.compile("Clears|Fail"))
    lab.navigate(f"view=play&model={model_ref}")
    expect(page.locator(".play-layout")).to_have_attribute("data-phase", "ready")
    expect(page.get_by_role("button", name="Change model")).to_be_enabled()
    page.get_by_role("switch").first.click()
    expect(page.locator("[data-counter=time]")).to_have_text(re.compile(r"[1-9]"))
    lab.evaluate(model_ref, wide=0, episodes=1, sticky=0)
    expect(page.locator(".view-evaluate .report")).to_contain_text("of 5 unseen episodes")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_gymnasium_is_fetched_on_demand_and_its_tasks_train(lab, page):
    was_fetched_script = (
        "performance.getEntriesByType('resource').some(({name}) => /gymnasium|code-/.test(name))"
    )
    lab.set_up_run(TINY_QUERY)
    assert not page.evaluate(was_fetched_script)
    page.get_by_label("Game", exact=True).select_option("CartPole")
    page.get_by_label("Decisions", exact=True).fill("1024")
    expect_status(page, "Ready to learn")
    lab.click_button("Train")
    expect_status(page, "Finished")
    assert page.evaluate(was_fetched_script)
    expect(page.locator(".view-train .report")).to_contain_text("Mean return")
    expect(page.locator(".view-train .labels")).to_contain_text("The last actor")
    expect(page.get_by_role("img", name="A level of CartPole")).to_be_visible()
    expect(lab.get_button("Open in Arena")).to_have_count(0)
    lab.click_button("Evaluate it")
    expect(page.locator(".view-evaluate h2").first).to_contain_text("CartPole")
    lab.click_button("Evaluate")
    expect(page.locator(".view-evaluate .report")).to_contain_text("Mean return")
