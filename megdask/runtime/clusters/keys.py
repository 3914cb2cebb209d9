"""The certificate and key that admit a run's own processes to its scheduler, and nobody else."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Security

CERTIFICATE, KEY = "cert.pem", "key.pem"
VALIDITY = timedelta(days=365)
"""Before and after now. Dask's own certificate begins now, so a node whose clock is behind refuses it."""


def new_keys(folder: Path) -> Security:
    """Write both files to a new folder that only the user can read."""
    key = ec.generate_private_key(ec.SECP256R1())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    files = {
        CERTIFICATE: _certificate(key).public_bytes(pem),
        KEY: key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain),
    }
    folder.mkdir(mode=0o700)
    for name, content in files.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(content)
    # As text, so that the scheduler does not depend on the shared folder.
    certificate, secret = files[CERTIFICATE].decode(), files[KEY].decode()
    texts = {f"tls_{role}_cert": certificate for role in ("client", "scheduler", "worker")}
    texts |= {f"tls_{role}_key": secret for role in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=certificate, **texts)


def _certificate(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    name, now = x509.Name.from_rfc4514_string("CN=megdask"), datetime.now(UTC)
    unsigned = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - VALIDITY,
        not_valid_after=now + VALIDITY,
    )
    return unsigned.sign(key, hashes.SHA256())
