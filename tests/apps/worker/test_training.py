import json

import pytest

from lab.apps.worker.evaluation import EvaluationJobs
from lab.apps.worker.showcase import Showcase
from lab.apps.worker.training import Training
from lab.evaluation.contamination import classify_exposure
from lab.evaluation.suites import EvaluationSettings, make_held_out_suite
from lab.formats.actor import read_actor
from lab.formats.demo import write_demo
from lab.formats.model_files import read_model_bytes
from lab.games.catalogue import GAMES
from lab.games.skyline.playthrough import POSE_FIELDS
from lab.learners.catalogue import METHODS
from lab.training.checkpoints import read_record, save_run
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

SMALL_SETTINGS = {
    **{"decisions": 2048, "environments": 8, "horizon": 32, "minibatch": 128},
    **{"levels": 4, "validation_levels": 2},
}


def make_plan(overrides, demos=(), levels=()):
    return {"overrides": overrides, "demos": [*demos], "levels": [*levels]}


def start_training(**overrides):
    training = Training()
    training.prepare_run(make_plan(SMALL_SETTINGS | overrides))
    training.start_run()
    return training


def run_until_done(step):
    updates = [step()]
    while not updates[-1]["done"]:
        updates.append(step())
    return updates


def execute_next_request(training):
    """Execute the next request in place of the evaluation worker."""
    return training.record_result(
        json.dumps(execute_request(training.get_next_request()["request"]))
    )


def get_curve(update, metric):
    rows = map(json.loads, update["rows"].splitlines())
    return [(row["decisions"], row[metric]) for row in rows if metric in row]


@pytest.mark.parametrize(
    ("overrides", "block_size"), [({"recipe": "classic"}, 64), ({"hidden": 129}, 64), ({}, 128)]
)
def test_pace_does_not_change_actor_or_exceed_one_block_per_frame(overrides, block_size):
    observed_training, turbo_training, mixed_training = (
        start_training(block=4096, **overrides) for _ in range(3)
    )
    sample_counts = [
        update["samples"] for update in run_until_done(observed_training.advance_frame)
    ]
    run_until_done(turbo_training.advance_turbo)
    for _ in range(11):
        mixed_training.advance_frame()
    mixed_training.advance_turbo()
    run_until_done(mixed_training.advance_frame)
    assert max(sample_counts) == block_size
    assert (
        observed_training.export_file("actor")
        == turbo_training.export_file("actor")
        == mixed_training.export_file("actor")
    )
    assert observed_training.export_file("actor") != start_training(**overrides).export_file(
        "actor"
    )


@pytest.mark.parametrize("shards", [1, 2])
def test_stored_run_resumes_to_same_actor(shards):
    training, resumed_training = start_training(shards=shards), Training()
    for _ in range(35):
        training.advance_frame()
    resumed_training.open_run(training.export_file("checkpoint"), "The run")
    run_until_done(training.advance_turbo)
    assert run_until_done(resumed_training.advance_turbo)[-1]["decisions"] == 2048
    assert training.export_file("actor") == resumed_training.export_file("actor")


@pytest.mark.parametrize(
    ("hidden", "stored_size", "expected_size"),
    [(48, 64, 64), (48, 512, 512), (48, 0, 512), (48, 1024, 512), (129, 512, 64)],
)
def test_opened_run_keeps_block_size_within_limit(hidden, stored_size, expected_size):
    settings = resolve_run_settings(SMALL_SETTINGS | {"hidden": hidden, "block": stored_size})
    training = Training()
    warning = training.open_run(save_run(Trainer(settings)), "The run")["warning"]
    assert read_record(training.export_file("checkpoint")).settings["block"] == expected_size
    assert bool(warning) == (stored_size != expected_size)


def test_metrics_rows_are_sent_once_per_page():
    training = start_training()
    first_rows = "".join(training.advance_frame()["rows"] for _ in range(50))
    resumed_training = Training()
    opened_run = resumed_training.open_run(training.export_file("checkpoint"), "The run")
    remaining_rows = "".join(
        update["rows"] for update in run_until_done(resumed_training.advance_turbo)
    )
    assert first_rows
    assert opened_run["update"]["rows"] == first_rows
    assert opened_run["warning"] is None
    assert [json.loads(row)["iteration"] for row in (first_rows + remaining_rows).splitlines()] == [
        *range(1, 9)
    ]
    assert resumed_training.fork_run() != opened_run["id"]


def test_only_turbo_prefetches_levels():
    training = start_training(levels=30, decisions=100_000, evaluate_every=1000)
    assert not training.advance_frame()["has_request"]
    training = start_training(levels=3000, decisions=100_000, evaluate_every=1000, shards=1)
    assert training.advance_turbo()["has_request"]
    assert training.get_next_request()["request"]["kind"] == "levels"


def test_stop_survives_reload_until_resumed():
    training = start_training(game="flappy")
    decision_count = training.advance_frame()["decisions"]
    training.stop_run()
    reloaded_training = Training()
    assert (
        reloaded_training.open_run(training.export_file("checkpoint"), "It")["update"]["stage"]
        == "stopped"
    )
    assert reloaded_training.advance_turbo()["decisions"] == decision_count

    progress = execute_next_request(reloaded_training)
    clear_count, _, episode_count = json.loads(progress["run_results"]["reports"]["final"])[
        "verdict"
    ].split()[:3]
    assert get_curve(progress["update"], "held-out") == [
        (decision_count, int(clear_count) / int(episode_count))
    ]
    assert not progress["update"]["has_request"]
    assert get_curve(reloaded_training.resume_run()["update"], "held-out") == []
    assert reloaded_training.advance_frame()["decisions"] > decision_count


def test_held_out_chart_is_relabelled_for_seen_levels():
    def get_held_out_chart(progress):
        return next(
            chart for chart in progress["run_results"]["charts"] if chart["metric"] == "held-out"
        )

    training = Training()
    training.prepare_run(make_plan(SMALL_SETTINGS))
    chart = get_held_out_chart(training.start_run())
    assert chart["title"] == "Held-out levels cleared"
    assert (
        "5 levels (rooftops, difficulty 0.5), unseen, at sticky 0 and 0.25" in chart["description"]
    )

    level = make_held_out_suite(GAMES["skyline"], EvaluationSettings()).levels[0]
    custom_levels = [{"name": "Mine", "text": level.text}]
    assert (
        training.prepare_run(
            make_plan(SMALL_SETTINGS | {"evaluate_every": 1}, levels=custom_levels)
        )["pinned"]
        == "Mine"
    )
    chart_before = get_held_out_chart(training.start_run())
    run_until_done(training.advance_turbo)
    chart_after = get_held_out_chart(execute_next_request(training))
    assert "eld" not in chart_before["title"] + chart_after["title"]
    assert "some seen in training" in chart_after["description"]


def test_custom_levels_do_not_pin_single_environment():
    training, custom_levels = Training(), [{"name": "Mine", "text": "S....G\n######"}]
    assert (
        training.prepare_run(make_plan(SMALL_SETTINGS | {"environments": 1}, levels=custom_levels))[
            "levels"
        ]
        == []
    )
    assert not read_record(training.start_run() and training.export_file("checkpoint")).settings[
        "pin"
    ]


def test_training_waits_for_clone_report(solved_demos):
    training = Training()
    assert training.list_missing_demos(["a"]) == ["a"]
    training.add_demo("a", write_demo(solved_demos[0]))
    assert training.list_missing_demos(["a"]) == []
    training.prepare_run(make_plan(SMALL_SETTINGS | {"clone_updates": 0}, demos=["a"]))
    training.start_run()
    assert run_until_done(training.advance_turbo)[-1]["decisions"] == 0
    assert training.get_next_request()["request"]["kind"] == "clone"


def test_pinned_level_episodes_are_sent_once():
    training = start_training(pinned="district-02", decisions=4096, patience=10)
    episodes = []
    while not (update := training.advance_frame())["done"]:
        if update["decisions"] > 2048:
            training.pin_level("training-3")
        episodes += filter(None, [training.get_new_episode()])
    episode_lengths = [(episode["number"], len(episode["actions"])) for episode in episodes]
    assert episode_lengths == sorted(set(episode_lengths))
    level_names = [episode["level"]["name"] for episode in episodes]
    assert (level_names[0], level_names[-1]) == ("district-02", "training-d0.75-3")
    assert {"whole", "under way"} <= {episode["kind"] for episode in episodes}
    trajectory = EvaluationJobs().replay_episode(episodes[0])["trajectory"]
    assert len(trajectory["values"]) > len(POSE_FIELDS) * len(episodes[0]["actions"])


def test_first_clear_precedes_newer_episodes():
    training = start_training(decisions=4096, patience=5)
    run_until_done(training.advance_turbo)
    recorder = training._run.recorder
    recorder.first_clear = recorder.last_episode._replace(id=1, cleared=True)
    assert [training.get_new_episode()["kind"] for _ in range(2)] == ["first clear", "whole"]


def test_run_from_parent_logs_fresh_critic():
    parent = start_training(seed=5).export_file("actor")
    training = Training()
    training.prepare_run(make_plan(SMALL_SETTINGS), parent)
    assert "new critic" in training.start_run()["update"]["events"][0]["text"]
    max_weights = (
        read_actor(actor).layers[0][0].max() for actor in (parent, training.export_file("actor"))
    )
    assert next(max_weights) == pytest.approx(next(max_weights))


@pytest.mark.parametrize(
    ("overrides", "parent", "demos", "setting", "message"),
    [
        ({"seed": "x"}, None, [], "seed", "seed must be"),
        ({"pinned": "held-out-0"}, None, [], "pinned", "must be a training level"),
        ({"game": "flappy", "recipe": "robust"}, None, [], "recipe", "flappy"),
        ({"decisions": "0"}, None, [], "decisions", "nothing to do"),
        ({}, "heuristic", [], None, "cannot start from"),
        ({"game": "skyline"}, "flappy", [], None, "for flappy"),
        ({"game": "flappy"}, None, ["a"], None, "for skyline"),
    ],
)
def test_invalid_plan_is_rejected_and_has_form(
    solved_demos, overrides, parent, demos, setting, message
):
    training, model = Training(), parent and read_model_bytes(parent)
    training.add_demo("a", write_demo(solved_demos[0]))
    failure = training.prepare_run(make_plan(overrides, demos), model)
    assert message in failure["error_message"]
    assert failure["setting"] == setting
    assert training.get_form(overrides, model)["game"] == overrides.get("game", "skyline")


@pytest.mark.parametrize("game", [*GAMES])
def test_listed_choices_are_valid(game):
    def list_choices(name, choice):
        fields = Training().get_form(choice)["fields"]
        (choices,) = (field["choices"] for field in fields if field["name"] == name)
        return [choice | {name: value} for value in choices]

    learners = list_choices("learner", {"game": game, "environments": "17"})
    recipes = [choice for learner in learners for choice in list_choices("recipe", learner)]
    assert len(learners) >= len(METHODS) - 1
    for choice in recipes + list_choices("order", learners[0]):
        assert "error_message" not in Training().prepare_run(make_plan(choice)), choice


@pytest.mark.parametrize(
    ("overrides", "extra"), [({}, set()), ({"recipe": "champion"}, {"champion"})]
)
def test_menu_lists_browser_presets_and_selected_preset(overrides, extra):
    fields = {field["name"]: field for field in Training().get_form(overrides)["fields"]}
    assert set(fields["recipe"]["choices"]) == {"fast", "classic", "evolve"} | extra
    assert fields["recipe"]["default"] == overrides.get("recipe", "fast")


def test_headless_run_executes_its_evaluations():
    training = start_training(game="flappy", decisions=256)
    assert run_until_done(training.advance_headless)[-1]["fraction_done"] == 1
    assert "final" in read_record(training.export_file("checkpoint")).history.reports


def test_gallery_lists_partly_cleared_levels_without_affecting_training():
    observed_training, unobserved_training = Training(), Training()
    for training in (observed_training, unobserved_training):
        overrides = SMALL_SETTINGS | {
            "order": "evolve",
            "decisions": 4096,
            "lives": 1,
            "sticky": 0.5,
        }
        training.prepare_run(make_plan(overrides | {"patience": 20}), read_model_bytes("robust"))
        assert training.start_run()["evolves"]
    run_until_done(unobserved_training.advance_turbo)
    while not observed_training.advance_turbo()["done"]:
        levels = observed_training.get_gallery()["levels"]
    assert observed_training.export_file("actor") == unobserved_training.export_file("actor")
    assert levels
    for level in levels:
        assert 0 < level["clears"] < level["episodes"]
        assert level["ancestor"].startswith(("district-", "training-"))


def test_form_defaults_match_resolved_settings():
    choice = {"learner": "dqn", "recipe": "rainbow"}
    parent = start_training(game="flappy", hidden="7").export_file("actor")
    form = Training().get_form(choice | {"seed": "oops"}, parent)
    defaults = {field["name"]: field["default"] for field in form["fields"]}
    assert (form["game"], defaults["hidden"], defaults["double"]) == ("flappy", "7", True)
    assert "style" not in defaults
    training = Training()
    training.prepare_run(make_plan(choice), parent)
    training.start_run()
    assert defaults.items() <= read_record(training.export_file("checkpoint")).settings.items()


def test_showcase_level_is_unseen_by_champion():
    champion = read_model_bytes("champion")
    scene = Showcase().play_episode(champion, 123_456_789)["scene"]
    assert scene["name"].startswith("held-out")
    level = GAMES["skyline"].generate("held-out", 123_456_789, 0.5, "mixed")
    assert (scene["id"], classify_exposure(read_actor(champion), level)) == (level.digest, "unseen")


def test_custom_level_with_duplicate_name_can_be_pinned():
    game, texts = GAMES["skyline"], ["S..G\n####", "S....G\n######"]
    custom_levels = [{"name": "district-02", "text": text} for text in texts]
    scene_ids = [game.scene(game.parse_level(text, "it"))["id"] for text in texts]
    first_preview = Training().prepare_run(make_plan(SMALL_SETTINGS, levels=custom_levels))
    second_preview = Training().prepare_run(
        make_plan(SMALL_SETTINGS | {"pinned": "district-02 (3)"}, levels=custom_levels)
    )
    assert [
        preview["episode"]["scene"]["id"] for preview in (first_preview, second_preview)
    ] == scene_ids


def test_level_of_different_game_is_rejected():
    custom_levels = [{"name": "Mine", "text": "S..G\n####"}]
    failure = Training().prepare_run(make_plan({"game": "flappy"}, levels=custom_levels))
    assert failure["error_message"] == "Mine is a Skyline level; expected a Flappy course."
