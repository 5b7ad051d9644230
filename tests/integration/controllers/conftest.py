import pytest

from tests.integration.controllers.sprinkler import Sprinkler
from tests.support.http_server import serve_http


@pytest.fixture
def sprinkler():
    mock = Sprinkler()
    with serve_http(mock.handle_request) as server:
        mock.url = server.url
        yield mock
