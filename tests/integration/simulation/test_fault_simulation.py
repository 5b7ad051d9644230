import pytest

from tests.integration.simulation.scenario import simulate_farm


@pytest.mark.parametrize("seed", range(3))
def test_random_faults_violate_no_invariant(seed):
    result = simulate_farm(seed, days=30, zone_count=3, has_pump=seed == 2)
    assert result.violations == []
    assert result.run_count > 5
    assert sum(map(len, result.excess_refills.values())) >= 3


def test_working_hardware_raises_no_problem():
    result = simulate_farm(0, days=20, zone_count=3, has_faults=False)
    assert result.violations == []
    assert result.false_alarms == {}
    assert result.run_count > 5
