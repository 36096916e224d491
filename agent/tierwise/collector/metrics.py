"""The fleet's counters, for Prometheus. Every collector of one database gives the same."""

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

from tierwise.collector.rollup import STAGE_TIMES, stage_names
from tierwise.collector.store import Store
from tierwise.formats.histogram import Histogram, middle_ms

LABELS = ["tier", "cohort", "backend"]
BOUNDS_S = (0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5, 10, 30)
HISTOGRAMS = {
    "total": ("tierwise_frame_seconds", "The time from a frame's arrival to its result."),
    "carried": ("tierwise_carried_frame_seconds", "The same, where a result was carried forward."),
    "startup": ("tierwise_startup_seconds", "The time from start() to a serving plan."),
}
COUNTERS = {
    "late": ("tierwise_late_frames", "Frames that missed their budget."),
    "carried_late": ("tierwise_late_carried_frames", "Carried frames that missed their budget."),
    "dropped": ("tierwise_dropped_frames", "Frames that the loop skipped."),
    "lost_batches": ("tierwise_lost_batches", "Batches that a device's queue had to drop."),
}
STAGE_HISTOGRAM = ("tierwise_stage_seconds", "A stage's time, on the frames on which it ran.")
STAGE_COUNTERS = {
    "stage_runs": ("tierwise_stage_runs", "Pictures or crops that a stage ran on."),
    "stage_carried": ("tierwise_stage_carried_frames", "Frames that carried a stage's result."),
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
        by_stage = [*LABELS, "stage"]
        stage_times = HistogramMetricFamily(*STAGE_HISTOGRAM, labels=by_stage)
        stage_counters = {
            k: CounterMetricFamily(*about, labels=by_stage) for k, about in STAGE_COUNTERS.items()
        }
        for _, group, metrics in self._store.read("all"):
            labels = [group.tier, group.cohort, group.backend]
            for key, histogram in histograms.items():
                histogram.add_metric(labels, *_cumulative(metrics.get(key, {})))
            for key, counter in counters.items():
                counter.add_metric(labels, metrics.get("n", {}).get(key, 0))
            for incident, count in metrics.get("incidents", {}).items():
                incidents.add_metric([*labels, *incident.split(":")], count)
            for name in stage_names(metrics):
                stage_times.add_metric([*labels, name], *_cumulative(metrics[STAGE_TIMES + name]))
                for key, counter in stage_counters.items():
                    counter.add_metric([*labels, name], metrics.get(key, {}).get(name, 0))
        yield from (*histograms.values(), *counters.values(), incidents)
        yield from (stage_times, *stage_counters.values())


def _cumulative(histogram: Histogram) -> tuple[list[tuple[str, float]], float]:
    seconds = [(middle_ms(bucket) / 1000, count) for bucket, count in histogram.items()]
    buckets: list[tuple[str, float]] = [
        (str(float(bound)), sum(n for s, n in seconds if s <= bound)) for bound in BOUNDS_S
    ]
    return [*buckets, ("+Inf", sum(histogram.values()))], sum(s * n for s, n in seconds)
