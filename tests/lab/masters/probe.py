"""Health checks of the masters' servers."""

import http.client
import ssl
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

TIMEOUT = 2.0


def connect(url: str, lab: Path) -> http.client.HTTPConnection:
    """Connects on first use, and never through a proxy."""
    address = urlsplit(url)
    if address.scheme == "http":
        return http.client.HTTPConnection(address.netloc, timeout=TIMEOUT)
    context = ssl.create_default_context(cafile=lab / "pki/ca.crt")
    # The lab's certificates lack the key identifiers that newer Pythons ask for.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return http.client.HTTPSConnection(address.netloc, timeout=TIMEOUT, context=context)


class Probe:
    """Asks one server for one path each second, on a thread of its own."""

    def __init__(self, lab: Path, url_file: Path, path: str) -> None:
        self.url = url_file.read_text().strip()
        self.answers = False
        self.last_good = float("-inf")
        connection = connect(self.url, lab)
        threading.Thread(target=self._run, args=(connection, path), daemon=True).start()

    def good_within(self, seconds: float) -> bool:
        return time.monotonic() - self.last_good < seconds

    def _run(self, connection: http.client.HTTPConnection, path: str) -> None:
        while True:
            try:
                connection.request("GET", path)
                response = connection.getresponse()
                response.read()
                self.answers = response.status == 200
            except (OSError, http.client.HTTPException):
                connection.close()
                self.answers = False
            if self.answers:
                self.last_good = time.monotonic()
            time.sleep(1)
