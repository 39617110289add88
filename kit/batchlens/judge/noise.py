"""A run's noise, fitted for each concurrency by itself: large batches often switch kernels."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from ..records import Output, Reading
from ..words import Way
from .margins import NATS, NOISE_ENDS, STRETCH, Floats, Scales, fitted_noise, scales_of

_MOST_STRETCHES = 600


class Noise:
    def __init__(self, read: Iterable[tuple[Output, Reading]], table_of: Callable[[Reading], Floats]) -> None:
        self._table_of = table_of
        self._readings: dict[tuple[int | None, Scales], dict[object, Reading]] = defaultdict(dict)
        for output, reading in read:
            # A solo run beside a solo run shows nothing of what a batch or a prefill does.
            if reading.leads and not (output.solo and reading.way is Way.SOLO):
                # The same text recurs from burst to burst, and counts once.
                text = (output.key or output.id, len(reading.leads), reading.leads[-1])
                self._readings[output.concurrency, scales_of(reading.way)][text] = reading
        self._fitted = cache(self._fit)

    def _fit(self, concurrency: int | None, scales: Scales) -> float:
        readings = list(self._readings.get((concurrency, scales), {}).values())
        stretches = sum(len(reading.leads) // STRETCH + 1 for reading in readings)
        sample = readings[:: stretches // _MOST_STRETCHES + 1]  # so that a fit takes the same time in any run
        return fitted_noise([self._table_of(reading) for reading in sample], scales)

    def possible(self, output: Output, reading: Reading) -> float:
        """The scale that an output must exceed to be convicted: all that its concurrency may explain."""
        scales = scales_of(reading.way)
        return max(scales.harmless, scales.spread * self._fitted(output.concurrency, scales))

    def harmless(self, output: Output, reading: Reading) -> float:
        """The scale that it must keep within to be cleared. Noise that only load brings could be slight damage."""
        scales = scales_of(reading.way)
        return min(self.possible(output, reading), max(scales.harmless, scales.spread * self._fitted(1, scales)))

    def limit(self) -> float | None:
        """The margin at which the noise is seen to end, at the concurrency that was read most."""
        levels = {level: len(readings) for (level, scales), readings in self._readings.items() if scales is NATS}
        if not levels:
            return None
        by_use = sorted(levels, key=lambda level: (level != 1, levels[level]), reverse=True)
        scales = [self._fitted(level, NATS) for level in by_use]
        # A level at which nearly all is damaged shows nothing of the noise, and its fit runs to the top.
        return NOISE_ENDS * next((scale for scale in scales if scale < NATS.widest), NATS.widest)
