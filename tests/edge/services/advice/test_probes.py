import pytest

from tests.support.zones import HOUR, ORCHARD, get_decision

TWO_DEPTHS = ORCHARD.replace("20 }]", '10 }, { station = "deep", depth_cm = 20 }]')
WITH_INDEX = ORCHARD + "index_field_capacity = 70\nindex_refill_point = 40\n"


def test_probes_are_weighted_by_their_nearest_layer(start_gateway):
    gateway = start_gateway(TWO_DEPTHS)
    gateway.send_reading(0.22, "north")
    assert gateway.send_reading(0.30, "deep")["depletion_mm"] == 150 * 0.10 + 250 * 0.02


def test_zone_continues_with_a_flag_when_one_probe_fails(start_gateway):
    gateway = start_gateway(TWO_DEPTHS)
    gateway.statuses["north"] = "stuck"
    gateway.send_reading(0.30, "north")
    advice = gateway.send_reading(0.20, "deep")
    assert (advice["action"], advice["depletion_mm"]) == ("water", 48)
    assert advice["flags"] == [
        "Zone orchard: probe north: stuck",
        "Station north: moisture stuck: injected",
    ]


def test_probe_below_the_roots_is_not_used(start_gateway):
    gateway = start_gateway(TWO_DEPTHS.replace("depth_cm = 20", "depth_cm = 90"))
    assert gateway.send_reading(0.20, "deep")["action"] == "unknown"


def test_frost_at_one_probe_stops_the_zone(start_gateway):
    gateway = start_gateway(TWO_DEPTHS)
    gateway.statuses["north"] = "frozen"
    gateway.send_reading(0.1, "north")
    assert get_decision(gateway.send_reading(0.2, "deep")) == ("unknown", "frozen", 0)


@pytest.mark.parametrize("status", ["stale", "stuck", "jumping", "clock_doubtful", "new_status"])
def test_sensor_fault_gives_unknown(start_gateway, status):
    gateway = start_gateway()
    gateway.statuses["north"] = status
    advice = gateway.send_reading(0.1)
    assert get_decision(advice) == ("unknown", "probes", 0)
    assert (advice["mm"], advice["depletion_mm"]) == (0, None)


@pytest.mark.parametrize("status", ["warming_up", "no_coordinates", "fallback"])
def test_model_status_does_not_stop_advice(start_gateway, status):
    gateway = start_gateway()
    gateway.statuses["north"] = status
    assert gateway.send_reading(0.2)["action"] == "water"


@pytest.mark.parametrize("moisture", [0.0, 0.02])
def test_probe_in_air_gives_unknown(start_gateway, moisture):
    assert get_decision(start_gateway().send_reading(moisture)) == ("unknown", "probes", 0)


def test_missing_readings_give_unknown(start_gateway):
    gateway = start_gateway()
    assert "no soil moisture has been received" in gateway.advance(0)["reason"]
    gateway.send_reading(0.3)
    assert gateway.advance(2 * HOUR)["action"] == "wait"
    assert gateway.advance(2 * HOUR)["action"] == "unknown"


def test_index_is_not_compared_with_volumetric_thresholds(start_gateway):
    advice = start_gateway().send_reading(soil_moisture_index=62)
    assert advice["action"] == "unknown"
    assert "index_field_capacity" in advice["reason"]


def test_index_is_scaled_between_its_own_thresholds(start_gateway):
    gateway = start_gateway(WITH_INDEX)
    assert gateway.send_reading(soil_moisture_index=55)["depletion_mm"] == 20
    for _ in range(2):
        gateway.now += HOUR
        gateway.send_reading(soil_moisture_index=40)
    assert gateway.advice["action"] == "water"


def test_index_thresholds_do_not_apply_to_a_volumetric_probe(start_gateway):
    config = WITH_INDEX.replace("\nfield_capacity = 0.32\nrefill_point = 0.22", "")
    assert start_gateway(config).send_reading(0.2)["action"] == "unknown"


def test_incomplete_zone_reports_its_missing_keys(start_gateway):
    advice = start_gateway(ORCHARD.replace("rate_mm_per_hour = 10", "")).send_reading(0.2)
    assert get_decision(advice) == ("unknown", "settings", 0)
    assert "rate_mm_per_hour" in advice["reason"]
    assert "probes" in start_gateway("[zones.orchard]").advance(0)["reason"]


def test_tension_probe_is_shown_and_judged_in_kilopascals(start_gateway):
    gateway = start_gateway(ORCHARD + "field_capacity_kpa = 15\nrefill_point_kpa = 60")
    advice = gateway.send_reading(soil_tension=15)
    assert (advice["action"], advice["depletion_mm"], advice["refill_at_mm"]) == ("wait", 0, 40)
    probe = advice["probes"][0]
    shown = [probe[key] for key in ("unit", "moisture", "field_capacity", "refill_point")]
    assert shown == ["kPa", 15, 15, 60]
    for _ in range(2):
        gateway.now += HOUR
        advice = gateway.send_reading(soil_tension=60)
    assert (advice["action"], advice["depletion_mm"]) == ("water", 40)


def test_tension_probe_without_thresholds_gives_unknown(start_gateway):
    advice = start_gateway(WITH_INDEX).send_reading(soil_tension=80)
    assert advice["action"] == "unknown"
    assert "field_capacity_kpa" in advice["reason"]


def test_reading_above_saturation_is_a_fault_until_it_returns(start_gateway):
    gateway = start_gateway(drying=None)
    for moisture in [0.27, 0.269, 0.65, 0.651, 0.56]:
        gateway.now += HOUR
        advice = gateway.send_reading(moisture)
    assert advice["action"] == "unknown"
    gateway = start_gateway(drying=None)
    for moisture in [0.27, 0.65] + [0.27] * 13:
        gateway.now += HOUR
        advice = gateway.send_reading(moisture)
    assert advice["action"] == "wait"


def test_dry_sand_may_read_almost_zero(start_gateway):
    config = ORCHARD.replace("field_capacity = 0.32\nrefill_point = 0.22", 'soil = "sand"')
    assert start_gateway(config).send_confirmed_reading(0.008)["action"] == "water"


def test_jump_of_a_tension_probe_is_not_described_on_the_internal_scale(start_gateway):
    gateway = start_gateway(ORCHARD + "field_capacity_kpa = 15\nrefill_point_kpa = 60", drying=None)
    for tension in (30, 31, 250):
        gateway.now += HOUR
        advice = gateway.send_reading(soil_tension=tension)
    assert "the probe jumped at " in advice["reason"]
