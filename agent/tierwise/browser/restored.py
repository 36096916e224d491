"""Renews what a Python that was restored from a snapshot has kept from the build."""

import random
import time


def refresh() -> None:
    """Clocks and `os.urandom` ask the browser each time. `numpy.random` is not in the snapshot,
    so it seeds itself when it is imported."""
    random.seed()
    year = time.gmtime().tm_year
    seasons = (time.localtime(time.mktime((year, month, 1, 0, 0, 0, 0, 0, -1))) for month in (1, 7))
    winter, summer = sorted(seasons, key=lambda season: season.tm_gmtoff)
    vars(time).update(
        timezone=-winter.tm_gmtoff,
        altzone=-summer.tm_gmtoff,
        daylight=int(winter.tm_gmtoff != summer.tm_gmtoff),
        tzname=(winter.tm_zone, summer.tm_zone),
    )
