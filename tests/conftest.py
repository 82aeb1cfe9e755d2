from hypothesis import HealthCheck, settings

# Seeded and quick. No deadline: a test's verdict must not depend on how busy the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
