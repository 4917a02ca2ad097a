import json

import pytest

from lab.apps.worker.evaluation import EvaluationJobs
from lab.errors import LabError
from lab.formats.model import write_model
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer

QUICK_EVAL = {"wide": "2", "episodes": "1", "sampled": "true"}


@pytest.fixture(scope="module")
def run():
    return Trainer(resolve_run_settings({"environments": 2}))


def run_jobs(evaluation, *jobs):
    """Advance `jobs` in round-robin order, and return their results."""
    results = dict.fromkeys(jobs)
    while pending_jobs := [job_id for job_id in jobs if results[job_id] is None]:
        for job_id in pending_jobs:
            results[job_id] = evaluation.advance_job(job_id)["result"]
    return list(results.values())


def make_episode(report, text, sticky=0, number=0):
    level = {"name": "mine", "text": text}
    source = {"hash": report["model"]["hash"], "settings": report["settings"]}
    return source | {"level": level, "sticky": sticky, "number": number}


def test_concurrent_jobs_match_sequential_results(run):
    service, model_bytes = EvaluationJobs(), run.serialise_actor()
    run.request_evaluations("held-out")
    jobs = service.check(run.pending[0]), service.evaluate(model_bytes, "It", QUICK_EVAL, [])
    periodic_result, report = run_jobs(service, *jobs)
    assert json.loads(periodic_result) == execute_request(run.pending[0])
    assert run_jobs(service, service.repeat(model_bytes, "It", report.encode(), "Its report")) == [
        report
    ]


@pytest.mark.parametrize(
    ("game", "kind"),
    [("skyline", "held-out"), ("flappy", "final"), ("gym:CartPole-v1", "final")],
)
def test_merged_parts_equal_unsplit_result(game, kind):
    run, service = Trainer(resolve_run_settings({"game": game})), EvaluationJobs()
    run.request_evaluations(kind)
    request = run.pending[0]
    parts = run_jobs(service, *(service.check_part(request, index, 2) for index in range(2)))
    merged, expected = run_jobs(
        service, service.merge_parts(request, parts), service.check(request)
    )
    assert merged == expected


def test_custom_level_replay_matches_report(run):
    service, model_bytes = EvaluationJobs(), run.serialise_actor()
    level_text = "\r\n".join(["." * 16] * 10 + ["....S.G" + "." * 9, "#" * 16])
    job_id = service.evaluate(
        model_bytes, "It", QUICK_EVAL, [{"name": "=mine", "text": level_text}]
    )
    (report_json,) = run_jobs(service, job_id)
    report_data = json.loads(report_json)
    assert {row["level"] for row in report_data["rows"]} == {"=mine"}
    assert ",'=mine," in service.export_report(report_json, "csv")
    playback = service.replay_report_episode(model_bytes, make_episode(report_data, level_text))
    assert (
        playback["ending"]["progress"]
        == playback["trajectory"]["values"][-1]
        == report_data["rows"][0]["clears"]
        == 1
    )


def test_cancelled_job_cannot_advance(run):
    service = EvaluationJobs()
    job_id = service.evaluate(run.serialise_actor(), "It", QUICK_EVAL, [])
    service.cancel_job(job_id)
    with pytest.raises(LabError, match="has ended"):
        service.advance_job(job_id)


def test_invalid_model_error_names_file():
    with pytest.raises(LabError, match=r"notes\.txt"):
        EvaluationJobs().evaluate(b"hello", "notes.txt", {}, [])


@pytest.mark.parametrize("blindfold", ["none", "other-level"])
def test_report_episodes_replay_to_reported_ending(random_actor, blindfold):
    service, model_bytes = EvaluationJobs(), write_model(random_actor())
    level_text = "\n".join(
        ["." * 24] * 10 + ["..S.....^^...........G..", "#####...################"]
    )
    settings = {"sampled": "true", "seed": "5", "blindfold": blindfold}
    job_id = service.evaluate(model_bytes, "It", settings, [{"name": "mine", "text": level_text}])
    report = json.loads(run_jobs(service, job_id)[0])
    assert len({json.dumps(failure["deaths"]) for failure in report["mishaps"]}) > 1
    for failure in report["mishaps"]:
        episode = make_episode(report, level_text, failure["sticky"], failure["episode"])
        assert (
            service.replay_report_episode(model_bytes, episode)["ending"].items() <= failure.items()
        )
    with pytest.raises(LabError, match="no longer loaded"):
        service.replay_report_episode(write_model(random_actor(seed=1)), episode)


def test_repeated_report_returns_settings_and_levels(run):
    service, level = EvaluationJobs(), {"name": "mine", "text": "S.G\n###\n"}
    overrides = {"seed": "7", "sampled": "true"}
    (report,) = run_jobs(service, service.evaluate(run.serialise_actor(), "It", overrides, [level]))
    comparison = service.compare_reports(report.encode(), report)
    assert comparison == {"overrides": overrides, "levels": [level], "matches": True}
    altered_report = json.loads(report)
    altered_report["rows"][-1]["clears"] += 1
    assert not service.compare_reports(json.dumps(altered_report).encode(), report)["matches"]


def test_form_omits_inapplicable_settings():
    skyline_fields, flappy_fields = (
        {field["name"] for field in EvaluationJobs().get_form_fields(game)}
        for game in ("skyline", "flappy")
    )
    assert skyline_fields - flappy_fields == {"style", "blindfold"}
