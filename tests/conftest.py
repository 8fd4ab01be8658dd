import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.failing_inputs.cases", "tests.properties.readings")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
# `pytest --hypothesis-profile=search` draws more examples, and other ones on each run.
settings.register_profile(
    "search", settings.get_profile("seeded"), derandomize=False, max_examples=250
)
settings.load_profile("seeded")
