"""Tells a fault of the build machine from a fault of the model. A model's fault may cost it a
variant. The machine's must stop the build, or the release would depend on where it was built."""

import errno
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import CalledProcessError, TimeoutExpired

from tierwise.errors import TierwiseError

# onnxruntime, protobuf, LiteRT and Node raise their usual errors for these, so only the words tell.
EXHAUSTED = re.compile(
    r"bad[_ ]alloc|(failed|unable) to allocate|(cannot|could not) allocate|alloc(ation)? failed"
    r"|out of memory|MemoryError|pthread_create failed|can't start new thread|no space left"
    r"|failed to map segment|failed to serialize proto",
    re.IGNORECASE,
)
EXHAUSTED_ERRNOS = (errno.ENOMEM, errno.ENOSPC, errno.EMFILE, errno.EAGAIN, errno.EIO)
# What a system does to a process when it has no memory left. Windows has no such signal.
KILLED = -getattr(signal, "SIGKILL", 9)
CPP_FUNCTION = r"(?:\S+ ){0,4}?\S*::\S*?\(.*?\)(?: const)?(?: \[with .*?\])?"
# onnxruntime wraps the cause in a status, a place in its C++ source, and the assertion that failed.
JARGON = {
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ": "",
    r"Non-zero status code returned while running (\w+) node\. Name:'.*?' Status Message: ": (
        r"its \1 node failed: "
    ),
    rf"\S+\.(?:cc|cpp|h):\d+ (?:{CPP_FUNCTION}|\w+) ": "",
    r"(?:^|(?<=: ))[^:]*? was false\. (?=\w)": "",
}


class MachineError(BaseException):
    """It is no Exception, so that nothing on its way up can take it for the model's fault."""


def model_fault(error: BaseException, longest: int = 300) -> str:
    """The error's message on one line. Raises MachineError if the machine is at fault instead."""
    stop_if_machine_fault(error)
    text = " ".join(str(error).split())
    for jargon, plain in JARGON.items():
        text = re.sub(jargon, plain, text)
    return text[:longest]


def variant_fault(error: Exception) -> str:
    """The reason to leave a variant out. An error that is no fault of the variant's is raised
    again, such as that of a sample which could be read before."""
    is_sample = isinstance(error, TierwiseError) and error.code in ("missing_file", "bad_image")
    if is_sample or isinstance(error, OSError):
        raise error
    return model_fault(error)


def stop_if_machine_fault(error: BaseException) -> None:
    for link in _chain(error):
        if cause := _machine_cause(link):
            raise MachineError(cause) from error


@contextmanager
def machine_faults_explained() -> Iterator[None]:
    try:
        yield
    except (MachineError, MemoryError) as error:
        raise TierwiseError(
            "machine_failed",
            f"This machine could not finish the work: {str(error) or 'it ran out of memory'}. "
            "Nothing was published. Free some memory and disk space, or use a larger machine.",
        ) from error


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _machine_cause(error: BaseException) -> str:
    if isinstance(error, CalledProcessError) and error.returncode == KILLED:
        return "the system ended one of its processes, as it does when memory runs out"
    if isinstance(error, TimeoutExpired):
        return f"one of its processes took over {error.timeout:.0f} seconds"
    said = str(error.stderr if isinstance(error, CalledProcessError) else error)
    text = " ".join(said.split())[-300:]
    if isinstance(error, MemoryError) or EXHAUSTED.search(said):
        return f"it ran out of memory or space ({text})" if text else "it ran out of memory"
    return text if isinstance(error, OSError) and error.errno in EXHAUSTED_ERRNOS else ""
