"""LoRaWAN uplinks, independent of the network server. One module per manufacturer."""
