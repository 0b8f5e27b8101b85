"""The API keys and the certificate that the settings name."""

import ssl

from pydantic import SecretStr

import plait
from plait_server.settings import ServeSettings


def with_keys_read(settings: ServeSettings) -> ServeSettings:
    """Asking for keys and giving none is an error, lest the server be left open."""
    if not settings.needs_key:
        return settings
    keys = [key.get_secret_value() for key in settings.api_key]
    if path := settings.api_key_file:
        try:
            lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
        except UnicodeDecodeError:
            raise plait.InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
        keys += [line for line in lines if not line.startswith("#")]
    if not any(keys):
        raise plait.InputError("--api-key or --api-key-file is given, but holds no key")
    secrets = [SecretStr(key) for key in keys if key]
    return settings.model_copy(update={"api_key": secrets, "api_key_file": None})


def check_certificate(settings: ServeSettings) -> None:
    if not settings.tls_cert:
        if settings.tls_key:
            raise plait.InputError("--tls-key needs --tls-cert")
        return
    for path in filter(None, (settings.tls_cert, settings.tls_key)):
        path.read_bytes()  # unlike OpenSSL's, this error names the file
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except ssl.SSLError as error:
        raise plait.InputError(
            "--tls-cert and --tls-key must hold a PEM certificate and its unencrypted private key"
            + (f" ({error.reason})" if error.reason else "")
        ) from None
