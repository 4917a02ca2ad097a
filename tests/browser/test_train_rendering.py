"""Tests how often the Train view draws its canvas and its charts."""

from playwright.sync_api import expect

# The scene renderer resets its transform once per frame. With a constant clock, it is never idle.
COUNT_DRAWS_SCRIPT = """async () => {
  const canvas = document.querySelector(".view-train .episode-player canvas");
  const ctx = canvas.getContext("2d");
  let drawCount = 0;
  performance.now = () => 0;
  ctx.resetTransform = () => drawCount++;
  await frameControl.advance(60, 1000 / 60);
  delete performance.now;
  delete ctx.resetTransform;
  return drawCount;
}"""
# Lines and points have saturated colours, whereas the axes and the grid are grey.
HAS_LINE_SCRIPT = """figures => figures.map((figure) => {
  const canvas = figure.querySelector("canvas");
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some((_, i) => i % 4 === 3 && data[i] > 200
    && Math.max(...data.subarray(i - 3, i)) - Math.min(...data.subarray(i - 3, i)) > 70);
})"""


def count_draws_per_second(lab):
    lab.pause_frames()
    draw_count = lab.page.evaluate(COUNT_DRAWS_SCRIPT)
    lab.resume_frames()
    return draw_count


def test_turbo_halves_frame_rate_and_off_screen_charts_are_drawn(lab, page):
    page.goto("/?pace=turbo&levels=4&validation_levels=2&hidden=8&decisions=100000000")
    lab.click_button("Train")
    expect(page.get_by_role("heading", name="Learner diagnostics")).to_be_visible()
    assert count_draws_per_second(lab) == 30

    lab.click_button("Pause")
    lab.wait_for_state("paused")
    assert count_draws_per_second(lab) == 60
    figures = page.locator(".chart:not(.empty)")
    expect(figures.last).not_to_be_in_viewport()
    has_line = figures.evaluate_all(HAS_LINE_SCRIPT)
    assert len(has_line) >= 7
    assert all(has_line)
