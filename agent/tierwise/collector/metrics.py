"""The fleet's counters, for Prometheus. Every collector of one database gives the same."""

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

from tierwise.collector.store import Store
from tierwise.formats.histogram import Histogram, middle_ms

LABELS = ["tier", "cohort", "backend"]
BOUNDS_S = (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30)
HISTOGRAMS = {
    "total": ("tierwise_frame_seconds", "The time from a frame's arrival to its result."),
    "startup": ("tierwise_startup_seconds", "The time from start() to a serving plan."),
}
COUNTERS = {
    "late": ("tierwise_late_frames", "Frames that missed their budget."),
    "dropped": ("tierwise_dropped_frames", "Frames that the loop skipped."),
    "lost_batches": ("tierwise_lost_batches", "Batches that a device's queue had to drop."),
}


class FleetMetrics:
    def __init__(self, store: Store) -> None:
        self._store = store

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        histograms = {
            k: HistogramMetricFamily(*about, labels=LABELS) for k, about in HISTOGRAMS.items()
        }
        counters = {k: CounterMetricFamily(*about, labels=LABELS) for k, about in COUNTERS.items()}
        incidents = CounterMetricFamily(
            "tierwise_incidents",
            "Plan changes, failures and errors.",
            labels=[*LABELS, "kind", "reason"],
        )
        for _, group, metrics in self._store.read("all"):
            labels = [group.tier, group.cohort, group.backend]
            for key, histogram in histograms.items():
                histogram.add_metric(labels, *_cumulative(metrics.get(key, {})))
            for key, counter in counters.items():
                counter.add_metric(labels, metrics.get("n", {}).get(key, 0))
            for incident, count in metrics.get("incidents", {}).items():
                incidents.add_metric([*labels, *incident.split(":")], count)
        yield from (*histograms.values(), *counters.values(), incidents)


def _cumulative(histogram: Histogram) -> tuple[list[tuple[str, float]], float]:
    seconds = [(middle_ms(bucket) / 1000, count) for bucket, count in histogram.items()]
    buckets: list[tuple[str, float]] = [
        (str(float(bound)), sum(n for s, n in seconds if s <= bound)) for bound in BOUNDS_S
    ]
    return [*buckets, ("+Inf", sum(histogram.values()))], sum(s * n for s, n in seconds)
