"""What to do about failures of etcd whose own words do not give the cause away."""

import ssl

# OpenSSL's X509_V_ERR_* for a certificate that is trusted, but not well formed.
_STRICT_CHECKS = range(78, 95)

_GATEWAY_OFF = (
    "its HTTP gateway is off, as it is in etcd 3.4 when started with --config-file; "
    "add `enable-grpc-gateway: true` to that file, and restart etcd"
)
_GATEWAY_REFUSED = (
    "its HTTP gateway cannot reach etcd itself, to which it shows etcd's own certificate; "
    "unless etcd is stopping, reissue that with clientAuth as well as serverAuth"
)
_NOT_STRICTLY_VALID = (
    "Python 3.13 and later check certificates strictly; reissue the authority's with critical "
    "basicConstraints and a keyUsage, and etcd's with an authorityKeyIdentifier"
)
_UNTRUSTED = "give --etcd-ca the authority of a valid certificate that names this host"
_TURNED_AWAY = "if it asks for a client's certificate, give --etcd-cert one that has clientAuth"


def explain_status(status: int, body: bytes, has_tls: bool) -> str:
    cause = f"status {status}, {body[:200]!r}"
    if status == 404 and body.startswith(b"404 page not found"):
        return f"{cause}: {_GATEWAY_OFF}"
    # What comes from behind the gateway, such as the lack of a leader, is marked so.
    if status == 503 and has_tls and b"etcdserver:" not in body:
        return f"{cause}: {_GATEWAY_REFUSED}"
    return cause


def explain_error(error: Exception) -> str:
    cause = str(error) or type(error).__name__
    if isinstance(error, ssl.SSLCertVerificationError):
        is_strict = error.verify_code in _STRICT_CHECKS
        return f"{cause}: {_NOT_STRICTLY_VALID if is_strict else _UNTRUSTED}"
    if isinstance(error, ssl.SSLEOFError) or "_ALERT_" in cause:
        return f"{cause}: {_TURNED_AWAY}"
    return cause
