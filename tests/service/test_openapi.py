"""schemathesis sends every endpoint valid and invalid requests, on existing runs."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from cellsense_api.service.job_queue import JobQueue
from cellsense_api.service.supervisor_pool import SupervisorPool
from tests.serving import serve_in_thread

EXAMPLE_COUNT = int(os.environ.get("CELLSENSE_FUZZ_EXAMPLES", 4))


@pytest.fixture
def schema(data_directory, monkeypatch):
    """The processes behind the endpoints have their own tests, and none is started here."""
    monkeypatch.setattr(SupervisorPool, "_poll_run", lambda *_: False)
    monkeypatch.setattr(JobQueue, "_run_process", lambda *_: None)
    monkeypatch.setattr(
        "cellsense_hardware.acquisition.run_control.start_acquisition", lambda *_: None
    )
    with serve_in_thread(data_directory) as base_url:
        yield schemathesis.openapi.from_url(f"{base_url}/openapi.json")


def fuzz_operation(operation):
    strategies = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

    @settings(
        max_examples=EXAMPLE_COUNT, suppress_health_check=HealthCheck, phases=[Phase.generate]
    )
    @given(next(strategies) | next(strategies))
    def send_request(case):
        checks = [not_a_server_error, response_schema_conformance]
        for run_id in ("dish", "table") if "{run_id}" in case.path else [None]:
            if run_id:
                case.path_parameters["run_id"] = run_id
                case.query = {
                    name: value for name, value in (case.query or {}).items() if name != "position"
                }
            case.call_and_validate(checks=checks)

    send_request()


def test_no_request_causes_server_error_or_schema_violation(schema):
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 40
    for operation in operations:
        fuzz_operation(operation)
