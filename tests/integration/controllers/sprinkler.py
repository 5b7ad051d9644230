"""A mock of OpenSprinkler's HTTP API, with the reply layout of firmware 2.2.1."""

import json

PASSWORD_HASH = "a6d82bced638de3def1e9bbb4983225c"  # of "opendoor"
IDLE_STATION = [0, 0, 0, 0]
BLOCKING_STATES = {
    "the controller is disabled": {"en": 0},
    "the station is disabled": {"stn_dis": [0b101]},
    "the controller is paused": {"pq": 1},
    "a rain delay is active": {"rd": 1},
    "a sensor is active": {"sn2": 1, "ignore_sn1": [0xFF]},
    "the controller is busy": {"ps": [IDLE_STATION] * 7 + [[99, 1800, 1_800_000_000, 0]]},
}


class Sprinkler:
    """Replies to /ja and /cm. Commands are recorded, and do not change the state."""

    def __init__(self):
        self.url = None
        self.requests = []
        self.set_state()

    def set_state(self, **changes):
        """Reset to an idle, enabled controller, then apply `changes`."""
        settings = {"en": 1, "rd": 0, "sn1": 0, "sn2": 0, "pq": 0, "ps": [IDLE_STATION] * 8}
        stations = {name: [0] for name in ("stn_dis", "ignore_rain", "ignore_sn1", "ignore_sn2")}
        self._state = {
            name: {key: changes.get(key, value) for key, value in defaults.items()}
            for name, defaults in (("settings", settings), ("stations", stations))
        }

    def handle_request(self, query):
        is_command = "sid" in query
        if query["pw"] != PASSWORD_HASH:
            reply = {"result": 2} if is_command else {"fwv": 221}
        else:
            reply = {"result": 1} if is_command else self._state
        body = json.dumps(reply).encode()
        self.requests.append(query)
        return 200, body

    def get_commands(self):
        return [query for query in self.requests if "sid" in query]
