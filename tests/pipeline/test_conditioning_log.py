"""What conditioning says of its models."""

import logging

from groupscore.pipeline.condition.summary import report


def test_a_singular_covariance_is_not_blamed_on_components_that_the_model_lacks(caplog):
    model = {"model": "all", "flag": "", "components": 0, "contrasts": 0, "no_responses": 0, "aliased": []}
    with caplog.at_level(logging.INFO, "groupscore"):
        report([model | {"singular": True}], [])
    assert "singular (all)" in caplog.messages[-1] and "components" not in caplog.messages[-1]
