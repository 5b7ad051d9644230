"""An MQTT broker on the loopback interface, for machines that have none.

Usage: python -m fieldcast_train.demo.broker PORT
"""

import asyncio
import sys

from amqtt.broker import Broker


async def run_broker(port: int) -> None:
    """Print "running" once clients can connect, then serve until the process is terminated."""
    await Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    ).start()
    print("running", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(run_broker(int(sys.argv[1])))
