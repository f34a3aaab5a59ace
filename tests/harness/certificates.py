"""Certificates for the tests of TLS."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write_certificate(stem, passphrase=None):
    """One for 127.0.0.1 that signs itself, and so serves as authority, server and client."""
    key = ec.generate_private_key(ec.SECP256R1())
    draft = _draft("test", "test", key).add_extension(x509.BasicConstraints(True, None), True)
    certificate = draft.sign(key, hashes.SHA256())
    return _write(stem, certificate, key, passphrase)


def write_signed(directory, usages, key_usage=True):
    """An authority, and a certificate for 127.0.0.1 that it signed for each name in `usages`.

    Without `key_usage` the authority is as `openssl req -x509` makes one, and not strictly valid.
    """
    root_key, root = ec.generate_private_key(ec.SECP256R1()), "authority"
    draft = _draft(root, root, root_key).add_extension(x509.BasicConstraints(True, None), True)
    if key_usage:
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        draft = draft.add_extension(signs, critical=True)
    paths = {root: _write(directory / root, draft.sign(root_key, hashes.SHA256()), root_key)}
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key())
    for name, purposes in usages.items():
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(root, name, key).add_extension(issuer, critical=False)
        draft = draft.add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
        paths[name] = _write(directory / name, draft.sign(root_key, hashes.SHA256()), key)
    return paths


def _draft(issuer, subject, key):
    names = (x509.Name.from_rfc4514_string(f"O={name}") for name in (issuer, subject))
    now, day, public = datetime.now(UTC), timedelta(days=1), key.public_key()
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    return (
        x509.CertificateBuilder(*names, public, x509.random_serial_number(), now - day, now + day)
        .add_extension(hosts, critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )


def _write(stem, certificate, key, passphrase=None):
    pem, lock = serialization.Encoding.PEM, serialization.NoEncryption()
    if passphrase:
        lock = serialization.BestAvailableEncryption(passphrase)
    paths = stem.with_suffix(".crt"), stem.with_suffix(".key")
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return paths
