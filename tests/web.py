"""An https server on loopback that is a git host, a package index and a place for files."""

import base64
import hashlib
import io
import os
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# A build backend that needs nothing. It runs the project's `during_build.py`, and copies a ready wheel.
BACKEND = """
import glob, shutil
def build_wheel(folder, *_, **__):
    exec(open("during_build.py").read())
    return shutil.copy(glob.glob("*.whl")[0], folder).rpartition("/")[2]
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if ".git/" in self.path:
            self._git()
        elif self.path.startswith("/moved?"):
            self.send_response(302)
            self.send_header("Location", self.path.partition("?")[2])
            self.end_headers()
        else:
            super().do_GET()

    do_POST = do_GET

    def _git(self):
        path, _, query = self.path.partition("?")
        variables = {"GIT_PROJECT_ROOT": self.directory, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
        variables |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command}
        variables |= {"CONTENT_TYPE": self.headers["Content-Type"] or ""}
        for name in ("Git-Protocol", "Content-Encoding"):
            variables[f"HTTP_{name.upper().replace('-', '_')}"] = self.headers[name] or ""
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        said = subprocess.run(
            ["git", "http-backend"], input=sent, env=os.environ | variables, capture_output=True
        )
        head, _, body = said.stdout.partition(b"\r\n\r\n")
        status = 404 if b"Status: 404" in head else 200
        self.wfile.write(
            b"HTTP/1.0 %d X\r\n%b\r\nContent-Length: %d\r\n\r\n%b" % (status, head, len(body), body)
        )

    def log_message(self, *_):
        pass


def _certify(folder):
    """Write an authority's certificate, and one that it has signed for this host, with its key."""
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM

    def certificate(name, extensions):
        subject, issuer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, "authority"))
        dates = now - timedelta(days=1), now + timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), *dates
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(key, hashes.SHA256()).public_bytes(pem)

    signs = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    own = [
        x509.BasicConstraints(True, None),
        signs,
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
    ]
    (folder / "authority.pem").write_bytes(certificate("authority", own))
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    signed = certificate("host", [host, x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())])
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "host.pem").write_bytes(signed + secret)


@contextmanager
def serving(folder):
    """The server has its `url`, the paths that it was `asked`, and `variables` that trust it."""
    folder.mkdir(exist_ok=True)
    _certify(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "host.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=str(folder))) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.folder, server.url, server.asked = folder, f"https://127.0.0.1:{server.server_port}", []
        server.variables = dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), str(folder / "authority.pem"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def wheel(folder, name, code):
    """Write version 1.0 of a package of one module."""
    about = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": f"{code}\n{'#' * 300}\n",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    sums = {
        path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()
    }
    rows = [f"{path},sha256={sums[path].decode().rstrip('=')},{len(text)}\n" for path, text in files.items()]
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file := folder / f"{name}-1.0-py3-none-any.whl", "w") as archive:
        for path, text in (files | {f"{about}/RECORD": "".join([*rows, f"{about}/RECORD,,\n"])}).items():
            archive.writestr(path, text)
    return file


def source_package(ready, folder, during_build):
    """Write a source distribution that builds into the wheel `ready`."""
    top = ready.name.removesuffix("-py3-none-any.whl")
    about = "Metadata-Version: 2.2\nName: {}\nVersion: {}\n".format(*top.split("-"))
    files = {
        "backend.py": BACKEND,
        "pyproject.toml": PROJECT,
        "during_build.py": during_build,
        "PKG-INFO": about,
    }
    folder.mkdir(parents=True)
    with tarfile.open(folder / f"{top}.tar.gz", "w:gz") as archive:
        archive.add(ready, f"{top}/{ready.name}")
        for name, text in files.items():
            (member := tarfile.TarInfo(f"{top}/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
