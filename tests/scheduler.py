"""When a simulated server prefills and decodes each request of a burst, and what it could see meanwhile.

Time counts decoding steps, and jumps from one event to the next. Decoding waits while there is anything to prefill.
"""

import math
from bisect import bisect_left, insort
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property

STEP = 0.02  # seconds
PREFILL = 300  # tokens that take as long as one decoding step


@dataclass(eq=False)
class Flight:
    """One request on the timeline."""

    request: object
    question: object
    length: int  # the tokens of its answer, if it is heard out
    salt: object = None  # only requests of one salt share a cache
    written: int = 0
    started: float = 0
    first_token: float | None = None
    ended: float = 0
    cancelled: bool = False
    joined: bool = False  # it came while another was in mid-answer
    first_span: int = 0
    end_span: int = 0

    @property
    def hangs_up_at(self):
        after = self.request.cancel_after
        return math.inf if after is None else self.started + after / STEP

    @property
    def last_token(self):
        after = self.request.cancel_after_tokens
        return self.length if after is None else min(self.length, after)

    @property
    def due(self):
        return (self.request.send_at or 0) / STEP


@dataclass(frozen=True)
class Span:
    """A stretch of time in which the same requests are in flight."""

    flights: tuple
    decoding: bool
    tokens: int  # of prompts and answers, at its end


class Timeline:
    """A closed loop: requests leave in their order, each when it is due and fewer than `concurrency` are in flight.

    The server works on at most `slots` of them, and the others stand in line.
    """

    def __init__(self, flights, concurrency, slots=math.inf):
        self.now, self.decoding_steps, self.spans = 0.0, 0, []
        self._unsent, self._in_line, self._open = deque(flights), [], []
        self._prefill_left = 0.0
        while self._unsent or self._in_line or self._open:
            while self._unsent and self._may_leave(self._unsent[0], concurrency):
                self._unsent[0].started = self.now
                self._in_line.append(self._unsent.popleft())
            self._admit(slots)
            self._advance()
            self._end_what_is_over()

    def _may_leave(self, flight, concurrency):
        in_flight = len(self._in_line) + len(self._open)
        return flight.due <= self.now and in_flight < concurrency and not (in_flight and self._tokens_awaited(flight))

    def _tokens_awaited(self, flight):
        furthest = max((other.written for other in self._open), default=0)
        return max(0, (flight.request.send_at_token or 0) - furthest)

    def _admit(self, slots):
        in_mid_answer = any(flight.written for flight in self._open)
        while self._in_line and len(self._open) < slots:
            flight = self._in_line.pop(0)
            flight.joined, flight.first_span = in_mid_answer, len(self.spans)
            self._prefill_left += flight.question.tokens / PREFILL
            self._open.append(flight)

    def _advance(self):
        alarms = [flight.hangs_up_at for flight in self._open + self._in_line]
        if self._unsent and self._unsent[0].due > self.now:
            alarms.append(self._unsent[0].due)
        alarm = min(alarms)
        if not self._open:
            self.now, self._prefill_left = alarm, 0.0
            return
        decoding = self._prefill_left <= 0
        if decoding:
            self._decode(alarm)
        elif alarm < self.now + self._prefill_left:
            self.now, self._prefill_left = alarm, self._prefill_left - (alarm - self.now)
        else:
            self.now, self._prefill_left = self.now + self._prefill_left, 0.0
        tokens = sum(flight.question.tokens + flight.written for flight in self._open)
        self.spans.append(Span(tuple(self._open), decoding, tokens))

    def _decode(self, alarm):
        awaited = self._tokens_awaited(self._unsent[0]) if self._unsent else 0
        to_the_ends = [flight.last_token - flight.written for flight in self._open]
        steps = math.ceil(min([alarm - self.now, awaited or math.inf, *to_the_ends]))
        for flight in self._open:
            if steps and not flight.written:
                flight.first_token = self.now + 1
            flight.written += steps
        self.now += steps
        self.decoding_steps += steps

    def _end_what_is_over(self):
        for flight in list(self._in_line):
            if flight.hangs_up_at <= self.now:
                flight.ended, flight.cancelled = self.now, True
                self._in_line.remove(flight)
        for flight in list(self._open):
            if flight.written >= flight.last_token or flight.hangs_up_at <= self.now:
                flight.ended, flight.end_span = self.now, len(self.spans)
                flight.cancelled = flight.written < flight.length
                self._open.remove(flight)


class PrefixCache:
    """The prompts that a server has seen, by salt."""

    def __init__(self):
        self._prompts = defaultdict(list)
        self.flights = []

    def add(self, flight):
        self.flights.append(flight)
        if not self.holds(flight):
            insort(self._prompts[flight.salt], flight.question.text)

    def holds(self, flight):
        return flight.question.text in self.nearest(flight)

    def nearest(self, flight):
        """In sorted order, the prompt with the longest shared opening is one of the two beside it."""
        prompts = self._prompts[flight.salt]
        place = bisect_left(prompts, flight.question.text)
        return prompts[max(0, place - 1) : place + 1]


def _shared_tokens(text, others):
    def shared(other):
        lengths = range(1, min(len(text), len(other)) + 1)
        return bisect_left(lengths, True, key=lambda length: text[:length] != other[:length])

    return max(map(shared, others), default=0) * 2 // 9


class Moment:
    """What the server could see while one request was in flight. Lengths are in tokens.

    The cache moves on, so what a moment says of it holds only while the world's `when` is looking at it.
    """

    def __init__(self, flight, timeline, cache, served):
        self._flight, self._timeline, self._cache = flight, timeline, cache
        self._spans = timeline.spans[flight.first_span : flight.end_span]
        self.served = served  # requests before it in this launch, re-reads included
        self.body = flight.question.body
        self.features = flight.question.features  # which of json, tools and images it uses
        self.prompt_tokens, self.answer_tokens = flight.question.tokens, flight.written
        self.joined = flight.joined  # it came while another was in mid-answer
        self.cancelled = flight.cancelled
        # The most in flight, itself included. It is 0 for a request that hung up while it stood in line.
        self.batch = max((len(span.flights) for span in self._spans), default=0)

    @property
    def batches(self):
        """The sizes of the batches in which it was decoded."""
        return {len(span.flights) for span in self._spans if span.decoding}

    @property
    def tokens_in_flight(self):
        return max(span.tokens for span in self._spans)

    @cached_property
    def neighbours(self):
        """A moment for each request that was in flight beside it. Ask those nothing about the cache."""
        others = dict.fromkeys(other for span in self._spans for other in span.flights if other is not self._flight)
        return [Moment(other, self._timeline, None, self.served) for other in others]

    @property
    def question(self):
        return self._flight.question

    @property
    def joiners(self):
        """The neighbours that came while it was in mid-answer."""
        decoded_from = next((index for index, span in enumerate(self._spans) if span.decoding), math.inf)
        return [other for other in self.neighbours if other._flight.first_span > self._flight.first_span + decoded_from]

    @property
    def neighbour_joined(self):
        return bool(self.joiners)

    @property
    def neighbour_cancelled_in_prefill(self):
        return any(not other.answer_tokens for other in self._cancelled_neighbours)

    @property
    def neighbour_cancelled_in_decoding(self):
        return any(other.answer_tokens for other in self._cancelled_neighbours)

    @property
    def _cancelled_neighbours(self):
        return [other for other in self.neighbours if other.cancelled and other._flight.ended <= self._flight.ended]

    @property
    def earlier(self):
        """The flights before it, since the launch or the last reset of the cache."""
        return self._cache.flights

    def shared_with(self, flights):
        texts = {flight.question.text for flight in flights if flight.salt == self._flight.salt}
        return _shared_tokens(self.question.text, texts)

    @property
    def shared_with_neighbour(self):
        return self.shared_with(other._flight for other in self.neighbours)

    @property
    def shared_with_earlier(self):
        return _shared_tokens(self.question.text, self._cache.nearest(self._flight))

    @property
    def shared(self):
        """The longest opening that it shares with a neighbour, or with a prompt in the cache."""
        return max(self.shared_with_neighbour, self.shared_with_earlier)

    @property
    def new(self):
        """Whether the cache lacks its prompt."""
        return not self._cache.holds(self._flight)
