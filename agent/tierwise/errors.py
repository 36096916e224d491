"""The one error type that users see."""

from collections.abc import Mapping


class TierwiseError(Exception):
    """A failure with a stable `code` and a message that names the cause and the cure."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class FileError(TierwiseError):
    """A release's file could not be fetched. Plans that need it are set aside for a while."""

    def __init__(self, code: str, message: str, sha256: str, url: str) -> None:
        super().__init__(code, message)
        self.sha256, self.url = sha256, url


def as_plain(error: Exception) -> dict[str, str]:
    """Describes an error for the page or a log. An unexpected error keeps its traceback."""
    if isinstance(error, FileError):
        blamed = {"sha256": error.sha256, "url": error.url}
        return {"code": error.code, "message": str(error), **blamed}
    if isinstance(error, TierwiseError):
        return {"code": error.code, "message": str(error)}
    from traceback import format_exception  # only errors pay for this import

    details = "".join(format_exception(error))
    return {"code": "internal", "message": f"Tierwise hit a bug. Please report it.\n{details}"}


def error_from(plain: Mapping[str, str]) -> TierwiseError:
    if "sha256" in plain:
        return FileError(plain["code"], plain["message"], plain["sha256"], plain["url"])
    return TierwiseError(plain["code"], plain["message"])
