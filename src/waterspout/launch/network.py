"""Connections between machines. They follow Ray's TLS settings, so one switch secures all of a cluster's traffic."""

import os
import socket
from collections.abc import Mapping

from waterspout.model.errors import WaterspoutError
from waterspout.runtime.mesh import Network

TLS_FILES = ("RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY", "RAY_TLS_CA_CERT")
# The kernel answers these probes even while user code holds the GIL, so only a lost machine or link fails them.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 2, socket.TCP_KEEPINTVL: 1, socket.TCP_KEEPCNT: 6}


class ClusterNetwork(Network):
    def __init__(self, host: str = "", settings: Mapping[str, str] = os.environ) -> None:
        super().__init__(host)
        self._contexts = {}
        if settings.get("RAY_USE_TLS", "").lower() in ("1", "true"):
            import ssl

            for accepted, protocol in ((True, ssl.PROTOCOL_TLS_SERVER), (False, ssl.PROTOCOL_TLS_CLIENT)):
                context = self._contexts[accepted] = ssl.SSLContext(protocol)
                context.verify_mode = ssl.CERT_REQUIRED
                try:
                    certificate, key, authority = (settings[name] for name in TLS_FILES)
                    context.load_cert_chain(certificate, key)
                    context.load_verify_locations(authority)
                except (KeyError, OSError) as error:
                    names = ", ".join(TLS_FILES)
                    raise WaterspoutError(f"With RAY_USE_TLS, {names} must name PEM files: {error}") from None

    def secure(self, connection: socket.socket, *, accepted: bool) -> socket.socket:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            connection.setsockopt(socket.IPPROTO_TCP, option, value)
        if not self._contexts:
            return connection
        peer = None if accepted else connection.getpeername()[0]
        return self._contexts[accepted].wrap_socket(connection, server_side=accepted, server_hostname=peer)
