import pytest

from builder.publish import write_manifest
from lab.apps.server import create_app


@pytest.fixture
def make_app(tmp_path):
    """Return a factory of applications with a stub page that needs no build."""
    for directory in ("web/templates", "static/built"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "web/templates/index.html").write_text("page")
    write_manifest({}, tmp_path / "static/built")
    return lambda **options: create_app(tmp_path / "data", tmp_path, **options)
