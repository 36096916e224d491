"""What a host and a page need: header files for common hosts, and the script tag."""

import base64
import hashlib
import html
import json
import re
from urllib.parse import urlsplit

from tierwise.errors import TierwiseError
from tierwise.published import IMMUTABLE, SHARING_HEADERS

LOCAL_URL = "http://127.0.0.1:8000/dist/"
PINNED = r"/((files|releases)/[^/]+|tierwise\.[0-9a-f]+\.js)$"
SCRIPT = "tierwise.js"
CHANGING = ("release.json", SCRIPT, f"module/{SCRIPT}")


def script_name(script: bytes) -> str:
    return f"tierwise.{hashlib.sha256(script).hexdigest()[:16]}.js"


def script_tag(script: bytes, url: str) -> str:
    digest = base64.b64encode(hashlib.sha384(script).digest()).decode()
    source = html.escape(f"{url.rstrip('/')}/{script_name(script)}")
    return f'<script src="{source}" integrity="sha384-{digest}" crossorigin="anonymous"></script>'


def path_of(url: str) -> str:
    """Returns the path of `dist/` on its host, with a slash at each end."""
    if not re.fullmatch(r"(https?://[\w.:\[\]-]+|/[\w.~%-]*)(/[\w.~%-]*)*", url):
        raise TierwiseError(
            "bad_config",
            f'"{url}" is not a plain address of a folder. Write one such as '
            "https://cdn.example.com/dist/ or /dist/.",
        )
    return urlsplit(url).path.rstrip("/") + "/"


def header_files(path: str, script: str) -> dict[str, str]:
    return {
        "_headers": _netlify_and_cloudflare(path, script),
        "vercel.json": _vercel(path, script),
        ".htaccess": _apache(),
        "nginx.conf": _nginx(),
    }


def _rules(path: str, script: str, anything: str) -> dict[str, dict[str, str]]:
    return {
        path + anything: SHARING_HEADERS,
        **{
            f"{path}{name}/{anything}": {"Cache-Control": IMMUTABLE}
            for name in ("files", "releases")
        },
        path + script: {"Cache-Control": IMMUTABLE},
        **{path + name: {"Cache-Control": "no-cache"} for name in CHANGING},
    }


def _netlify_and_cloudflare(path: str, script: str) -> str:
    return "# For Netlify and Cloudflare Pages. It belongs in the site's top folder.\n" + "".join(
        f"{pattern}\n" + "".join(f"  {name}: {value}\n" for name, value in headers.items())
        for pattern, headers in _rules(path, script, "*").items()
    )


def _vercel(path: str, script: str) -> str:
    rules = [
        {"source": pattern, "headers": [{"key": k, "value": v} for k, v in headers.items()]}
        for pattern, headers in _rules(path, script, "(.*)").items()
    ]
    return json.dumps({"headers": rules}, indent=2) + "\n"


def _apache() -> str:
    lines = [
        "<IfModule mod_headers.c>",
        *(f'  Header always set {name} "{value}"' for name, value in SHARING_HEADERS.items()),
        '  Header set Cache-Control "no-cache"',
        f'  Header set Cache-Control "{IMMUTABLE}" "expr=%{{REQUEST_URI}} =~ m#{PINNED}#"',
        "</IfModule>",
        "AddType text/javascript .js",
        "AddType application/wasm .wasm",
        "# Without a type, mod_mime_magic would have browsers unzip some of these.",
        "AddType application/octet-stream .onnx .weights .tflite .snapshot .wasmz",
        "<IfModule mod_deflate.c>",
        "  AddOutputFilterByType DEFLATE text/javascript application/json application/wasm",
        "</IfModule>",
    ]
    return "\n".join(lines) + "\n"


def _nginx() -> str:
    sharing = [f'add_header {name} "{value}" always;' for name, value in SHARING_HEADERS.items()]
    lines = [
        "# Include it in the location that serves dist/:",
        "#   location /dist/ { root /srv/app; include /srv/app/dist/nginx.conf; }",
        "types {",
        "  text/javascript js; application/json json; application/wasm wasm; text/plain txt;",
        "}",
        "default_type application/octet-stream;",
        "gzip_static on;",
        "gzip_vary on;",
        *sharing,
        'add_header Cache-Control "no-cache";',
        f'location ~ "{PINNED}" {{',
        *(f"  {line}" for line in (*sharing, f'add_header Cache-Control "{IMMUTABLE}";')),
        "}",
    ]
    return "\n".join(lines) + "\n"
