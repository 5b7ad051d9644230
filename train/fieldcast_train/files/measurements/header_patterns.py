"""Patterns for the headers that loggers and services use, matched after `normalize_header`.

They cover English, German, French, Spanish, Portuguese, Italian and Dutch. To support a new header,
add an alternative to one of these patterns.
"""

import re

from fieldcast_edge.core.quantities import Quantity as Q
from fieldcast_edge.core.times import SECONDS_PER_DAY, SECONDS_PER_HOUR

_SOIL = r"(soil|boden|\bsol\b|\bsolo\b|suelo|suolo|terreno|bodem|ground|substrate|earth)"
_MOISTURE = r"(moist|humid|\bhum\b|feucht|umid|humed|vocht|wetness|water)"
_TEMPERATURE = r"(temp|\bt\b|tmp)"
_AIR = r"(\bair|\bout(door|side)?\b|outtemp|ambient|aussen|luft|\bar\b|\baria\b|lucht|buiten|exter)"


def _require_both(first: str, second: str) -> str:
    return rf"^(?=.*{first})(?=.*{second})"


# (quantity, rank, pattern). The first match applies. Among columns of one quantity, the lowest rank
# is selected.
_QUANTITY_PATTERNS = (
    (Q.SOIL_TEMPERATURE, 0, _require_both(_SOIL, _TEMPERATURE)),
    (Q.SOIL_TEMPERATURE, 0, r"\b(ts|tsoil|soilt[cf]?|stemp|sto|stl|tsl|tsol|tsuelo|tsolo)\b"),
    (Q.SOIL_TEMPERATURE, 0, r"\bsoil t[cf]\b|^st \d"),
    (Q.SOIL_TENSION, 0, r"\btensiomet|water ?mark|matri[cx]|saugspann|\b(swp|soil ?ten|tensio\b)"),
    (Q.SOIL_TENSION, 0, _require_both(_SOIL, r"(tension|tensao|suction|succion|potential)")),
    (Q.SOIL_TENSION, 1, r"^(port \d+ )?(k pa )?(water (potential|tension)|tension|suction)\b"),
    (Q.SOIL_MOISTURE, 0, _require_both(_SOIL, _MOISTURE)),
    (Q.SOIL_MOISTURE, 0, r"\b(vwc|swc|vsm|vswc|wliq|swvl|sms|gwet\w+)\b|water ?content|wassergeh"),
    (Q.SOIL_MOISTURE, 0, r"\b(vmc|smc|smv|wfv|soil ?(vwc|swc|h 2 o)|soil[mw])\b|water cont\b"),
    (Q.SOIL_MOISTURE, 0, r"^soil [mw]\b"),
    (Q.SOIL_MOISTURE, 1, r"\b(sm|vw|wc|theta|moisture|moist)\b"),
    (Q.IRRIGATION, 0, r"irrig|watering|bewasser|beregn|\briego|arrosage|water applied"),
    (
        Q.RAIN,
        0,
        r"precip(?!itable)|prectot|\b(prec|prcp|pcp|ppt|p (daily )?calc)\b|niederschlag|neerslag",
    ),
    (Q.RAIN, 1, r"(\b|ly|total|event)rain(?!bow)|\b[ydwmhre]rain piezo"),
    (Q.RAIN, 1, r"\b(pcpn|pptn|tbrg|(prec|prcp|ppt)mm)\b|^rr( mm)?$"),
    (Q.RAIN, 1, r"\bregen|pluie|pluvi|lluvia|chuva|pioggia"),
    (Q.RELATIVE_HUMIDITY, 0, r"\b(rh|relh|rhum|hurs|rf tu)\b|rel\w* ?(hum|feucht)|luftfeucht"),
    (Q.RELATIVE_HUMIDITY, 1, r"humid|\bhum\b|feucht|\bumid|humedad|vochtigheid"),
    (Q.RELATIVE_HUMIDITY, 1, r"\b(rhpct|rhperc|h ?rmed)\b"),
    (Q.ILLUMINANCE, 2, r"\blux\b|illumin|\blx\b|beleuchtung"),
    (Q.IRRADIANCE, 0, r"\b(ghi|sw ?in|sw ?d(ow|w)?n|rg|rs|sradv?|ssrd|rsds|g h|swrad|swdr)\b"),
    (Q.IRRADIANCE, 0, r"\bslr|^sr\b"),
    (Q.IRRADIANCE, 0, r"\b(s win|rsw|rsin|k ?down|r?glob|radsol|pyr|incoming sw)\b"),
    (Q.IRRADIANCE, 0, r"short ?wave|global ?(rad|irr|hor|str)|sol(ar?)? ?rad|pyrano|sonneneinstr"),
    (Q.IRRADIANCE, 1, r"irradi|radia[tcz]|strahlung|rayonnement|straling|insolation"),
    (Q.IRRADIANCE, 2, r"\b(solar|rad)\b"),
    (Q.WIND_SPEED, 0, r"wind ?(sp|gesch|vel|snel)|\b(ws|wspdv?|wsp|wnd|sfc wind)\b"),
    (Q.WIND_SPEED, 0, r"\b(wndspd|wspeed|wvel)\b"),
    (Q.WIND_SPEED, 1, r"\b(wind|vento?|viento|u 2)\b"),
    (Q.PRESSURE, 0, r"(abs|station|surface).*(pres|druck)|baromabs|\b(stnpres|qfe|psfc)\b"),
    (Q.PRESSURE, 1, r"\b(atmpres|bpres|pair)\b"),
    (Q.PRESSURE, 1, r"press|presion|druc?k|\b(pres|baro|barometer|bp|patm)\b|^(pa|ps|sp)\b"),
    (Q.AIR_TEMPERATURE, 0, _require_both(_AIR, _TEMPERATURE)),
    (Q.AIR_TEMPERATURE, 0, r"\b(ta|tair|tas|tobs|t 2 m|air t[cf]|t hr|tt tu|dry ?bulb)\b"),
    (Q.AIR_TEMPERATURE, 0, r"\b(airt[cf]?|atmp|tamb)\b"),
    (Q.AIR_TEMPERATURE, 1, r"\b(avgt|tmed|tmoy)\b"),
    (Q.AIR_TEMPERATURE, 1, r"temperat|\b(temp[cf]?|tmp[cf]?)\b"),
    (Q.AIR_TEMPERATURE, 1, r"^t( (daily|hourly|avg|mean|deg|[cfk]|[\d.]+ (cm|mm|m|in)))*$"),
)
QUANTITY_PATTERNS = [
    (re.compile(pattern), quantity, rank) for quantity, rank, pattern in _QUANTITY_PATTERNS
]

_INDOORS = (
    r"indoor|inside|innen|interi|binnen|room|kitchen|office|garage|^in (temp|hum)"
    r"|(temp\w*|hum\w*) ?inf?\b"
)
_DEVICE = (
    r"logger|panel|\bp ?temp|batt|\bcpu|\bbox\b(?! \d)|internal|device|enclosure|board|module|chip"
    r"|\b(case|rtc|ref|reference|cell|heater|body)\b"
)
_NOT_AIR = (
    r"dew|taupunkt|rosee|rocio|orvalho|wet ?bulb|feel|gefuhlt|apparent|chill|heat|index|water|leaf"
    r"|canopy|surface|skin|sonic|virtual|sky|snow|range|humidex|\b(sur|wet|rad|globe|extra)\b"
    r"|\b(irt|infrared|pipe|tank|pump|pool|sea|grass|road|stem|trunk|fruit|sap|fuel|compost)\b"
    r"|frost point"
)
_NOT_GLOBAL = (
    r"\b(net\w*|out|up|upw\w*|long ?wave|lw\w*|par|ppfd|uv\w*|dni|dhi|dif\w*|dir\w*|beam|clrsky"
    r"|clear\w*|toa|pot\w*|theor\w*|poa|tilt\w*|zenith|azimuth|elevation|angle|noon|time|power"
    r"|panel|pv|t|cloud\w*)\b|reflect|terrestrial|thermal|photosyn|inclined|temp|duration"
)
_RAW_SIGNAL = r"\b(raw|adc|ad|volt\w*|period)\b"
_ALL, _AIR_QUANTITIES = tuple(Q), (Q.AIR_TEMPERATURE, Q.RELATIVE_HUMIDITY)

# (quantities, reason, pattern): headers that match a pattern above, but hold something else.
_EXCLUSION_PATTERNS = (
    (
        _ALL,
        "a flag or label",
        r"\b(flag|qc|qa|quality|status|code|type|units?|count|valid|error)\b",
    ),
    (_ALL, "a dispersion statistic", r"\b(std|stdev|sd|dev|var|sigma|unc|tm[xn])\b|deviation"),
    (_ALL, "a minimum or maximum", r"\b(max|high|hi|low|lo|peak)\b|(?<!\d )\bmin\b|m(ax|in)im"),
    (_ALL, "not a measurement", r"forecast|predict|probab|chance|target|set ?point|threshold"),
    (_ALL, "not a measurement", r"\bneed|deficit|require|recommend"),
    (_ALL, "a raw signal", rf"{_RAW_SIGNAL}|\b(conduct\w*|battery|rssi|signal)\b"),
    (_ALL, "a raw signal", r"\bec\b(?! 5 (vwc|water|moist))|salin|permittiv"),  # EC-5 is a probe
    (_AIR_QUANTITIES, "measured indoors", _INDOORS),
    (_AIR_QUANTITIES, "measured inside the device", _DEVICE),
    (_AIR_QUANTITIES, "an extra sensor, which may be indoors", r"\b(ch|ka|wh|wn) \d"),
    (_AIR_QUANTITIES, "not an ambient air measurement", _NOT_AIR),
    ((Q.RELATIVE_HUMIDITY,), "not relative humidity", r"absolute|specific"),
    ((Q.SOIL_TENSION,), "not a soil measurement", r"\b(leaf|stem|plant|xylem)\b|evap|\bet\b|redox"),
    ((Q.SOIL_TEMPERATURE,), "not a soil measurement", r"ground ?water"),
    ((Q.IRRIGATION,), "a volume, not a depth of water", r"lit(re|er)|gallon|\bflow|volume"),
    ((Q.SOIL_MOISTURE,), "not a soil measurement", r"leaf|fuel|grain|\btable|level|ground ?water"),
    ((Q.IRRADIANCE,), "not global irradiance on a horizontal plane", _NOT_GLOBAL),
    ((Q.WIND_SPEED,), "not the mean speed", r"gust|\bdir|richt|rafale|rajada|chill|bearing"),
    ((Q.WIND_SPEED,), "not the mean speed", r"\b(run|wd|deg|w vc [23]|[uv] component)\b"),
    ((Q.PRESSURE,), "reduced to sea level", r"\b(rel|sea|msl|qnh|slp|altimeter|barometer)"),
    ((Q.PRESSURE,), "not air pressure", r"\bvap|dampf|water|trend|tendency|diff|pump|pipe"),
    ((Q.RAIN,), "not an amount per row", r"event|storm|\b24 ?h|\berain|duration|snow"),
    ((Q.RAIN,), "not an amount per row", r"\b(hours|days|is|srain)\b"),
)
EXCLUSION_PATTERNS = [
    (re.compile(pattern), quantities, reason) for quantities, reason, pattern in _EXCLUSION_PATTERNS
]

AIR = re.compile(_AIR)
# The words and units that mark a value as needing a calibration.
UNCALIBRATED = re.compile(rf"{_RAW_SIGNAL}|\b(counts?|analog|m ?v|v)\b")
DERIVED = re.compile(
    r"\b(calc\w*|comput\w*|deriv\w*|est|estim\w*|model\w*|sim|simul\w*|era|interp\w*|filled)\b"
)
VOLUMETRIC_MOISTURE = re.compile(
    r"\b(vwc|swc|vsm|vswc|wliq|swvl|sms|vw|theta|vol\w*)\b|content|gehalt"
)
# Uncalibrated probes: Ecowitt channels, NASA's soil wetness, and hobby probes' "soil humidity".
MOISTURE_INDEX = re.compile(
    r"\bindex\b|wetness|\bgwet|soil humidity|\b(ch|ka) \d|soilmoisture \d|\bwh 51"
)
PROBE_ID = re.compile(
    r"\b(port|ch|ka|channel|plot|field|probe|sensor|zone|bed|block|node) (\d+|[a-z])\b"
)
STATISTICS = r"avg|average|mean|smp|sample|tot|total|sum|last|inst|value"
# What remains of a header without these words is the label of its probe, such as "north" or "3".
NON_LABEL_WORDS = re.compile(
    rf"\b({STATISTICS}|t|te?mp\w*|soil|moist\w*|vwc|swc|sm|vw|wc|water|content|tension|deg|[cf])\b"
)
# The seconds after which a cumulative rain column resets.
ACCUMULATION_PERIODS = [
    (re.compile(pattern), seconds)
    for pattern, seconds in (
        (r"year|jahr|annual|\byrain|season", 366 * SECONDS_PER_DAY),
        (r"month|monat|\bmrain", 31 * SECONDS_PER_DAY),
        (r"week|woche|\bwrain", 7 * SECONDS_PER_DAY),
        (r"daily|today|\bday rain|\b(tag|drain)\b|rain day|midnight", SECONDS_PER_DAY),
        (r"hourly|stunde|\bhrain|(last|past) hour|\b1 h\b", SECONDS_PER_HOUR),
    )
]
