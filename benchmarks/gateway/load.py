"""A minimal MQTT 3.1.1 client, so that the load costs far less than what it measures."""

import select
import socket
import time
from collections import Counter
from collections.abc import Callable, Sequence

from benchmarks.gateway.stations import EncodedReading

_FILTERS = (b"fieldcast/+/moisture", b"fieldcast/+/irradiance")
_PUBLISH, _PUBACK = 3, 4


class LoadClient:
    """Publishes readings at QoS 1, and records the arrival times of forecasts."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent_count = self.acknowledged_count = 0
        self.forecast_counts = Counter[str]()  # by task
        self.arrivals: list[tuple[str, float]] = []
        self.last_forecast_times: dict[str, float] = {}  # each station's latest moisture forecast
        self._buffer = b""
        connect_packet = _encode_packet(
            0x10, _encode_string(b"MQTT") + b"\4\2\0\0" + _encode_string(b"")
        )
        filters = b"".join(_encode_string(topic) + b"\0" for topic in _FILTERS)
        self.socket.sendall(connect_packet + _encode_packet(0x82, b"\0\1" + filters))

    def send(
        self, readings: Sequence[EncodedReading], retain: bool = False, kind: bytes = b"reading"
    ) -> None:
        """Publish on `fieldcast/<station>/<kind>`, with at most about 1,000 unacknowledged."""
        for start in range(0, len(readings), 1000):
            packets = []
            for station, payload in readings[start : start + 1000]:
                self.sent_count += 1
                header = _encode_string(b"fieldcast/%b/%b" % (station.encode(), kind))
                packet_id = (self.sent_count % 65535 + 1).to_bytes(2)
                packets.append(_encode_packet(0x32 | retain, header + packet_id + payload))
            self.socket.sendall(b"".join(packets))
            if start:
                self.wait_until(lambda: self.sent_count - self.acknowledged_count < 1000)

    def wait_until(self, condition: Callable[[], object], timeout: float = 180) -> None:
        """Receive packets until `condition()` is true. Raise TimeoutError after `timeout`."""
        deadline = time.monotonic() + timeout
        while not condition():
            if not select.select([self.socket], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(
                    f"{self.sent_count} readings sent, {dict(self.forecast_counts)} received"
                )
            self.receive()

    def receive(self) -> None:
        """Read and parse the available packets. Block if there are none."""
        if not (chunk := self.socket.recv(1 << 20)):
            raise ConnectionError("the broker closed the connection")
        data, offset, now = self._buffer + chunk, 0, time.perf_counter()
        while offset + 2 <= len(data):
            size, start = data[offset + 1], offset + 2
            if size > 127:  # forecasts are under 16 KiB: two length bytes at most
                size, start = size - 128 + 128 * sum(data[start : start + 1]), start + 1
            if start + size > len(data):
                break
            if data[offset] >> 4 == _PUBACK:
                self.acknowledged_count += 1
            elif data[offset] >> 4 == _PUBLISH:
                _, station, task = data[start + 2 : start + 2 + data[start + 1]].decode().split("/")
                self.forecast_counts[task] += 1
                self.arrivals.append((station, now))
                if task == "moisture":
                    self.last_forecast_times[station] = now
            offset = start + size
        self._buffer = data[offset:]


def _encode_packet(packet_type: int, body: bytes) -> bytes:
    header, size = bytearray([packet_type]), len(body)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes(header) + bytes([size]) + body


def _encode_string(text: bytes) -> bytes:
    return len(text).to_bytes(2) + text
