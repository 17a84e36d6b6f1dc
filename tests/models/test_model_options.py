"""The part of tests/cli/test_options.py that needs the models' engines."""

import pytest

from tests.support.options.project import new_project
from tests.support.options.table import check_crossing, crossings


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with new_project(tmp_path_factory.mktemp("options")) as project:
        yield project


@pytest.mark.parametrize(("use", "form"), crossings(with_engines=True))
def test_each_option_takes_effect_or_is_refused_by_name(project, use, form):
    check_crossing(project, use, form)


def test_a_pattern_chooses_every_model_that_it_matches(project):
    done = project.orch("run -k '*.onnx' --dry-run --format json")
    assert done.column("kernel") == {"network", "twin_network"}
