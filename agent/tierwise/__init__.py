"""In-browser vision inference that holds a p95 latency budget on every device."""

from tierwise.errors import TierwiseError

__version__ = "0.1.0"
__all__ = ["TierwiseError", "__version__"]
