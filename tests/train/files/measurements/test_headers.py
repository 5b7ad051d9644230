import pytest

from fieldcast_train.files.measurements.headers import Exclusion, classify_header

HEADERS = {
    "soil_moisture": "VWC_10cm=|SWC_F_MDS_1=|Soil Moisture (%)=%|Bodenfeuchte [Vol.-%]=%|theta_v="
    "|Water Content, m³/m³ (LGR S/N: 1, SEN S/N: 2)=m3/m3|umidade do solo=|SMS.I-1:-2 (pct)=%"
    "|soil_moisture_0_to_7cm (m³/m³)=m3/m3|Port 2 m³/m³ Water Content=m3/m3|soilMoist1=|VW_Avg=",
    "soil_temperature": (
        "TS_1_1_1=|Soil Temp 1 - °F=degF|T_soil_5cm=|SOILTMP10AVG=|"
        "soiltemp1f=degF|Température du sol="
    ),
    "air_temperature": "AirTC_Avg=degC|AirTF=degF|tempf=degF|outTemp=|TA_F=|T2M=|temp_c=degC"
    "|Outdoor Temperature(℉)=degF|Lufttemperatur [°C]=degC|temperature_2m (°C)=degC|Tair_K=K"
    "|Air Temp (F)=degF|sensor.outside_temperature=|Temp Out=|T (degC)=degC|Temperatura do ar="
    "|T_DAILY_AVG=|TEMP2MAVG=",
    "relative_humidity": (
        "rhavg=|RH=|relhum_perc=%|Out Hum=|outHumidity=|RH2M=|Rel Hum (%)=%|Humedad relativa="
    ),
    "irradiance": "SRAVG=|"
    "SlrW_Avg=|SW_IN_1_1_1=|Solar Rad - W/m^2=W/m2|GHI=|srad (MJ m-2 d-1)=MJ/m2"
    "|Globalstrahlung (J/cm²)=J/cm2|shortwave_radiation (W/m²)=W/m2|Sol Rad (Ly/day)=Ly"
    "|Port 1 W/m² Solar Radiation=W/m2|SWDR (W/m**2)=W/m2|Solar Radiation (kW-hr/m^2/day)=kWh/m2",
    "wind_speed": (
        "WS_ms_Avg=m/s|windspeedmph=mph|Wind(km/h)=km/h|WS10m=|Avg Wind Speed "
        "- mph=mph|wind_speed_10m (kn)=kn"
    ),
    "pressure": "BP_mbar=hPa|baromabsin=|PA_F=|ABS Pressure(inHg)=inHg|surface_pressure (hPa)=hPa"
    "|Port 1 kPa Atmospheric Pressure=kPa",
    "rain": "P_DAILY_CALC=|"
    "Rain_mm_Tot=mm|rain_mmday=mm/day|Precip (in)=in|dailyrainin=in|Rain Rate - in/h=in/h"
    "|Port 1 in Precipitation=in|Niederschlag (l/m²)=mm|precip_5min_mm=mm|Rain (mm/10min)=mm",
    "irrigation": "Irrigation (mm)=mm|irrig_in=in",
    "soil_tension": "Soil Moisture - cb=cbar|Soil water potential=|tension_30cm (kPa)=kPa",
    "illuminance": "Intensity, Lux=lx",
}
ABBREVIATED_HEADERS = {
    "soil_moisture": "Soil_M_4in|SMV_10|VMC|SOILVWC10|SOILM10AVG|SoilH2O_10cm|EC-5 VWC|wfv_10cm",
    "soil_temperature": "ST10|ST_10cm|Tsl_10|Tsol_10|soiltf|SoilTC_Avg",
    "air_temperature": "AIRT|ATMP|avgt|Tmed|Tamb",
    "relative_humidity": "rhpct|HRmed",
    "irradiance": "SRTOT|SWin|Kdown|Rglob|Incoming SW",
    "rain": "PCPN|rr_mm|TBRG",
    "wind_speed": "WNDSPD|WSPEED",
    "pressure": "STNPRES|QFE|Pair",
}


@pytest.mark.parametrize(
    ("key", "header"),
    [(key, header) for key, text in ABBREVIATED_HEADERS.items() for header in text.split("|")],
)
def test_abbreviated_header_yields_quantity(key, header):
    assert classify_header(header).quantity.key == key


@pytest.mark.parametrize(
    ("key", "header", "unit"),
    [(key, *pair.split("=")) for key, text in HEADERS.items() for pair in text.split("|")],
)
def test_header_yields_quantity_and_unit(key, header, unit):
    info = classify_header(header)
    assert (info.quantity.key, info.unit.name if info.unit else "") == (key, unit)


@pytest.mark.parametrize(
    "header",
    [
        "Dew Point",
        "IRT_Temp",
        "RefTemp",
        "Tank Temp",
        "Frost point temp",
        "Groundwater temperature",
        "soil_water_salinity",
        "SW_IN_POT",
        "Precipitable Water",
        "Vap Pres (mBars)",
        "PTemp_C",
        "Inside Temp",
        "tempinf",
        "humidityin",
        "inTemp",
        "Soil moisture (mV)",
        "SWC_1_QC",
        "Tair_max",
        "Wind gust",
        "wind_direction",
        "WindDir_D1_WVT",
        "SW_OUT",
        "NETRAD",
        "net_radiation",
        "PAR",
        "direct_radiation",
        "diffuse_radiation",
        "pressure_msl",
        "baromrelin",
        "Vapor Pressure",
        "Leaf Wetness",
        "Leaf water potential",
        "SOILTMP5MAX",
        "TEMP2MMIN",
        "flow_counter",
        "drainage",
        "grain yield",
        "Water Temp",
        "Irrigation (L)",
        "soil_heat_flux",
        "Rain Event",
        "precipitation_probability",
        "sensor.bedroom_temperature",
        "apparent_temperature",
        "Wind Chill",
        "soilad1",
        "Soil Moisture Battery",
        "Port 1 mm/h Max Precip Rate",
        "Solar Energy - Ly Hi",
        "UV Radiation",
    ],
)
def test_similar_header_of_other_quantity_is_excluded(header):
    assert isinstance(classify_header(header), Exclusion)
