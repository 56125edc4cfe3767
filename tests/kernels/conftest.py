from tests.acceptance.conftest import project  # noqa: F401
