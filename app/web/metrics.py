"""The cameras' status, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from desnow.pipeline.live.status import Status

COUNTERS = {
    "frames_received": "Frames decoded",
    "frames_dropped": "Frames dropped because cleaning or encoding was too slow",
    "frames_sent": "Frames encoded",
    "frames_passed_through": "Frames left as they were, while the model was loading or had failed",
    "damaged_packets": "Packets that could not be decoded",
    "connections": "Times that pictures began to arrive",
}
GAUGES = {
    "fps": "Frames encoded a second, lately",
    "delay_seconds": "Median time from a frame's decoding to its sending, lately",
    "snow_share": "Share of the last frame's pixels that the model changed visibly",
}


def registry_of(statuses: list[Status]) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Cameras(statuses))
    ProcessCollector(registry=registry)
    return registry


class _Cameras(Collector):
    def __init__(self, statuses: list[Status]) -> None:
        self._statuses = statuses

    def collect(self) -> Iterator[Metric]:
        cameras = [status.as_dict() for status in self._statuses]
        for kind, texts in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for key, text in texts.items():
                family = kind(f"desnow_{key}", text, labels=["camera"])
                for camera in cameras:
                    family.add_metric([camera["name"]], camera[key])
                yield family
        for part in ("input", "model", "output"):
            family = GaugeMetricFamily(f"desnow_{part}_up", f"1 while the {part} works", labels=["camera"])
            for camera in cameras:
                family.add_metric([camera["name"]], camera[part]["state"] == "ok")
            yield family
