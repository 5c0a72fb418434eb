"""The keys and certificates of one phone and the host that it trusts, made afresh at each start."""

import datetime
import functools
import ssl
import tempfile
import uuid

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from perfowl.chaos.transport.plists import Plist


class Pairing:
    def __init__(self) -> None:
        self.host_id = str(uuid.uuid4()).upper()
        self.system_buid = str(uuid.uuid4()).upper()
        device_certificate, device_key = _self_signed("Perfowl virtual iPhone")
        host_certificate, host_key = _self_signed("Perfowl virtual host")
        self.record: Plist = {
            "HostID": self.host_id,
            "SystemBUID": self.system_buid,
            "DeviceCertificate": device_certificate,
            "HostCertificate": host_certificate,
            "HostPrivateKey": host_key,
            "RootCertificate": host_certificate,
            "RootPrivateKey": host_key,
            "EscrowBag": uuid.uuid4().bytes * 2,
        }
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # tidevice reads and writes one TLS socket on two threads, and loses a write that meets a ticket.
        self.tls.num_tickets = 0
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self.tls.load_verify_locations(cadata=host_certificate.decode())
        with tempfile.NamedTemporaryFile() as chain:
            chain.write(device_certificate + device_key)
            chain.flush()
            self.tls.load_cert_chain(chain.name)

    @functools.cached_property
    def device_public_key(self) -> bytes:
        """Only a host that tries to pair asks for this, and it insists on RSA, which is slow to make."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        return key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)


def _self_signed(common_name: str) -> tuple[bytes, bytes]:
    """A certificate and its key, as PEM. A phone's are RSA; clients take these, which cost a millisecond."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])
    now = datetime.datetime.now(datetime.UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - datetime.timedelta(days=1),
        not_valid_after=now + datetime.timedelta(days=3650),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    return (
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
