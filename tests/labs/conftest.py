import os

import pytest

from tests.support.labs.user import User


@pytest.fixture(scope="session", autouse=True)
def _isolated():
    if not os.environ.get("ORCH_TEST_ISOLATED"):
        pytest.skip("needs a network of its own: make lab-test")


@pytest.fixture
def new_user(tmp_path):
    with User(tmp_path) as user:

        def of(lab):
            user.environment = lab.environment
            return user

        yield of
