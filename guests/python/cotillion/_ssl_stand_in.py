"""Stands in for `ssl`, which many packages import whether or not they use it. HTTPS is the host's work."""

import enum
from typing import NoReturn

OPENSSL_VERSION, OPENSSL_VERSION_INFO, OPENSSL_VERSION_NUMBER, HAS_SNI = "none", (0, 0, 0, 0, 0), 0, True
VerifyMode = enum.IntEnum("VerifyMode", "CERT_NONE CERT_OPTIONAL CERT_REQUIRED", start=0)
VerifyFlags = enum.IntFlag("VerifyFlags", {"VERIFY_DEFAULT": 0})
TLSVersion = enum.IntEnum("TLSVersion", "TLSv1 TLSv1_1 TLSv1_2 TLSv1_3", start=0x301)
Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT = 16


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


CertificateError = SSLCertVerificationError
SSLEOFError, SSLSyscallError, SSLWantReadError, SSLWantWriteError, SSLZeroReturnError = (
    type(f"SSL{name}Error", (SSLError,), {}) for name in ("EOF", "Syscall", "WantRead", "WantWrite", "ZeroReturn")
)


def _refuse(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError("a component's Python has no TLS of its own; `urllib`, `requests` and `httpx` have HTTPS")


class SSLSocket:
    __init__ = _refuse


class SSLObject:
    __init__ = _refuse


class SSLContext:
    options = verify_flags = 0
    check_hostname, verify_mode = True, CERT_REQUIRED

    def __init__(self, *args: object, **kwargs: object):
        pass

    # The host decides whom to trust, and how to speak to them.
    load_default_certs = load_verify_locations = set_alpn_protocols = set_ciphers = __init__
    load_cert_chain = wrap_bio = wrap_socket = _refuse


create_default_context = _create_default_https_context = _create_stdlib_context = SSLContext
_create_unverified_context = SSLContext
