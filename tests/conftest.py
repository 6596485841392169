import gc
import os
import uuid
from pathlib import Path

import pytest
from botocore.hooks import EventAliaser
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from pipectl.cli.main import main
from support.clock import FakeClock

pytest_plugins = ["support.moto", "support.proxy", "support.sandbox", "support.team", "support.processes"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# With moto loaded, the default thresholds spend a sixth of the tests' time on collecting garbage.
gc.set_threshold(50_000, 20)
# botocore works out the same aliases again for each session, which took a tenth of the tests' time.
EventAliaser._alias_event_name = staticmethod(EventAliaser(None)._alias_event_name)

# Nothing listens on the discard port, so a test that forgets the sandbox fails at once.
OFFLINE_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


@pytest.fixture(autouse=True)
def offline_aws(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))
    for name in list(os.environ):
        if name.startswith(("AWS_", "GITHUB_", "GITLAB_", "CI_")) or name in ("NO_COLOR", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    for name, value in OFFLINE_AWS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def pipectl(clock):
    """Runs the command line through its entry point. A traceback fails the test."""

    def run(*arguments, input=None):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(main, words, input=input, obj=clock, catch_exceptions=False)

    return run


@pytest.fixture(scope="session")
def conformance_data():
    folder = os.environ.get("PIPECTL_CONFORMANCE_DATA")
    if not folder:
        pytest.skip("PIPECTL_CONFORMANCE_DATA does not name a folder of outside data")
    return Path(folder)
