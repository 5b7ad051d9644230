"""Optional outputs for Home Assistant and PLCs."""
