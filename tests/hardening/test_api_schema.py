"""Schemathesis sends valid and invalid requests to every route."""

import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks
from starlette.testclient import TestClient

from lab.apps.server import create_app
from lab.library.item_formats import validate_any_file
from tests.library.samples import make_demo, make_run_files


def test_responses_match_schema_without_server_errors(tmp_path):
    app = create_app(tmp_path)
    files = (make_demo(), b"S.G\n###", *make_run_files()[1:])
    entries = {
        (entry := validate_any_file(file_bytes, "The file")).kind: entry for file_bytes in files
    }
    schema = schemathesis.openapi.from_dict(app.openapi())
    statuses = set()

    def fuzz_operation(client, operation):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @settings(max_examples=6, suppress_health_check=list(HealthCheck))
        @given(cases, st.booleans())
        def check_response(case, use_stored_item):
            if use_stored_item and "id" in (case.path_parameters or {}):
                item = app.state.library.add_item(entries[case.path.split("/")[2]])
                case.path_parameters["id"] = item["id"]
            body = case.body if isinstance(case.body, bytes) else ascii(case.body)
            response = client.request(
                case.method, case.formatted_path, params=case.query, content=body
            )
            statuses.add(response.status_code)
            response_checks = [checks.not_a_server_error, checks.response_schema_conformance]
            case.validate_response(response, checks=response_checks)

        check_response()

    with TestClient(app, base_url="http://localhost") as client:
        for operation in schema.get_all_operations():
            fuzz_operation(client, operation.ok())
    assert {200, 404, 422} <= statuses
