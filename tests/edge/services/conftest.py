import pytest

from tests.support.zones import ZoneReplay


@pytest.fixture
def start_gateway(request):
    """Return a factory of `ZoneReplay` objects, which are closed after the test."""

    def create_gateway(*arguments, **options):
        gateway = ZoneReplay(*arguments, **options)
        request.addfinalizer(gateway.close)
        return gateway

    return create_gateway
