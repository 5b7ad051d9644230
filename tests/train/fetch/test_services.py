from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from fieldcast_edge.errors import FieldcastError
from fieldcast_train.cli.app import build_app
from fieldcast_train.fetch import fetch_open_meteo, fetch_pvgis, fetch_uscrn
from fieldcast_train.files import read
from fieldcast_train.files.weather_archive import read_weather_archive
from fieldcast_train.options import parse_hour_option
from tests.train.files.synthetic import get_values, get_values_by_hour, make_uscrn_row


@pytest.mark.parametrize("site", [(40.2, -90.2), "new town"])
def test_uscrn_concatenates_available_years(server, site):
    [history] = read(fetch_uscrn(site, server.output, 2020, 2022, server.url, server.downloader))
    years = [time[:4] for time in get_values_by_hour(history, "soil_moisture")]
    assert years == ["2021", "2021", "2022", "2022"]
    expected = "IL_New_Town_9_SW 2020 (1 of 3): the station has no file for this year"
    assert expected in server.log_lines


@pytest.mark.parametrize(
    ("site", "message"),
    [("town", "IL_Old_Town_2_N, IL_New"), ((40, 90), "negative"), ("far", "no data")],
)
def test_uscrn_error_explains_unusable_site(server, site, message):
    with pytest.raises(FieldcastError, match=message):
        fetch_uscrn(site, server.output, 2021, 2021, server.url, server.downloader)


def test_open_meteo_requests_one_year_at_a_time_in_utc(server):
    path = fetch_open_meteo(45, 5, server.output, 2020, 2021, False, server.url, server.downloader)
    assert get_values(read(path)[0], "rain") == [1, 2, 1, 2]
    assert [(query["end_date"], query["timezone"]) for query in server.queries] == [
        ("2020-12-31", "GMT"),
        ("2021-12-31", "GMT"),
    ]


def test_pvgis_command_requests_horizontal_plane(server):
    arguments = ["fetch", "pvgis", "--latitude", "45", "--longitude", "-5", "--from", "2020"]
    arguments += ["--url", server.url, "-o", str(server.output)]
    CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert server.queries == [
        {"lat": "45.0", "lon": "-5.0", "angle": "0", "outputformat": "csv", "startyear": "2020"}
    ]
    assert get_values(read(server.output)[0], "air_temperature") == [20, 21]


def test_reversed_years_are_rejected_before_any_request(server):
    with pytest.raises(FieldcastError, match="in order"):
        fetch_pvgis(45, 5, server.output, 2022, 2020, server.url, server.downloader)
    assert not server.queries


def test_error_inside_http_200_is_retried(server):
    body = "time,rain (mm)\n\ntime,rain (mm)\n2020-01-01T00:00,9\n"
    server.queued_responses.append((200, f"{body}Unexpected error while streaming data: timeout"))
    path = fetch_open_meteo(45, 5, server.output, 2020, 2020, False, server.url, server.downloader)
    assert get_values(read(path)[0], "rain") == [1, 2]
    assert any("streaming data: timeout" in line for line in server.log_lines)


def test_api_key_is_sent_but_never_printed(server, monkeypatch):
    monkeypatch.setenv("METEO_KEY", "secret/key")
    server.queued_responses.append((400, '{"reason": "secret/key is invalid"}'))
    arguments = ["fetch", "open-meteo", "--latitude", "45", "--longitude", "5", "--url", server.url]
    error = CliRunner().invoke(build_app(), [*arguments, "--api-key-env", "METEO_KEY"]).exception
    assert server.queries[0]["apikey"] == "secret/key"
    assert "is invalid" in str(error)
    assert "secret" not in str(error)


def test_previous_runs_become_a_weather_archive(server):
    header = "time,precipitation_previous_day1 (mm),precipitation_previous_day2 (mm)"
    body = f"latitude,longitude\n45,5\n\n{header}\n2024-06-10T12:00,1.5,4\n2024-06-10T13:00,NaN,2\n"
    server.queued_responses.append((200, body))
    arguments = ["fetch", "open-meteo", "--latitude", "45", "--longitude", "5", "--forecasts"]
    arguments += ["--from", "2024", "--to", "2024", "--url", server.url, "-o", str(server.output)]
    CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert "shortwave_radiation_previous_day4" in server.queries[0]["hourly"]
    archive, noon = read_weather_archive(server.output), parse_hour_option("2024-06-10T12", "time")
    assert archive.get_feed(noon - 1, 2).rain.tolist() == [1.5, 2]
    assert archive.get_feed(noon - 24, 24).rain[-1] == 4


def test_pvgis_rejects_years_after_its_data(server):
    with pytest.raises(FieldcastError, match="2005 to 2023"):
        fetch_pvgis(
            45, 5, server.output, 2022, 2024, downloader=SimpleNamespace(download=pytest.fail)
        )


def test_uscrn_file_name_is_ascii_and_missing_probes_are_reported(server):
    stations = (
        "STATE\tLOCATION\tVECTOR\tLATITUDE\tLONGITUDE\tOPERATION\tNETWORK\n"
        "AK\tUtqiaġvik\t4 ENE\t71.3\t-156.6\tOperational\tUSCRN\n"
        "AK\tKenai\t29 ENE\t60.7\t-150.4\tOperational\tUSCRN\n"
    )
    row = make_uscrn_row(2021, 15).replace("0.200 0.220 0.240 0.260 0.280", "-99.000 " * 5)
    server.queued_responses += [(200, stations), (200, row)]
    fetch_uscrn("Utqiaġvik", server.output, 2021, 2021, server.url, server.downloader)
    assert server.log_lines[-2] == (
        "Warning: AK_Utqiagvik_4_ENE has weather but no soil moisture in these years. "
        "The nearest others are AK_Kenai_29_ENE."
    )


@pytest.mark.parametrize("has_second_probes", [True, False])
def test_uscrn_prefers_the_nearest_station_with_probes(server, has_second_probes):
    stations = (
        "STATE\tLOCATION\tVECTOR\tLATITUDE\tLONGITUDE\tOPERATION\tNETWORK\n"
        "IL\tLoam\t2 N\t41.0\t-90.0\tOperational\tUSCRN\n"
        "IL\tRock\t1 N\t40.0\t-90.0\tOperational\tUSCRN\n"
    )
    probe_values = "0.200 0.220 0.240 0.260 0.280"
    first_row = make_uscrn_row(2021, 15).replace(probe_values, "-99.000 " * 5)
    second_row = make_uscrn_row(2021, 16)
    if not has_second_probes:
        second_row = second_row.replace(probe_values, "-99.000 " * 5)
    server.queued_responses += [(200, stations), (200, first_row), (200, second_row)]
    fetch_uscrn((40, -90), server.output, 2021, 2021, server.url, server.downloader)
    assert server.output.read_text() == (second_row if has_second_probes else first_row)
    assert "The next nearest station is IL_Loam_2_N, 111 km away" in server.log_lines
    expected = "Using IL_Loam_2_N" if has_second_probes else "Warning: IL_Rock_1_N has weather"
    assert server.log_lines[-2].startswith(expected)
