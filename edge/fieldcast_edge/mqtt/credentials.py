"""Resolves a broker's table in gateway.toml into an address, a login and a TLS context."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fieldcast_edge.config.schema import BrokerConfig
from fieldcast_edge.errors import FieldcastError

if TYPE_CHECKING:
    import ssl

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Credentials:
    """Everything needed to open a connection. `tls_context` is None for plain TCP."""

    def __init__(self, settings: BrokerConfig) -> None:
        """Validate `settings`, and read the password and certificates that it refers to.

        Raises:
            FieldcastError: A setting is invalid. The message never contains the password.
        """
        scheme, self.host, self.port = _parse_url(settings.url)
        self.username = settings.username
        self.password = _read_password(settings)
        if self.password is not None and self.username is None:
            raise FieldcastError(f"{settings.url}: a password is set, but username is not.")
        if scheme == "mqtt" and (settings.ca_file or settings.cert_file):
            raise FieldcastError(
                f"{settings.url}: ca_file and cert_file require TLS. Use an mqtts:// URL."
            )
        self.tls_context = _create_tls_context(settings) if scheme == "mqtts" else None


def _parse_url(url: str) -> tuple[str, str, int]:
    """Return the scheme, host and port of a broker URL."""
    if "@" in url:  # checked first, because the other error quotes the URL
        raise FieldcastError(
            "A broker URL must not contain credentials. "
            "Set username, and password_file or password_env, in gateway.toml."
        )
    invalid_url = FieldcastError(
        f"{url!r} is not a valid broker URL. Use mqtt://HOST:PORT, or mqtts:// for TLS."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise invalid_url from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.path.strip("/"):
        raise invalid_url
    return parts.scheme, parts.hostname, port or _DEFAULT_PORTS[parts.scheme]


def _read_password(settings: BrokerConfig) -> str | None:
    if settings.password_file:
        try:
            return Path(settings.password_file).read_text(encoding="utf-8-sig").strip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
            raise FieldcastError(f"password_file {settings.password_file}: {cause}.") from None
    if settings.password_env:
        if settings.password_env not in os.environ:
            # The name is not quoted, in case the user entered the password itself.
            raise FieldcastError(
                f"{settings.url}: the environment variable named by password_env is not set."
            )
        return os.environ[settings.password_env]
    return None


def _create_tls_context(settings: BrokerConfig) -> "ssl.SSLContext":
    import ssl  # 3 MiB, which a gateway without TLS does not need

    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise FieldcastError(f"ca_file {settings.ca_file}: {error.strerror}.") from None
    # Strict mode, the default since Python 3.13, rejects a CA certificate without a key usage
    # extension, which is what `openssl req -x509` generates.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        try:
            # An empty password makes an encrypted key fail instead of prompting on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except OSError as error:
            raise FieldcastError(
                f"cert_file {settings.cert_file} and key_file {settings.key_file}: "
                f"{error.strerror}. Both must be PEM files, and the key must be unencrypted."
            ) from None
    return context
