"""The demo: train on a real station, export, and forecast over MQTT."""
