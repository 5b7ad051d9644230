"""The lower bound: paho receives each reading and discards it. Usage: floor.py PORT"""

import socket
import sys

import paho.mqtt.client as mqtt


def on_connect(client: mqtt.Client, *_: object) -> None:
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.subscribe("fieldcast/+/reading", qos=1)


def on_message(client: mqtt.Client, _: object, message: mqtt.MQTTMessage) -> None:
    if message.topic.startswith("fieldcast/end"):  # signals the end of a backlog to the load client
        client.publish(message.topic.replace("reading", "moisture"), "{}")


client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_connect, client.on_message = on_connect, on_message
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_forever()
