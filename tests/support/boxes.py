"""A native agent as a process, and a network camera for it."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from io import BytesIO

import psutil
from PIL import Image
from werkzeug import Response

from tests.support.fleet import wait_until
from tests.support.projects import CAT


class NetworkCamera:
    """Answers a request with Motion JPEG, for as long as `is_filming` holds."""

    def __init__(self):
        self.is_filming = True

    def __call__(self, _):
        return Response(self._film(), content_type="multipart/x-mixed-replace; boundary=frame")

    def _film(self):
        jpeg = BytesIO()
        Image.open(CAT).resize((160, 120)).save(jpeg, "JPEG")
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n"
        while self.is_filming:
            yield part % (jpeg.tell(), jpeg.getvalue())
            time.sleep(0.02)


class RunningBox:
    def __init__(self, *arguments, environment=None):
        command = [sys.executable, "-m", "tierwise", "run", "--native", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
        self.lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                # SIGKILL can come in the middle of a line that is longer than the pipe holds.
                if line.endswith(b"\n") or self.process.wait() != -signal.SIGKILL:
                    self.lines.append(json.loads(line))

    def of_type(self, kind):
        return [line for line in self.lines if line["type"] == kind]

    def next(self, kind="result", test=lambda _: True, since=None):
        """The first such line from now on."""
        start = len(self.lines) if since is None else since

        def found():
            assert self.process.poll() is None, self.lines[-3:]
            return next((x for x in self.lines[start:] if x["type"] == kind and test(x)), None)

        return wait_until(found)

    def runtimes(self):
        return psutil.Process(self.process.pid).children()

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(30)
        self._reader.join(30)
        return status


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
