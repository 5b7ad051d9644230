"""Training the moisture and irradiance forecasters."""
