"""Runs `skyline serve --public-url` behind a real nginx, both on loopback."""

import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
PREFIX = "/user/zo%C3%AB@school/lab"
STRIP_PREFIX_RULE = "proxy_pass {lab}/;"
"""nginx's default, which also puts the lab's own address in the Host header."""
KEEP_PREFIX_RULE = "proxy_pass {lab}; proxy_set_header Host $host;"
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
  server {{ listen 127.0.0.1:{port}{tls}; location /user/zoë@school/lab/ {{ {rule} }} }}
}}
"""
TLS_DIRECTIVES = " ssl; ssl_certificate certificate.pem; ssl_certificate_key key.pem"


def create_certificate(directory, host):
    """Write a self-signed certificate.pem for `host`, and its key.pem, to `directory`."""
    command = "openssl req -x509 -newkey rsa:2048 -noenc -keyout key.pem -out certificate.pem"
    subprocess.run(
        [*command.split(), "-subj", f"/CN={host}"], cwd=directory, check=True, capture_output=True
    )


@contextmanager
def _run_process(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serve_behind_proxy(directory, host, rule, use_tls=False):
    """Yield the server's public `url`, and the `guest` and `owner` links that it printed."""
    if not NGINX:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    if use_tls:
        create_certificate(directory, host)
    url = f"{'https' if use_tls else 'http'}://{host}:{port}{PREFIX}/"
    serve_arguments = ["serve", "--port=0", f"--data={directory / 'data'}", f"--public-url={url}"]
    with _run_process(
        sys.executable, "-m", "lab.apps.cli", *serve_arguments, stdout=subprocess.PIPE
    ) as lab_process:
        banner = "".join(lab_process.stdout.readline() for _ in range(5))
        guest_url, owner_url, upstream_url, _ = re.findall(r"https?://[^\s,]+", banner)
        tls_directives = TLS_DIRECTIVES if use_tls else ""
        config = CONFIG.format(
            port=port, tls=tls_directives, rule=rule.format(lab=upstream_url.rstrip("/"))
        )
        (directory / "nginx.conf").write_text(config, encoding="utf-8")
        with _run_process(NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr") as nginx:
            while not (directory / "nginx.pid").exists():  # nginx writes this once it listens.
                assert nginx.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield SimpleNamespace(url=url, guest=guest_url, owner=owner_url)
