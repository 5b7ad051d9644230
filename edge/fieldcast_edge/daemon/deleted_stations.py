"""Removes what remains of deleted stations outside the database: retained topics and caches."""

from collections.abc import Callable

from fieldcast_edge.core.tasks import FORECAST_TASKS
from fieldcast_edge.core.topics import Topics
from fieldcast_edge.gateway.requests import DELETED_STATIONS, list_deleted_stations
from fieldcast_edge.mqtt.transport import Connection
from fieldcast_edge.storage.records import RecordStore


def clear_deleted_stations(
    records: RecordStore, connection: Connection, topics: Topics, on_deleted: Callable[[str], None]
) -> bool:
    """Clear the retained topics of deleted stations, for as long as `connection` is ready.

    Args:
        on_deleted: Called with the name of each station whose topics have been cleared.

    Returns:
        True if no station remains to be cleared.
    """
    for key, name in list_deleted_stations(records):
        if not connection.ready:
            return False
        forecast_topics = (topics.format_forecast_topic(name, task) for task in FORECAST_TASKS)
        for topic in (
            *forecast_topics,
            topics.format_summary_topic(name),
            topics.format_station_health_topic(name),
        ):
            connection.publish(topic, b"", retain=True)  # an empty payload deletes it
        DELETED_STATIONS.delete(records, key)
        on_deleted(name)
    return True
