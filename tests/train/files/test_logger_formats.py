"""The layout of each logger and service, with synthetic values."""

import json

import pytest

from tests.train.files.synthetic import get_values, get_values_by_hour


def test_campbell_units_and_statistics_come_from_subheaders(reader):
    history = reader.read_station(
        '"TOA5","Orchard","CR300","1","OS10","CPU:a.CR300","7","Half"\n'
        '"TIMESTAMP","RECORD","AirT","AirT","VW","Slr_Tot","Rain_Tot","PTemp_C"\n'
        '"TS","RN","Deg F","Deg F","","MJ/m^2","inch","Deg C"\n'
        '"","","Max","Avg","Smp","Tot","Tot","Smp"\n'
        '"2023-06-01 11:30:00",0,90,68,"NAN",0.9,0.1,40\n'
        '"2023-06-01 12:00:00",1,90,50,0.31,1.26,0,40\n',
        timezone="UTC-6",
    )
    assert history.station == "Orchard"
    assert get_values_by_hour(history, "air_temperature") == {"2023-06-01 18": 15}
    assert [get_values(history, k) for k in ("soil_moisture", "irradiance", "rain")] == [
        [0.31],
        [600],
        [2.54],
    ]


def test_zentra_ports_are_probes_that_share_the_weather_port(reader):
    two, three = reader.read_stations(
        "z6-1,Port 1,Port 1,Port 2,Port 2,Port 3,Port 3\n"
        "Records: 2,ATMOS 41,ATMOS 41,TEROS 11,TEROS 11,TEROS 11,TEROS 11\n"
        "Timestamp, mm Precipitation, RH Relative Humidity, m³/m³ Water "
        "Content, °F Soil Temperature,"
        " m³/m³ Water Content, °F Soil Temperature\n"
        "6/13/2023 1:00 PM,0.5,0.61,0.2,41,0.3,50\n6/13/2023 2:00 PM,0,0.62,0.2,41,0.3,50\n",
        timezone="UTC",
    )
    assert (two.station, three.station) == ("z6-1-port-2", "z6-1-port-3")
    assert (get_values(two, "soil_temperature"), get_values(three, "soil_temperature")) == (
        [5, 5],
        [10, 10],
    )
    assert (get_values(three, "rain"), get_values(two, "relative_humidity")) == ([0.5, 0], [61, 62])


def test_hobo_offset_comes_from_header_and_event_rows_are_ignored(reader):
    history = reader.read_station(
        '"Plot Title: 77"\n'
        '"#","Date Time, GMT-05:00","Water Content, m³/m³ (LGR S/N: 77, SEN S/N: 81)",'
        '"Stopped (LGR S/N: 77)"\n1,06/14/23 11:00:00 PM,0.215,\n2,06/15/23 12:00:00 AM,0.214,\n'
        "3,06/15/23 12:07:41 AM,,Logged\n",
        timezone="Asia/Tokyo",
    )
    assert get_values_by_hour(history, "soil_moisture") == {
        "2023-06-15 04": 0.215,
        "2023-06-15 05": 0.214,
    }


def test_weatherlink_names_span_two_header_rows(reader):
    history = reader.read_station(
        "\t\tTemp\tHi\tLow\tOut\tWind\tWind\t\tRain\tIn\tIn\n"
        "Date\tTime\tOut\tTemp\tTemp\tHum\tSpeed\tDir\tRain\tRate\tTemp\tHum\n"
        "14/06/23\t11:00 p\t14.5\t15.0\t14.0\t80\t1.5\tNW\t0.2\t4.0\t22.0\t45\n"
        "15/06/23\t12:00 a\t13.5\t15.0\t13.0\t82\t1.0\t---\t0.0\t0.0\t22.0\t45\n",
        timezone="UTC",
    )
    assert get_values_by_hour(history, "air_temperature") == {
        "2023-06-14 23": 14.5,
        "2023-06-15 00": 13.5,
    }
    assert (get_values(history, "relative_humidity"), get_values(history, "rain")) == (
        [80, 82],
        [0.2, 0],
    )


def test_ecowitt_files_yield_index_probes_and_use_longest_counter(reader):
    main = (
        "Time,Indoor Temperature(℃),Outdoor Temperature(℃),Hourly Rain(mm),"
        "Daily Rain(mm),Yearly Rain(mm)\n"
        "2023/6/1 23:50,22,12,0,4,300\n2023/6/1 23:55,22,12,1,5,301\n"
        "2023/6/2 0:00,22,12,1.5,0,301.5\n"
    )
    sensors = (
        "Time,CH1 Temperature(℃),SoilMoisture CH1(%),SoilMoisture CH2(%),SoilMoisture CH3(%)\n"
        "2023/6/1 23:55,25,40,--,20\n2023/6/2 0:00,25,41,--,21\n"
    )
    one, three = reader.read_stations(sensors, main, timezone="UTC")
    assert (one.station, one.is_index, get_values(three, "soil_moisture")) == (
        "a-ch-1",
        True,
        [0.21],
    )
    assert (get_values(one, "rain"), get_values(one, "air_temperature")) == ([1.5], [12])


def test_ecowitt_web_export_group_names_distinguish_repeated_headers(reader):
    history = reader.read_station(
        "Time,Indoor,,Outdoor,,Rainfall,,Soil CH1\n"
        ",Temperature(℃),Humidity(%),Temperature(℃),Humidity(%),Daily(mm),"
        "Yearly(mm),Soil Moisture(%)\n"
        "2023-06-01 10:00,22,40,12,80,0,300,35\n2023-06-01 11:00,22,40,13,70,2,302,36\n",
        timezone="UTC",
    )
    assert (
        get_values(history, "air_temperature"),
        get_values(history, "rain"),
        history.is_index,
    ) == (
        [12, 13],
        [2],
        True,
    )


def test_home_assistant_state_is_held_until_changed_or_unavailable(reader):
    history = reader.read_station(
        "entity_id,state,last_changed\n"
        "sensor.bed_soil_moisture,41,2023-06-01T09:10:00.000Z\n"
        "sensor.bed_soil_moisture,40,2023-06-01T11:30:00.000Z\n"
        "sensor.bed_soil_moisture,unavailable,2023-06-01T12:20:00.000Z\n"
        "sensor.bed_soil_moisture,38,2023-06-01T15:30:00.000Z\n"
        "sensor.kitchen_temperature,21.5,2023-06-01T09:00:00.000Z\n"
    )
    hours = {key[-2:]: value for key, value in get_values_by_hour(history, "soil_moisture").items()}
    assert hours == {"10": 0.41, "11": 0.41, "12": 0.4, "16": 0.38}
    assert history.is_index
    assert not get_values(history, "air_temperature")


def test_influxdb_tables_may_have_different_columns(reader):
    north, south = reader.read_stations(
        "#group,false,false,true,false,false,true,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
        "#default,mean,,,,,,,\n,result,table,_start,_time,_value,_field,_measurement,device\n"
        ",,0,2023-01-01T00:00:00Z,2023-06-01T10:00:00Z,0.21,moisture,soil,north\n"
        ",,0,2023-01-01T00:00:00Z,2023-06-01T11:00:00Z,0.22,moisture,soil,north\n"
        ",,1,2023-01-01T00:00:00Z,2023-06-01T11:00:00Z,0.31,moisture,soil,south\n\n"
        "#group,false,false,false,false,true,true\n"
        "#datatype,string,long,dateTime:RFC3339,double,string,string\n"
        "#default,mean,,,,,\n,result,table,_time,_value,_field,_measurement\n"
        ",,2,2023-06-01T11:00:00Z,1.5,rain,weather\n"
    )
    assert (north.station, get_values(north, "soil_moisture")) == ("north", [0.21, 0.22])
    assert get_values_by_hour(south, "rain") == {"2023-06-01 11": 1.5}


def test_thingspeak_json_uses_channel_field_names(reader):
    feeds = [
        {"created_at": f"2023-06-01T1{k}:00:00Z", "entry_id": k, "field1": "0.25"} for k in (0, 1)
    ]
    reply = {"channel": {"name": "Plot", "field1": "VWC"}, "feeds": feeds}
    assert get_values(reader.read_station(json.dumps(reply)), "soil_moisture") == [0.25, 0.25]


def test_nasa_power_rows_label_hour_start_in_solar_time(reader):
    history = reader.read_station(
        "-BEGIN HEADER-\nNASA/POWER Source Native Resolution Hourly Data\n"
        "Dates (month/day/year): 06/01/2023 through 06/01/2023 in LST\n"
        "Location: latitude  -20.5   longitude 45.25\nparameter(s):\n"
        "ALLSKY_SFC_SW_DWN     All Sky Surface Shortwave Downward Irradiance (MJ/hr)\n"
        "PS                    Surface Pressure (kPa)\n-END HEADER-\n"
        "YEAR,MO,DY,HR,ALLSKY_SFC_SW_DWN,PS\n2023,6,1,11,1.8,98.5\n2023,6,1,12,2.16,-999\n"
    )
    assert get_values_by_hour(history, "irradiance") == {"2023-06-01 09": 500, "2023-06-01 10": 600}
    assert (get_values(history, "pressure"), history.latitude) == ([985], -20.5)


def test_open_meteo_coordinates_and_offset_come_from_preamble(reader):
    history = reader.read_station(
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n"
        "40.5,-3.75,650.0,7200,Europe/Madrid,GMT+2\n\n"
        "time,rain (mm),precipitation (mm),wind_speed_10m (km/h)\n"
        "2023-01-10T10:00,1,1.5,36\n2023-01-10T11:00,0,0,18\n\ntime,precipitation_sum (mm)\n"
        "2023-01-10,1.5\n"
    )
    assert get_values_by_hour(history, "wind_speed") == {"2023-01-10 08": 10, "2023-01-10 09": 5}
    assert (get_values_by_hour(history, "rain")["2023-01-10 08"], history.longitude) == (1.5, -3.75)
    assert sum(get_values(history, "rain")) == pytest.approx(1.5)


def test_fluxnet_uses_measured_irradiance_and_single_letter_rain(reader):
    history = reader.read_station(
        "TIMESTAMP_START,TIMESTAMP_END,TA_F,SW_IN_POT,SW_IN_F,SW_IN_F_QC,P_F,PA_F\n"
        "202306141000,202306141030,20,1100,600,0,0.4,98\n"
        "202306141030,202306141100,22,1100,500,0,0,98\n",
        timezone="UTC",
    )
    keys = ("air_temperature", "irradiance", "rain", "pressure")
    assert [get_values_by_hour(history, key)["2023-06-14 11"] for key in keys] == [
        21,
        550,
        0.4,
        980,
    ]


@pytest.mark.parametrize(("offset", "hour"), [(19_800, "07"), (-12_600, "15")])
def test_open_meteo_data_with_fractional_offset_is_on_whole_hours(reader, offset, hour):
    history = reader.read_station(
        f"latitude,longitude,utc_offset_seconds\n20,10,{offset}\n\n"
        "time,precipitation (mm)\n2023-01-10T11:00,0\n2023-01-10T12:00,10\n"
    )
    assert get_values_by_hour(history, "rain")[f"2023-01-10 {hour}"] == 10


def test_readme_in_utf16_supplies_coordinates(reader):
    reader.write_file("Latitude: 48.5° N\nLongitude: 11.25° W\n".encode("utf-16"), "a_readme.txt")
    history = reader.read_station("time,rain\n2023-05-01T01:00Z,1\n")
    assert (history.latitude, history.longitude) == (48.5, -11.25)
