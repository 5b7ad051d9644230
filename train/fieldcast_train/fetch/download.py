"""HTTP GET with timeouts, retries that honor the server's delay, and a cache of valid responses."""

import hashlib
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote_plus, urlencode, urljoin, urlsplit

import msgspec
import platformdirs
import requests

from fieldcast_edge.core.util.atomic_write import write_atomically
from fieldcast_edge.errors import FieldcastError

MAX_RESPONSE_BYTES = 100 * 2**20
MAX_ATTEMPTS = 5

_RETRYABLE_STATUS_CODES = {408, 429, 500, 502, 503, 504, 529}  # PVGIS returns 529 when overloaded
_MAX_RETRY_DELAY_SECONDS = 120
_MAX_TRANSFER_SECONDS = 600
_MAX_REDIRECTS = 3
# Open-Meteo streams its response, so it writes an error into the body of an HTTP 200.
_STREAM_ERROR_PREFIX = b"Unexpected error while streaming data"
# An Open-Meteo error message names the rate limit that was exceeded.
_RATE_LIMIT_DELAY_SECONDS = {"Minutely API": 61, "Hourly API": 3600, "Daily API": 86_400}


class NotFoundError(FieldcastError):
    """The server returned HTTP 404."""


class _RetryableError(Exception):
    def __init__(self, reason: str, delay_seconds: float = 0) -> None:
        super().__init__(reason)
        self.delay_seconds = delay_seconds


class _ErrorBody(msgspec.Struct):
    reason: str | None = None  # Open-Meteo
    message: str | None = None  # PVGIS


@dataclass(frozen=True)
class Downloader:
    """A caching HTTP client.

    Attributes:
        say: Called with a progress line for each download and each retry.
        cache: The directory of cached responses.
        refresh: Download even if a response is cached.
        timeout: The read timeout in seconds.
        sleep: Called with the delay in seconds before a retry.
    """

    say: Callable[[str], object] = print
    cache: Path = field(default_factory=lambda: platformdirs.user_cache_path("fieldcast"))
    refresh: bool = False
    timeout: float = 90
    sleep: Callable[[float], object] = time.sleep

    def download(
        self,
        url: str,
        query: Mapping[str, object] | None = None,
        *,
        label: str,
        expected_pattern: bytes,
        max_age_seconds: float,
        api_key: str | None = None,
    ) -> bytes:
        """Return the response body, from the cache if that is newer than `max_age_seconds`.

        Args:
            label: The prefix of progress lines.
            expected_pattern: A regular expression that a valid body contains. It keeps a proxy's
                login page out of the cache.
            api_key: Sent as the `apikey` parameter. It never appears in a message.

        Raises:
            NotFoundError: The server returned HTTP 404.
            FieldcastError: The request failed, or the body does not contain `expected_pattern`.
        """
        url = f"{url}?{urlencode(query, safe=',')}" if query else url
        cache_path = self.cache / hashlib.sha256(url.encode()).hexdigest()
        is_fresh = (
            cache_path.exists() and time.time() - cache_path.stat().st_mtime < max_age_seconds
        )
        if is_fresh and not self.refresh:
            self.say(f"{label}: cached")
            return cache_path.read_bytes()
        self.say(f"{label}: downloading")
        try:
            body = self._request_with_retries(url, label, api_key)
        except FieldcastError as error:
            raise type(error)(_mask_key(str(error), api_key)) from None
        if not re.search(expected_pattern, body):
            raise FieldcastError(
                f"{url}: the response is not the expected data: "
                f"{_mask_key(_extract_reason(body), api_key)}. Check whether a proxy or a login "
                "page intercepts the request."
            )
        write_atomically(cache_path, body)
        return body

    def _request_with_retries(self, url: str, label: str, api_key: str | None) -> bytes:
        if api_key:
            url += f"&{urlencode({'apikey': api_key})}"
        attempt = 1
        while True:
            try:
                return self._request_url(url)
            except _RetryableError as error:
                delay_seconds = max(error.delay_seconds, 2**attempt)
                if attempt == MAX_ATTEMPTS or delay_seconds > _MAX_RETRY_DELAY_SECONDS:
                    raise FieldcastError(
                        f"{urlsplit(url).netloc}: {error}. Try again later; completed downloads "
                        "are cached."
                    ) from None
                self.say(_mask_key(f"{label}: {error}; retrying in {delay_seconds:g} s", api_key))
                self.sleep(delay_seconds)
                attempt += 1

    def _request_url(self, url: str, remaining_redirects: int = _MAX_REDIRECTS) -> bytes:
        try:
            with requests.get(
                url,
                headers={"User-Agent": f"fieldcast/{version('fieldcast')}"},
                timeout=(min(15, self.timeout), self.timeout),
                stream=True,
                allow_redirects=False,
            ) as response:
                body = _read_body(response)
        except requests.Timeout:
            raise _RetryableError("the request timed out") from None
        except requests.exceptions.SSLError as error:
            raise FieldcastError(f"{url}: the TLS connection is not trusted ({error}).") from None
        except requests.ConnectionError, requests.exceptions.ChunkedEncodingError:
            raise _RetryableError("the connection failed") from None
        except requests.RequestException as error:
            raise FieldcastError(f"{url}: {error}. Check --url.") from None
        if response.is_redirect:
            # Only same-origin redirects are followed: the user has not asked for another host.
            location = urljoin(url, response.headers["Location"])
            if remaining_redirects and urlsplit(location)[:2] == urlsplit(url)[:2]:
                return self._request_url(location, remaining_redirects - 1)
            raise FieldcastError(
                f"{url} has moved to {location}. If you trust that address, pass it as --url."
            )
        if response.status_code == 200:
            if (error_start := body.find(_STREAM_ERROR_PREFIX)) >= 0:
                raise _RetryableError(f"the server reported {_extract_reason(body[error_start:])}")
            return body
        reason = f"HTTP {response.status_code}, {_extract_reason(body)}"
        if response.status_code in _RETRYABLE_STATUS_CODES:
            raise _RetryableError(reason, _get_retry_delay_seconds(response, reason))
        error_type = NotFoundError if response.status_code == 404 else FieldcastError
        raise error_type(f"{url}: {reason}.")


def _mask_key(text: str, api_key: str | None) -> str:
    return text.replace(quote_plus(api_key), "...").replace(api_key, "...") if api_key else text


def _read_body(response: requests.Response) -> bytes:
    body, deadline = bytearray(), time.monotonic() + _MAX_TRANSFER_SECONDS
    for chunk in response.iter_content(2**14):
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise FieldcastError(
                f"{response.url}: the response exceeds {MAX_RESPONSE_BYTES // 2**20} MiB. "
                "Request fewer years."
            )
        if time.monotonic() > deadline:
            raise requests.Timeout
    return bytes(body)


def _extract_reason(body: bytes) -> str:
    """Return the printable text of a JSON or HTML error body, quoted and at most 200 characters."""
    try:
        error = msgspec.json.decode(body, type=_ErrorBody)
        text = error.reason or error.message or ""
    except msgspec.DecodeError, RecursionError:
        text = re.sub(r"<[^<>]*>", " ", body[:2000].decode(errors="replace"))
    printable = "".join(character if character.isprintable() else " " for character in text)
    text = " ".join(printable.split())
    return f'"{text[:200].rstrip(".")}"' if text else "no reason given"


def _get_retry_delay_seconds(response: requests.Response, reason: str) -> float:
    if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
        return int(retry_after)
    return next((delay for limit, delay in _RATE_LIMIT_DELAY_SECONDS.items() if limit in reason), 0)
