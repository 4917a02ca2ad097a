"""Runs the application with uvicorn."""

import ipaddress
import socket
from pathlib import Path

import uvicorn

from lab.apps.server.access import AccessControl, AccessTokens
from lab.apps.server.app import create_app
from lab.apps.server.origins import AllowedHosts, PublicUrl
from lab.errors import LabError
from lab.library.paths import get_default_directory


def serve(
    host: str = "127.0.0.1",
    port: int = 8000,
    data: Path | None = None,
    public_url: str | None = None,
) -> None:
    """Print the address and serve until interrupted. Port 0 picks a free port."""
    directory = data or get_default_directory()
    parsed_public_url = None if public_url is None else PublicUrl.parse(public_url)
    with create_listener(host, port) as listener:
        bound_address, port = listener.getsockname()[:2]
        access, allowed_hosts, banner = configure_access(
            host, bound_address, port, directory, parsed_public_url
        )
        app = create_app(directory, access=access, addresses=allowed_hosts)
        print(banner, flush=True)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])


def configure_access(
    host: str, bound_address: str, port: int, directory: Path, public: PublicUrl | None = None
) -> tuple[AccessControl, AllowedHosts, str]:
    """Return the access control, the allowed hosts and the startup message.

    Args:
        host: The host that the user requested.
        bound_address: The IP address that the socket is bound to.
        port: The port that the socket is bound to.
        directory: The library's directory, which stores the access tokens.
        public: The public URL, if the server is behind a proxy.
    """
    address, hostname = ipaddress.ip_address(bound_address), socket.gethostname()
    url_host = hostname if address.is_unspecified else f"[{host}]" if ":" in host else host
    url = f"http://{url_host}:{port}/"
    location_message = f"The library is stored in {directory}"
    if address.is_loopback and not public:
        banner = f"Skyline Lab is at {url} (Ctrl-C stops it)\n{location_message}"
        return AccessControl(), AllowedHosts((host,)), banner
    # A proxy forwards remote clients to a loopback address too, so a public URL requires tokens.
    tokens = AccessTokens.load_or_create(directory)
    banner_lines = [
        "Skyline Lab is open to anyone with one of these links (Ctrl-C stops it)",
        f"Guests (read and add):     {public or url}?token={tokens.guest}",
        f"Owner (read, add, delete): {public or url}?token={tokens.owner}",
        location_message,
    ]
    if public:
        banner_lines.append(f"The server listens at {url} (forward {public} to that address)")
    elif address.is_unspecified:
        banner_lines.append(
            f"If {hostname} does not resolve, replace it with this computer's IP address."
        )
    short_name = hostname.partition(".")[0]
    host_names = (host, hostname, short_name, f"{short_name}.local", socket.getfqdn())
    return (
        AccessControl(tokens),
        AllowedHosts(host_names, any_ip=True, public=public),
        "\n".join(banner_lines),
    )


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening socket. Raise LabError if the address is unavailable."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise LabError(
            f"Cannot serve on {host}, port {port}: {error}. "
            "Choose another port with --port; 0 picks a free one."
        ) from error
    # Connections inherit this; without it a small reply can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
