"""The clouds' standard chains of credentials.

Each call starts afresh and keeps nothing. The engine decides when to ask again.
"""

import bisect
import os
import time
from datetime import timezone
from types import SimpleNamespace
from typing import Any

#: A key's name, its secret, a token, and the seconds for which they are valid.
Credentials = tuple[str, str, str, float]

_ANONYMOUS = ("", "", "", 0.0)
_LONGEST_LIFE = 3600
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/devstorage.read_only"
_PING_SECONDS = 1


def aws() -> Credentials | None:
    """From botocore, or None if that is not installed."""
    try:
        import botocore.session
    except ImportError:
        return None
    session = botocore.session.Session()
    # The engine's rule. botocore ignores AWS_REGION, and cannot assume a role without a region.
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    session.set_config_variable("region", region or "us-east-1")
    if "mfa_serial" in session.get_scoped_config():
        raise PermissionError(
            "the profile has mfa_serial, but a running job cannot ask for codes. Export its keys "
            "first, with `aws configure export-credentials`"
        )
    found = session.get_credentials()
    if found is None:
        return _ANONYMOUS
    keys = found.get_frozen_credentials()
    life = _LONGEST_LIFE
    if hasattr(found, "refresh_needed"):
        # botocore does not tell when keys expire, only whether they do within a given time.
        life = bisect.bisect_left(range(_LONGEST_LIFE), True, key=found.refresh_needed) - 1
    return keys.access_key, keys.secret_key, keys.token or "", float(life)


def google() -> Credentials | None:
    """The application default credentials from google-auth, or None if that is not installed."""
    try:
        from google import auth
        from google.auth.transport.requests import Request
    except ImportError:
        return None
    request = Request()

    def impatient(url: str, **options: Any) -> Any:
        """Looks for a metadata server once and briefly, where google-auth would take 12 s."""
        if url.count("/") > 2 or "metadata-flavor" not in options.get("headers", {}):
            return request(url, **options)
        if "GCE_METADATA_IP" not in os.environ and (host := os.environ.get("GCE_METADATA_HOST")):
            url = f"http://{host}"
        try:
            return request(url, **{**options, "timeout": _PING_SECONDS})
        except auth.exceptions.TransportError:
            # On Google's own machines, google-auth then knows them by their firmware's name.
            return SimpleNamespace(status=503, headers={})

    try:
        found, _ = auth.default([_GOOGLE_SCOPE], impatient)
    except auth.exceptions.DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return _ANONYMOUS
    found.refresh(request)
    if found.expiry is None:
        return "", "", found.token, float(_LONGEST_LIFE)
    return "", "", found.token, found.expiry.replace(tzinfo=timezone.utc).timestamp() - time.time()
